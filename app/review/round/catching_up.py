"""Once a template is switched on, it runs on the open, ready pull requests that it missed."""

from app.pipelines import runs, templates
from app.pipelines.templates import CatchUp
from app.review.round import lifecycle
from app.review.storage import rounds, spaces
from app.review.storage.rounds import Request
from app.review.storage.spaces import Space
from app.store.database import Database, Tx


async def catch_up(db: Database, job: CatchUp) -> None:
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
