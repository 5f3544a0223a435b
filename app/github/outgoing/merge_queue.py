"""A merge queue's check: the worst result of the pull requests in the group, whose commit is not itself reviewed."""

import contextlib
import logging
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel

from app.github.api.client import GitHubError
from app.github.host import Where
from app.github.mirror import installations, sync
from app.github.outgoing.sending import CHECK_NAME, Sending
from app.github.services import Services
from app.pipelines import templates
from app.review.actions import review_actions
from app.review.round import lifecycle
from app.review.storage import branch_rules, rounds, spaces
from app.review.storage.rounds import Request, Round
from app.review.storage.spaces import Space
from app.review.storage.verdict import PASSING, Conclusion, worst
from app.review.text import safe_text
from app.review.text.wording import phrase
from app.review.views.overview import MAX_BYTES
from app.review.workspace import workspaces
from app.store import outbox
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue.jobs import Job, enqueue, first_time

log = logging.getLogger(__name__)
say = partial(phrase, "merge_queue.j2")

PAUSES = (0.5, 1, 2, 4, 8)  # seconds; the webhook can come before the API shows the commit
ENTRIES = """query ($owner: String!, $name: String!, $branch: String!, $after: String) {
  repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) { entries(first: 100, after: $after) {
    nodes { position headCommit { oid } pullRequest { number headRefOid } }
    pageInfo { hasNextPage endCursor }
  } } }
}"""


class CheckGroup(Job):
    priority = 4
    attempts = 12

    where: Where
    head_sha: str
    base_ref: str
    by: str | None = None  # who pressed Re-run
    press: str = ""  # names that press, which is acted on once
    looks: int = 0  # how often the queue was read without finding the commit


class Group(BaseModel):
    repository_id: int
    head_sha: str
    base_ref: str
    pulls: dict[int, str]  # by number, the head that was queued; empty if they could not be listed


class ShowGroup(BaseModel):
    """Makes a group's check say what is true when it is delivered."""

    head_sha: str
    anew: bool = False  # Re-run was pressed


@dataclass(frozen=True)
class Member:
    number: int
    head_sha: str
    round: Round | None
    is_layer: bool = False  # of a stack, above the first

    @property
    def conclusion(self) -> Conclusion | None:
        return self.round.conclusion if self.round else "action_required"


def conclusion_of(conclusions: list[Conclusion | None]) -> Conclusion | None:
    """Returns the worst conclusion, or None while the group must wait. One that cannot pass fails at once."""
    decided = [each for each in conclusions if each]
    if None in conclusions and all(each in PASSING for each in decided):
        return None
    return worst(decided) if decided else "action_required"


async def check_group(services: Services, job: CheckGroup) -> None:
    where = job.where
    if not await installations.admits_owner_of(services, where):
        return
    async with services.db.workspace(where.installation_id) as tx:
        known = await workspaces.repository(tx, where.repository_id)
        group = await find_group(tx, where.repository_id, job.head_sha)
    if known is None:
        await installations.refresh_one(services, installations.Refresh(installation_id=where.installation_id))
    pulls = group.pulls if group and group.pulls else await _queued(services, job)
    if not pulls and job.looks < len(PAUSES):
        async with services.db.workspace(where.installation_id) as tx:
            await enqueue(tx, job.model_copy(update={"looks": job.looks + 1}), delay=PAUSES[job.looks])
        return
    for number, head_sha in pulls.items():
        with contextlib.suppress(Refused):  # it then has no round, and the check says so
            await _ensure_review(services, job, number, head_sha)
    await _save(services, job, pulls)


async def give_up(services: Services, job: CheckGroup, _: Exception) -> None:
    """Fails the check, since a required check that never concludes stalls the queue."""
    await _save(services, job, {})


async def show_group(sending: Sending, post: ShowGroup) -> None:
    async with sending.tx() as tx:
        if (group := await find_group(tx, sending.where.repository_id, post.head_sha)) is None:
            return
        members = _counted([await _member(tx, group, number) for number in sorted(group.pulls)], group.base_ref)
    conclusion = conclusion_of([member.conclusion for member in members])
    output = {
        "title": say("headline", members=members, conclusion=conclusion),
        "summary": safe_text.cut(say("summary", members=members), MAX_BYTES),
    }
    ending = {"status": "completed", "conclusion": conclusion} if conclusion else {"status": "in_progress"}
    external_id = f"queue:{sending.write.marker}"
    # What is there is asked of GitHub each time, so no lost answer can double a run or leave a stale one green.
    ours = [run for run in await sending.check_runs(group.head_sha) if run["external_id"].startswith("queue:")]
    run = max(ours, key=lambda each: each["id"], default=None)
    # A completed run cannot be reopened.
    if run is None or (run["conclusion"] and (not conclusion or (post.anew and run["external_id"] != external_id))):
        begun = {"name": CHECK_NAME, "head_sha": group.head_sha, "external_id": external_id}
        await sending.post("/check-runs", begun | ending | {"output": output})
    elif (run["conclusion"], run["output"]["summary"]) != (conclusion, output["summary"]):
        await sending.patch(f"/check-runs/{run['id']}", ending | {"output": output})


async def follow(tx: Tx, space: Space, round: Round) -> None:
    """Updates the check of each group that holds this round's commit."""
    query = "SELECT head_sha FROM merge_groups WHERE repository_id = $1 AND pulls ->> $2 = $3"
    for row in await tx.fetch(query, space.repository_id, str(space.number), round.head_sha):
        await _show(tx, space.repository_id, ShowGroup(**row))


