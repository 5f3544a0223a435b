"""Keeps workspaces and their repositories as GitHub has them. A webhook only says when to read them."""

import itertools
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from app.github.api.client import only_logged
from app.github.host import Where
from app.github.services import Services
from app.review.round import lifecycle
from app.review.storage import spaces
from app.review.text.wording import phrase
from app.review.views import directory
from app.review.workspace import workspaces
from app.review.workspace.workspaces import LOCAL, Repository, Workspace
from app.store import outbox
from app.store.database import Tx, lock
from app.store.errors import Refused
from app.store.queue.jobs import Job

because = partial(phrase, "installation.j2")

PAGE = 100
TOKENS_STALE = "quorum_tokens"  # a channel that tells every replica to drop an installation's tokens


class Refresh(Job):
    priority = 2
    attempts = 12
    at_once = 1  # so that an older answer never overwrites a newer one

    installation_id: int
    transferred: int | None = None  # a repository, whose former owner's installation is told nothing


class Listed(NamedTuple):
    repository: Repository
    pulse: str  # changes with a push, and with the number of open issues and pull requests


class RepositoryPage(NamedTuple):
    etag: str | None
    total: int
    listed: list[Listed]


async def refresh(services: Services) -> None:
    """Learns every installation, and the repositories of each. One that fails holds up no other."""
    await learn_all(services)
    for workspace in await active(services):
        with only_logged(f"The repositories of {workspace.account} were not listed"):
            await learn_repositories(services, workspace.id, {})


async def refresh_one(services: Services, job: Refresh) -> None:
    wanted = {job.installation_id}
    if job.transferred:
        query = "SELECT workspace_id FROM repositories WHERE id = $1 AND removed_at IS NULL"
        async with services.db.system() as tx:
            wanted |= {row["workspace_id"] for row in await tx.fetch(query, job.transferred)}
    for installation_id in wanted:
        await _look_up(services, installation_id)
    for workspace in await active(services):
        if workspace.id in wanted:
            await learn_repositories(services, workspace.id, {})


async def admitted(services: Services, login: str, account_id: int | None = None) -> bool:
    """Whether the account gets reviews: it owns the App, or the operator has admitted it."""
    identity, others = await services.github.identity(), services.store.settings.admitted_accounts
    owns_app = account_id == identity.owner_id if account_id else login.lower() == identity.owner_login.lower()
    return owns_app or login.lower() in {name.lower().removeprefix("@") for name in others}


async def admits_owner_of(services: Services, where: Where) -> bool:
    """Goes by the account's id if that is known, since the App's owner may have been renamed."""
    async with services.db.workspace(where.installation_id) as tx:
        known = await workspaces.get(tx)
    return await admitted(services, where.owner, known.account_id if known else None)


async def active(services: Services) -> list[Workspace]:
    """The workspaces that get reviews."""
    return [
        workspace
        for workspace in await _known(services)
        if not workspace.suspended and await admitted(services, workspace.account, workspace.account_id)
    ]


async def learn_all(services: Services) -> None:
    unlisted = {workspace.id for workspace in await _known(services)}
    async for found in services.github.app.pages("/app/installations"):
        await _learn(services, found)
        unlisted.discard(found["id"])
    for installation_id in unlisted:  # a list that changes while it is paged can skip one
        await _look_up(services, installation_id)


async def learn_repositories(
    services: Services, installation_id: int, pages: dict[int, RepositoryPage]
) -> dict[int, Listed]:
    """Stores an installation's repositories. `pages` keeps the listing, so that an unchanged page costs no quota."""
    async with services.db.workspace(installation_id) as tx:
        had = {known.id for known in await directory.repositories(tx) if not known.removed_at}
    listed = await _list(services, installation_id, pages)
    if had - listed.keys():  # only what is missing twice is gone
        listed |= await _list(services, installation_id, pages)
    gone = had - listed.keys()
    async with services.db.workspace(installation_id) as tx:
        await lock(tx, f"installation {installation_id}")
        stored = {known.id: known for known in await directory.repositories(tx)}
        removed = [stored[each].model_copy(update={"removed_at": datetime.now(UTC)}) for each in gone]
        for found in [each.repository for each in listed.values()] + removed:
            if (before := stored.get(found.id)) == found:
                continue
            await workspaces.learn_repository(tx, found)
            if found.removed_at or found.archived:
                await _cancel_rounds(tx, because("removed" if found.removed_at else "archived"), found.id)
            elif before and (before.removed_at or before.archived):
                await _retry_failed_writes(tx, found.id)
    return listed


async def learn_from_pull(tx: Tx, where: Where, home: dict[str, Any]) -> Repository:
    """Stores the repository and account that a pull request was just read from. Raises Refused if they are others."""
    known = await workspaces.get(tx)
    if home["id"] != where.repository_id or (known and known.account_id not in (0, home["owner"]["id"])):
        raise Refused(f"{where.slug} is no longer the repository that this installation had.")
    had = await workspaces.repository(tx, home["id"])
    await workspaces.learn(tx, workspace_of(where.installation_id, home["owner"]))
    repository = repository_of(home)
    await workspaces.learn_repository(tx, repository)
    # A successful read may be the first sign that the App has access again.
    if known and (known.suspended or known.removed_at):
        await _retry_failed_writes(tx)
    elif had and (had.removed_at or had.archived) and not repository.archived:
        await _retry_failed_writes(tx, repository.id)
    return repository


