"""Reads a pull request's present state from GitHub. A webhook or a poll only says when to read it."""

import asyncio
import contextlib
import logging
from datetime import datetime
from itertools import takewhile
from typing import Any
from urllib.parse import quote

from app.github.api.client import Api, GitHubError
from app.github.host import FetchFailed, Where
from app.github.mirror import installations
from app.github.mirror.settings_files import ReadAccountFile
from app.github.services import Services
from app.review.round import lifecycle, rules_loader
from app.review.storage import branch_rules, rounds, spaces
from app.review.storage.rounds import Request
from app.review.storage.spaces import ReviewSpaceAssociation, Space
from app.review.workspace.repository_file import ACCOUNT_REPOSITORY
from app.source.secrets.masking import mask
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue.jobs import Job, enqueue

log = logging.getLogger(__name__)

PUSHES = "branch_creation", "push", "force_push"  # a merge is not among them, since it had its own review
NO_MERGE_BASE = "none"  # as when the base branch has been given another history


class Sync(Job):
    priority = 1
    attempts = 16  # about half an hour

    where: Where
    number: int
    updated_at: datetime | None = None  # as the webhook or poll had it; an older answer is from a replica that lags
    shas: tuple[str, ...] = ()  # the commits that a review will most likely need


class BranchPushed(Job):
    """The branch's rules may have changed."""

    priority = 1

    where: Where
    branch: str


class BaseRewritten(BranchPushed):
    """A branch was force-pushed. GitHub sends no event for the pull requests into it."""


async def sync(services: Services, job: Sync) -> None:
    limit = services.job_limit(job.where.installation_id, "reading")

    async def prefetch() -> None:
        with contextlib.suppress(GitHubError):
            if job.shas and not limit.locked() and await installations.admitted(services, job.where.owner):
                await services.host.prefetch(job.where, list(job.shas))

    async def reading() -> Space | None:
        try:
            async with limit:
                return await read(services, job.where, job.number)
        except Refused as refusal:
            log.info("Left alone: %s", refusal)
            return None

    space, _ = await asyncio.gather(reading(), prefetch())
    if space and job.updated_at and space.updated_at < job.updated_at:
        raise GitHubError(f"GitHub still shows an older state of {job.where.slug}#{job.number}.", 503)


async def read(services: Services, where: Where, number: int, *, quietly: bool = False) -> Space:
    """Stores the pull request as GitHub has it, and starts any review that is due unless `quietly`. Raises Refused."""
    async with services.db.connection() as connection:
        ticket = await spaces.ticket(connection)
    api = where.api(services.github)
    try:
        pull, identity = await asyncio.gather(api.get(f"/pulls/{number}"), services.github.identity())
    except GitHubError as error:
        if error.status in (403, 404, 410, 451) and not error.transient:
            raise Refused(f"{where.slug}#{number} cannot be read. {error}") from None
        raise
    home, author = pull["base"]["repo"], (pull["user"] or {}).get("login", "ghost")
    if not await installations.admitted(services, home["owner"]["login"], home["owner"]["id"]):
        raise Refused(f"The account {home['owner']['login']} is not among the operator's admitted accounts.")
    forked = (pull["head"]["repo"] or {}).get("id") != home["id"]
    # An App is no collaborator. With a branch in the repository, it is one that the maintainers have let in.
    is_own_app = not forked and (pull["user"] or {}).get("type") == "Bot"
    outside = not (is_own_app or await can_write(services, where, author))
    association = _association(pull, author, outside, identity.slug)
    association.pushers = await _pushers(api, association.head_ref) if is_own_app else []
    merge_base = await _check_base(services, where, association)
    async with services.db.workspace(where.installation_id) as tx:
        repository = await installations.learn_from_pull(tx, where, home)
        quietly = quietly or repository.archived
        return await lifecycle.update_pull(tx, association, ticket, quietly=quietly, merge_base=merge_base)