async def find_group(tx: Tx, repository_id: int, head_sha: str) -> Group | None:
    query = "SELECT * FROM merge_groups WHERE repository_id = $1 AND head_sha = $2"
    row = await tx.fetchrow(query, repository_id, head_sha)
    return Group(**row) if row else None


async def _save(services: Services, job: CheckGroup, pulls: dict[int, str]) -> None:
    """Stores a group and updates its check. Its pull requests never change, so known ones are not replaced."""
    repository_id = job.where.repository_id
    query = """INSERT INTO merge_groups (repository_id, head_sha, base_ref, pulls) VALUES ($1, $2, $3, $4)
               ON CONFLICT (workspace_id, repository_id, head_sha) DO UPDATE SET pulls = $4
               WHERE merge_groups.pulls = '{}'"""
    async with services.db.workspace(job.where.installation_id) as tx:
        if await workspaces.repository(tx, repository_id):
            await tx.execute("DELETE FROM merge_groups WHERE created_at < now() - interval '7 days'")
            await tx.execute(query, repository_id, job.head_sha, job.base_ref, pulls)
            await _show(tx, repository_id, ShowGroup(head_sha=job.head_sha, anew=job.by is not None))


async def _show(tx: Tx, repository_id: int, write: ShowGroup) -> None:
    await outbox.put(tx, repository_id, f"check:{write.head_sha}", write)


async def _queued(services: Services, job: CheckGroup) -> dict[int, str]:
    """Returns the heads of the group's own entry and of all ahead of it, by number. Empty unless all are known."""
    api, queue = job.where.api(services.github), {"owner": job.where.owner, "name": job.where.name}
    listed = api.nodes(ENTRIES, "repository.mergeQueue.entries", **queue, branch=job.base_ref)
    try:
        entries = [entry async for entry in listed]
    except GitHubError as error:
        if error.transient:
            raise
        log.warning("The merge queue of %s was not read: %s", job.where.slug, error)
        return {}
    own = [entry["position"] for entry in entries if entry and entry["headCommit"] == {"oid": job.head_sha}]
    if not own or not all(entries):
        return {}
    pulls = [entry["pullRequest"] for entry in entries if entry["position"] <= max(own)]
    return {pull["number"]: pull["headRefOid"] for pull in pulls} if all(pulls) else {}


async def _ensure_review(services: Services, job: CheckGroup, number: int, head_sha: str) -> None:
    space = await sync.read(services, job.where, number, quietly=True)  # the base branch may have been rewound
    async with services.db.workspace(space.workspace_id) as tx:
        space = await spaces.locked(tx, space.id)
        if (space.state, space.head_sha) != ("open", head_sha):
            return
        round = await rounds.current(tx, space)
        unfinished = round is None or round.conclusion in ("action_required", "cancelled")
        if job.by and (unfinished or _skipped_for_another_base(round, job.base_ref)):
            if await first_time(tx, "rerun", f"{job.press} {number}"):
                await review_actions.review(tx, space.id, job.by)
        elif round is None or round.status == "cancelled":
            await lifecycle.start_templates(tx, space, Request())


async def _member(tx: Tx, group: Group, number: int) -> Member:
    space, head_sha = await spaces.find(tx, group.repository_id, number), group.pulls[number]
    round = await rounds.current(tx, space) if space and space.head_sha == head_sha else None
    if space and round and space.state == "merged" and not round.verdict:  # its own merge may have started that one
        round = next(
            (each for each in await rounds.of(tx, space.id) if each.verdict and each.head_sha == head_sha), round
        )
    if not (space and round) or round.base_ref == group.base_ref:
        return Member(number, head_sha, round)
    counts = round.open or await _followed_rules_of(tx, space, round, group.base_ref)
    return Member(number, head_sha, round if counts else None, is_layer=True)


async def _followed_rules_of(tx: Tx, space: Space, round: Round, trunk: str) -> bool:
    """Whether a layer was reviewed under the trunk's rules. It gets those of its base, which its author controls."""
    into_trunk = space.model_copy(update={"base_ref": trunk})
    present, rules = await branch_rules.present(tx, into_trunk), await rounds.rules(tx, round.id)
    enabled = [template for template in await templates.every(tx) if template.enabled]
    ran, wanted = ({t.name for t, _ in templates.listening(enabled, s.events, s.payload)} for s in (space, into_trunk))
    return bool(present and rules and not present.differ_from(rules)) and wanted <= ran


def _counted(members: list[Member], trunk: str) -> list[Member]:
    """Drops each round that does not cover what its pull request brings to the queue's branch.

    A layer of a stack is reviewed against the layer below. Its round counts only if that diff begins at the queued
    head of another member that counts, so that no commit lies unread between them.
    """
    counted: list[Member] = []

    def counts(round: Round | None) -> bool:
        if round is None or _skipped_for_another_base(round, trunk):
            return False
        return round.open or round.base_ref == trunk or any(round.merge_base == each.head_sha for each in counted)

    while more := [member for member in members if member not in counted and counts(member.round)]:
        counted += more
    return [member if member in counted else replace(member, round=None) for member in members]


def _skipped_for_another_base(round: Round | None, trunk: str) -> bool:
    """The settings may leave out the branch below a layer, and not the one that its code is about to enter."""
    return round is not None and round.status == "skipped" and round.base_ref != trunk
