"""Brings open pull requests up to date after a change to their rules or templates."""

from app.pipelines import runs, templates
from app.pipelines.templates import CatchUp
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
    state = await loading.state(tx, space, round)
    own_rules = await rounds.rules(tx, round.id) or (state.prepared.rules if state.prepared else None)
    if state.present and own_rules and not round.open:
        forgotten = any(f.ruling and not state.present.lessons.issuperset(f.ruling.lessons) for f in state.findings)
        if not (forgotten or state.present.differ_from(own_rules)):
            return
        asker = None if space.paused_by else round.request.by
        may_begin = (asker or not space.draft) and (not space.paused_by or round.status == "skipped")
        if may_begin and await lifecycle.start_templates(tx, space, Request(by=asker), any_event=False):
            return
    await reconcile(tx, space)


async def catch_up(db: Database, job: CatchUp) -> None:
    """Once a template is switched on, it runs on the open, ready pull requests that it missed."""
    async with db.workspace(job.workspace_id) as tx:
        candidates = await spaces.all_open(tx)
    for candidate in candidates:
        async with db.workspace(job.workspace_id) as tx:
            await _start_if_missed(tx, await spaces.locked(tx, candidate["space_id"]), job.template)


async def _start_if_missed(tx: Tx, space: Space, name: str) -> None:
    template, last = await templates.find(tx, name), await rounds.current(tx, space)
    if template is None or not template.enabled:
        return
    missed = await templates.take_missed(tx, name, space.id)
    awaits_any_template = last and last.halt and last.halt.cure == "enable_template"
    if not (missed or awaits_any_template) or space.state != "open" or space.draft:
        return
    here = await runs.on(tx, *(round.id for round in await rounds.at_this_head(tx, space)))
    if any(run.template == name for run in here) or (last and last.status == "skipped"):
        return
    if fired := templates.listening([template], space.events, space.payload):
        await lifecycle.start(tx, space, fired, Request(by=last.request.by if last else None))
