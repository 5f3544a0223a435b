"""Concludes a round once all its pipeline runs have ended: the lead has the last word, and findings are posted."""

from collections.abc import Sequence
from contextlib import suppress

from app.pipelines import runs
from app.pipelines.runs import Run, RunEnded
from app.review.account import transitions
from app.review.account.gaps import publishes
from app.review.panel import lead
from app.review.records import nodes, posts, rounds, spaces
from app.review.records.ground import Ground
from app.review.records.nodes import ReviewNode
from app.review.records.posts import Placed
from app.review.records.verdict import Halt
from app.review.round import judging, lifecycle
from app.review.round.admission import RoundOverdue, admit
from app.review.round.preparation import Prepared
from app.review.round.services import ReviewServices
from app.review.text.wording import to_space
from app.review.workspace.workspaces import LOCAL
from app.source.diff.change import Change
from app.store.database import Tx
from app.store.queue.jobs import Obsolete

MAX_INLINE = 15
CLOSING = "terminal"  # the step of a lead that no Consolidate step seated


async def run_ended(reviews: ReviewServices, job: RunEnded) -> None:
    with suppress(Obsolete):
        await _conclude(reviews, job)
    if job.workspace_id != LOCAL:
        await admit(reviews)


async def give_up(reviews: ReviewServices, job: RunEnded, error: Exception) -> None:
    await _halt(reviews, job.workspace_id, job.subject, to_space("gave_up", error=error))


async def overdue(reviews: ReviewServices, job: RoundOverdue) -> None:
    cause = to_space("overdue", seconds=reviews.store.settings.review_timeout_seconds)
    await _halt(reviews, job.workspace_id, job.round_id, cause)


async def _halt(reviews: ReviewServices, workspace_id: int, round_id: int, cause: str) -> None:
    async with reviews.db.workspace(workspace_id) as tx:
        space, _ = await rounds.lock_open(tx, round_id)
        await lifecycle.halt(tx, space, round_id, Halt(cause=cause))


async def _conclude(reviews: ReviewServices, job: RunEnded) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        round = await rounds.find(tx, job.subject)
        if round is None or not await _all_ended(tx, round.id):
            return
        space = await spaces.get(tx, round.space_id)
        ground, inventory = await rounds.ground(tx, round.id), await rounds.inventory(tx, round.id)
    change = None
    if ground and inventory:
        if not await lead.consolidate(reviews, Prepared(space, round, ground, inventory), CLOSING):
            return
        async with reviews.db.workspace(job.workspace_id) as tx:
            any_new = any(node.awaits_posting for node in await nodes.of(tx, space.id))
        change = await reviews.change(space, ground) if any_new else None
    async with reviews.db.workspace(job.workspace_id) as tx:
        space = await spaces.locked(tx, space.id)
        if not (ended := await _all_ended(tx, round.id)):
            return
        await rounds.end(tx, round.id, "concluded")
        if ground and change and any(map(publishes, ended)):
            await _post(tx, space, round.id, ground, change)
        await judging.judge(tx, space)


async def _all_ended(tx: Tx, round_id: int) -> list[Run]:
    """The runs of a round that is still open, if none of them is."""
    found = await runs.on(tx, round_id) if (await rounds.get(tx, round_id)).open else []
    return found if all(run.ended_at for run in found) else []


async def _post(tx: Tx, space: spaces.Space, round_id: int, ground: Ground, change: Change) -> None:
    new = [node for node in await nodes.of(tx, space.id) if node.awaits_posting]
    placed = place(new, ground, change)
    inline = {each.node.number for each in placed if each.lines}
    await nodes.save(tx, *(transitions.post(node, round_id, threaded=node.number in inline) for node in new))
    if placed:
        review = posts.PostReview(space_id=space.id, round_id=round_id, head_sha=change.head, findings=placed)
        await posts.put(tx, space, review)


def place(new: Sequence[ReviewNode], ground: Ground, change: Change) -> list[Placed]:
    """The findings that the review speaks of, the weightiest first. Those below the level are only in the check."""
    placed, room = [], MAX_INLINE
    for node in sorted(new, key=lambda node: (node.priority, -len(node.agents), -node.confidence, node.number)):
        if not ground.is_minor(node):
            at, current = node.place, node.place.sha in (change.head, change.base)
            lines = change.commentable(at.path, node.side, at.start, at.end) if room and current else None
            room -= lines is not None
            placed.append(Placed(node=node, path=change.by_path.get(at.path, at).path, lines=lines))
    return placed