async def sync_into(services: Services, job: BaseRewritten) -> None:
    async with services.db.workspace(job.where.installation_id) as tx:
        await _follow_account_file(tx, job.where)
        for space in await spaces.open_into(tx, job.where.repository_id, job.branch):
            await enqueue(tx, Sync(where=job.where, number=space.number))


async def read_rules(services: Services, job: BranchPushed) -> None:
    """Reads a branch's rules through any one pull request into it. If they have changed, all are judged again.

    A closed one serves too, since this may turn out to be the last valid version of the repository file.
    """
    async with services.db.workspace(job.where.installation_id) as tx:
        await _follow_account_file(tx, job.where)
        into = await spaces.open_into(tx, job.where.repository_id, job.branch)
        into = into or await spaces.last_into(tx, job.where.repository_id, job.branch)
    for space in into:
        with contextlib.suppress(Refused):
            await rules_loader.read(services.reviews, space, Request())
            return


async def _follow_account_file(tx: Tx, pushed: Where) -> None:
    if pushed.name.lower() == ACCOUNT_REPOSITORY:
        await enqueue(tx, ReadAccountFile(workspace_id=pushed.installation_id))


async def _check_base(services: Services, where: Where, pull: ReviewSpaceAssociation) -> str | None:
    """Reads the base's rules if it has moved, and returns the merge base, which changes if it was rewound.

    Neither is needed for a new head, whose round will look for itself, unless that round cannot start.
    """
    async with services.db.workspace(where.installation_id) as tx:
        if pull.state != "open" or (space := await spaces.find(tx, pull.repository_id, pull.number)) is None:
            return None
        is_same = (space.head_sha, space.base_ref) == (pull.head_sha, pull.base_ref)
        has_round = is_same and await rounds.current(tx, space) is not None
        if not (has_round or space.paused_by or space.base_ref != pull.base_ref):
            return None
        moved = space.model_copy(update=dict(pull))
        known = await branch_rules.find(tx, moved)
    try:
        bases = await services.host.bases(where, pull.base_ref, pull.head_sha)
    except GitHubError as error:
        if error.transient:
            raise
        return NO_MERGE_BASE if has_round and space.merge_base else None
    if known is None or known.tip != bases.tip:
        with contextlib.suppress(FetchFailed, Refused):  # an override has to work while git does not
            await rules_loader.read(services.reviews, moved, Request())
    return bases.merge_base if has_round else None


async def can_write(services: Services, where: Where, login: str) -> bool:
    answer = await where.api(services.github).find(f"/collaborators/{quote(login, safe='')}/permission")
    return answer is not None and answer["permission"] in ("admin", "write")


async def _pushers(api: Api, branch: str) -> list[str]:
    """Who has pushed to the branch since it was last deleted, among its latest hundred events."""
    events = await api.find(f"/activity?ref={quote(branch, safe='')}&per_page=100") or []
    own = takewhile(lambda event: event["activity_type"] != "branch_deletion", events)
    return sorted({event["actor"]["login"] for event in own if event["actor"] and event["activity_type"] in PUSHES})


def _association(pull: dict[str, Any], author: str, outside: bool, slug: str) -> ReviewSpaceAssociation:
    return ReviewSpaceAssociation(
        repository_id=pull["base"]["repo"]["id"],
        number=pull["number"],
        pr_id=pull["id"],
        title=mask(pull["title"]),
        body=mask(pull["body"] or ""),
        author=author,
        outside=outside,
        published=author == f"{slug}[bot]",
        state="merged" if pull.get("merged_at") else pull["state"],
        draft=pull.get("draft", False),
        labels=sorted(label["name"] for label in pull.get("labels", [])),
        head_ref=pull["head"]["ref"],
        head_sha=pull["head"]["sha"],
        base_ref=pull["base"]["ref"],
        base_sha=pull["base"]["sha"],
        updated_at=pull["updated_at"],
    )
