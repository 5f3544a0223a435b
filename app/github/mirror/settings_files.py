"""Reads settings files from default branches, which needs no pull request and no fetch."""

import base64
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from app.github.api.client import Api, GitHubError
from app.github.host import Where
from app.github.services import Services
from app.review.storage import account_file, branch_rules, spaces
from app.review.workspace import repository_file, settings, workspaces
from app.review.workspace.repository_file import ACCOUNT_PATH, ACCOUNT_REPOSITORY, RepositoryFile, refused
from app.store.queue.jobs import Job


class ReadAccountFile(Job):
    priority = 1

    workspace_id: int


async def read_account_file(services: Services, job: ReadAccountFile) -> None:
    """Does nothing unless an owner has turned it on. A file that is missing counts as faulty."""
    async with services.db.workspace(job.workspace_id) as tx:
        if not ((workspace := await workspaces.get(tx)) and (await settings.in_force(tx, 0, {})).account_file):
            return
        home = await workspaces.repository_named(tx, workspace.account, ACCOUNT_REPOSITORY)
        ticket = await spaces.ticket(tx)
    file = refused(f"the App is not installed on {workspace.account}/{ACCOUNT_REPOSITORY}")
    failure = None
    if home:
        try:
            api = Where.within(job.workspace_id, home).api(services.github)
            file = await _read(api, "", ACCOUNT_PATH.__eq__, bool) or refused("the default branch has no such file")
        except GitHubError as error:
            file, failure = refused(str(error)), error
    async with services.db.workspace(job.workspace_id) as tx:
        await account_file.save(tx, file, ticket)
    if failure and failure.transient:
        raise failure


async def of_repository(services: Services, where: Where) -> RepositoryFile:
    """For the pages. A faulty file comes with the values of its last valid version."""
    api = where.api(services.github)
    try:
        is_meant = partial(repository_file.is_meant, repository=where.name)
        file = await _read(api, ".github", is_meant) or await _read(api, "", is_meant) or RepositoryFile()
        if file.faults:
            branch = (await api.get(""))["default_branch"]
            async with services.db.workspace(where.installation_id) as tx:
                file.values = await branch_rules.last_valid(tx, where.repository_id, branch)
    except GitHubError as error:
        return refused(str(error))
    return file


async def _read(
    api: Api,
    folder: str,
    is_wanted: Callable[[str], bool],
    is_usable: Callable[[str], bool] = repository_file.is_usable,
) -> RepositoryFile | None:
    """The folder is listed first, since GitHub follows a link that is asked for by its name."""
    listing = await api.find(f"/contents/{folder}")
    entries = [entry for entry in listing if is_wanted(entry["path"])] if isinstance(listing, list) else []
    if not entries:
        return None
    path = entries[0]["path"]
    if len(entries) == 1 and entries[0]["type"] == "file" and is_usable(path):
        found = await api.get(f"/contents/{quote(path)}")
        if found.get("encoding") == "base64":  # a file of over 1 MB comes with no content
            return await repository_file.load(path, base64.b64decode(found["content"]))
    return refused("it has to be one plain file of that name, and not too large")