async def drop_tokens(tx: Tx) -> None:
    await tx.execute("SELECT pg_notify($1, current_workspace()::text)", TOKENS_STALE)


async def follow_tokens(services: Services) -> None:
    await services.db.listen(TOKENS_STALE, lambda stale: services.github.forget(int(stale)))


async def _known(services: Services) -> list[Workspace]:
    async with services.db.system() as tx:
        return [workspace for workspace in await directory.workspaces(tx) if workspace.id != LOCAL]


async def _look_up(services: Services, installation_id: int) -> None:
    await services.github.identity()  # with a wrong App or URL this fails, and no 404 is taken for an uninstall
    if found := await services.github.app.find(f"/app/installations/{installation_id}"):
        await _learn(services, found)
    else:
        async with services.db.workspace(installation_id) as tx:
            await lock(tx, f"installation {installation_id}")
            if (known := await workspaces.get(tx)) and not known.removed_at:
                await workspaces.learn(tx, known.model_copy(update={"removed_at": datetime.now(UTC)}))
                await _cancel_rounds(tx, because("uninstalled"))
                await drop_tokens(tx)


async def _learn(services: Services, found: dict[str, Any]) -> None:
    account = found["account"] or {}
    if "login" not in account:  # an enterprise, which has no repositories of its own
        return
    is_admitted = await admitted(services, account["login"], account["id"])
    workspace = workspace_of(found["id"], account)
    workspace.suspended = bool(found["suspended_at"])
    installed_at = datetime.fromisoformat(found["created_at"]) if "created_at" in found else None
    async with services.db.workspace(workspace.id) as tx:
        await lock(tx, f"installation {workspace.id}")
        known = await workspaces.get(tx)
        if not (known or is_admitted):
            return
        await workspaces.learn(tx, workspace)
        permissions = await _save_permissions(tx, found["permissions"], installed_at)
        if workspace.suspended:
            await _cancel_rounds(tx, because("suspended"))
        elif known and (known.suspended or known.removed_at or permissions not in (None, found["permissions"])):
            await _retry_failed_writes(tx)


async def _list(services: Services, installation_id: int, pages: dict[int, RepositoryPage]) -> dict[int, Listed]:
    api, listed = services.github.installation(installation_id), dict[int, Listed]()
    for number in itertools.count(1):
        kept = pages[number].etag if number in pages else None
        data, etag = await api.get_if_changed("/installation/repositories", kept, per_page=PAGE, page=number)
        if data is not None:
            pages[number] = RepositoryPage(etag, data["total_count"], list(map(_listed, data["repositories"])))
        listed |= {each.repository.id: each for each in pages[number].listed}
        if number * PAGE >= pages[number].total:
            break
    return listed


def _listed(found: dict[str, Any]) -> Listed:
    return Listed(repository_of(found), f"{found.get('pushed_at')} {found.get('open_issues_count')}")


def workspace_of(installation_id: int, account: dict[str, Any]) -> Workspace:
    return Workspace(
        id=installation_id,
        account_id=account["id"],
        account=account["login"],
        account_type=account["type"],
        github_url=account.get("html_url", "").rpartition("/")[0],
    )


def repository_of(found: dict[str, Any]) -> Repository:
    return Repository(
        id=found["id"],
        owner=found["owner"]["login"],
        name=found["name"],
        private=found["private"],
        archived=found.get("archived", False),
        default_branch=found.get("default_branch"),
    )


async def _save_permissions(
    tx: Tx, permissions: dict[str, str], installed_at: datetime | None
) -> dict[str, str] | None:
    """Stores the installation, and returns its previous permissions."""
    before: dict[str, str] | None = await tx.fetchval("SELECT permissions FROM installations")
    if before != permissions:
        await tx.execute(
            """INSERT INTO installations (permissions, installed_at) VALUES ($1, $2)
               ON CONFLICT (workspace_id) DO UPDATE SET permissions = $1""",
            permissions,
            installed_at,
        )
    return before


async def _cancel_rounds(tx: Tx, note: str, repository_id: int | None = None) -> None:
    """Cancels the open rounds in one repository, or with None in all."""
    query = """SELECT space_id, id FROM rounds JOIN review_space_associations USING (space_id)
               WHERE ended_at IS NULL AND repository_id = coalesce($1, repository_id) ORDER BY space_id"""
    for space_id, round_id in await tx.fetch(query, repository_id):
        await lifecycle.cancel_round(tx, await spaces.locked(tx, space_id), round_id, note)


async def _retry_failed_writes(tx: Tx, repository_id: int | None = None) -> None:
    """Sends failed writes again, with a new token, since a token keeps the rights that it was made with."""
    await drop_tokens(tx)
    query = "SELECT id FROM outbox WHERE status = 'failed' AND repository_id = coalesce($1, repository_id) ORDER BY id"
    for row in await tx.fetch(query, repository_id):
        await outbox.retry(tx, row["id"])
