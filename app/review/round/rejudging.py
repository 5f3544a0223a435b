"""Judges open pull requests again after their rules have changed."""

from app.review import loading
from app.review.reconcile import reconcile
from app.review.round import lifecycle
from app.review.storage import branch_rules, rounds, spaces
from app.review.storage.branch_rules import JudgeAgain
from app.review.storage.rounds import Request
from app.review.storage.spaces import Space
from app.store.database import Database, Tx


async def judge_again(db: Database, job: JudgeAgain) -> None:
    async with db.workspace(job.workspace_id) as tx:
        space_ids = await branch_rules.affected(tx, job)
    for space_id in space_ids:
        async with db.workspace(job.workspace_id) as tx:
            await _judge(tx, await spaces.locked(tx, space_id))


async def _judge(tx: Tx, space: Space) -> None:
    """A new round repeats only the work that is void. An open round goes on, and checks its rules as it ends."""
    round = await rounds.current(tx, space)
    if space.state != "open" or round is None or round.status == "cancelled":
        return
    state, own_rules = await loading.state(tx, space, round), await rounds.rules(tx, round.id)
    if state.present and own_rules and not round.open:
        forgotten = any(f.ruling and not state.present.lessons.issuperset(f.ruling.lessons) for f in state.findings)
        if not (forgotten or state.present.differ_from(own_rules)):
            return
        asker = None if space.paused_by else round.request.by
        may_begin = (asker or not space.draft) and (not space.paused_by or round.status == "skipped")
        if may_begin and await lifecycle.start_templates(tx, space, Request(by=asker), any_event=False):
            return
    await reconcile(tx, space)
