"""Lets queued rounds begin, so many at a time, and ends those that run for too long."""

import logging

from app.review.round import lifecycle
from app.review.services import ReviewServices
from app.review.storage import rounds, tasks
from app.review.storage.verdict import Halt
from app.review.text.wording import to_space
from app.store import tracing
from app.store.database import INTERRUPTIONS
from app.store.queue.jobs import Job, enqueue

log = logging.getLogger(__name__)

LOOK_AGAIN_SECONDS = 60  # the limit may have been raised


class RoundOverdue(Job):
    attempts = 300  # about a day, since nothing else would end its round

    workspace_id: int
    round_id: int


async def keep_admitting(reviews: ReviewServices) -> None:
    """Runs on every replica, and looks whenever a round is queued or ends."""
    with reviews.db.watch(rounds.QUEUE_TOPIC) as changed:
        async for _ in changed:
            try:
                await _admit(reviews)
                changed.patience = LOOK_AGAIN_SECONDS
            except Exception as error:  # no review would start again if this loop ended
                log.warning("No round was admitted: %r", error, exc_info=not isinstance(error, INTERRUPTIONS))
                changed.patience = 1


async def _admit(reviews: ReviewServices) -> None:
    settings = reviews.store.settings
    async with reviews.db.system() as tx:
        for round in await rounds.admit(tx, settings.rounds_at_once):
            with tracing.resumed({**round.cause, "round": round.id}):
                await tasks.start(tx, [task.id for task in await tasks.of(tx, round.id)])
                overdue = RoundOverdue(workspace_id=round.workspace_id, round_id=round.id)
                await enqueue(tx, overdue, delay=settings.review_timeout_seconds)


async def halt_overdue(reviews: ReviewServices, job: RoundOverdue) -> None:
    cause = to_space("overdue", seconds=reviews.store.settings.review_timeout_seconds)
    async with reviews.db.workspace(job.workspace_id) as tx:
        space, _ = await rounds.lock_open(tx, job.round_id)
        await lifecycle.halt(tx, space, job.round_id, Halt(cause=cause))
