"""Schedule triggers. Each fire time is taken by one replica, and starts a run on each pull request that it admits."""

import asyncio
from datetime import datetime, timedelta

from app.pipelines import cron, runs, templates
from app.pipelines.graph import Trigger
from app.pipelines.templates import Template
from app.review.round import lifecycle
from app.review.storage import rounds, spaces
from app.review.storage.rounds import Request
from app.review.workspace import workspaces
from app.store.database import Database
from app.store.queue.jobs import Job, enqueue, first_time

CATCH_UP = timedelta(hours=1)  # a restart across a fire time does not lose it
ASKER = "a schedule"


class ScheduleFired(Job):
    workspace_id: int
    template: str
    trigger: str
    at: datetime


async def tick(db: Database, now: datetime) -> None:
    """Any replica may call this, as often as it likes."""
    async with db.system() as tx:
        scheduled = await templates.scheduled(tx)
    for job in await asyncio.to_thread(_due, scheduled, now):
        async with db.workspace(job.workspace_id) as tx:
            if await first_time(tx, "schedule", job.model_dump_json()):
                if (template := await templates.find(tx, job.template)) and template.enabled:
                    await enqueue(tx, job)
                else:
                    await templates.note_missed(tx, job.template, "schedule")


def _due(scheduled: list[tuple[int, Template]], now: datetime) -> list[ScheduleFired]:
    return [
        ScheduleFired(workspace_id=workspace_id, template=template.name, trigger=trigger.id, at=at)
        for workspace_id, template in scheduled
        for trigger in _schedules(template)
        if (at := cron.last_time(trigger.cron, trigger.timezone, max(now - CATCH_UP, template.changed_at or now), now))
    ]


def _schedules(template: Template) -> list[Trigger]:
    return [trigger for trigger in template.graph.triggers if trigger.enabled and trigger.event == "schedule"]


async def fire(db: Database, job: ScheduleFired) -> None:
    async with db.workspace(job.workspace_id) as tx:
        workspace, template = await workspaces.get(tx), await templates.find(tx, job.template)
        candidates = await spaces.all_open(tx)
    if not (workspace and template and template.enabled) or workspace.suspended or workspace.removed_at:
        return
    for trigger in (trigger for trigger in _schedules(template) if trigger.id == job.trigger):
        for candidate in candidates:
            await _start(db, job, template, trigger, candidate["space_id"])


async def _start(db: Database, job: ScheduleFired, template: Template, trigger: Trigger, space_id: int) -> None:
    async with db.workspace(job.workspace_id) as tx:
        space = await spaces.locked(tx, space_id)
        is_ready = space.state == "open" and not space.draft and not space.paused_by
        if not (is_ready and templates.admits(trigger.filters, space.payload)):
            return
        if last := await rounds.current(tx, space):
            under_way = any(run.template == template.name and not run.ended_at for run in await runs.on(tx, last.id))
            if under_way or last.status == "skipped":
                return
        if await first_time(tx, "schedule", f"{job.model_dump_json()} {space.id}"):
            # An unasked round can end as skipped, which passes, and so must not follow one that gave a verdict.
            await lifecycle.start(tx, space, [(template, trigger)], Request(by=ASKER if last else None))
