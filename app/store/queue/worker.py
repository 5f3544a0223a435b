"""Takes jobs from the queue, and decides what becomes of those that fail."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

import pgqueuer
from pgqueuer.domain.errors import RetryRequested
from pgqueuer.domain.types import QueueEntrypoint, QueueManagerId

from app.store import metrics, redaction, tracing
from app.store.database import Database
from app.store.errors import Refused
from app.store.queue.holding import HeldJobQueries
from app.store.queue.jobs import NAMESPACE, Job, Later, Obsolete, Superseded, backoff

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 8.0  # of silence, after which a job passes to another worker
MOST_OF_A_KIND = 500  # that one worker runs at once; the rest of a flood waits in the database
J = TypeVar("J", bound=Job)


class GaveUp(Exception):
    """Takes the place of a job's last error, which PgQueuer would store with whatever secrets it holds."""


logging.getLogger("pgqueuer").addFilter(lambda record: not (record.exc_info and record.exc_info[0] is GaveUp))


class _Manager(pgqueuer.QueueManager):
    """Limits running jobs by kind. PgQueuer limits only the total, so a flood of one kind would block the rest."""

    def __init__(self, queries: pgqueuer.Queries) -> None:
        super().__init__(queries)
        self.busy = Counter[str]()

    def entrypoints_below_capacity_limits(self) -> set[QueueEntrypoint]:
        return {name for name in self.entrypoint_registry if self.busy[name] < MOST_OF_A_KIND}


class Worker:
    def __init__(
        self,
        db: Database,
        patience: Callable[[Exception], float | None] = lambda _: None,
        mask: Callable[[str], str] = redaction.redacted,
    ) -> None:
        """`patience` gives the wait that an error asks for, if it is one that should never use up a job's attempts."""
        self._patience, self._mask = patience, mask
        self._running: dict[int, asyncio.Future[None]] = {}
        holder = uuid4()
        self._queries = HeldJobQueries(db, holder, self._running)
        self._manager = _Manager(self._queries)
        self._manager.queue_manager_id = QueueManagerId(holder)

    def handle(
        self,
        kind: type[J],
        handler: Callable[[J], Awaitable[None]],
        give_up: Callable[[J, Exception], Awaitable[None]] | None = None,
    ) -> None:
        """Registers the handler for a kind of job.

        After its last attempt a job is kept for Retry, and `give_up` reports the failure. The job stays in the queue
        until that has worked, so that nothing waits for it for ever.
        """
        name = kind.__name__

        async def run(queued: pgqueuer.Job) -> None:
            self._manager.busy[queued.entrypoint] += 1
            try:
                with tracing.resumed(queued.headers or {}), tracing.span(f"job {name}", job=f"{name}/{queued.id}"):
                    wait = await attempt(
                        kind.model_validate_json(queued.payload or b""), queued.id, queued.attempts + 1
                    )
            finally:
                self._manager.busy[queued.entrypoint] -= 1
            metrics.JOBS.labels(name, "done" if wait is None else "postponed").inc()
            if wait is not None:
                await self._queries.refund_attempt(queued)
                raise RetryRequested(timedelta(seconds=wait))

        async def attempt(job: J, job_id: int, number: int) -> float | None:
            try:
                await self._interruptibly(job_id, handler(job))
            except Obsolete:
                pass
            except Exception as error:
                if (wait := self._postponement(error)) is not None:
                    return wait
                said = self._mask(str(error)).replace("\0", "")
                if number < kind.attempts and not isinstance(error, Refused):
                    metrics.JOBS.labels(name, "retried").inc()
                    log.warning("Attempt %d failed: %r", number, error, exc_info=error if number == 1 else None)
                    raise RetryRequested(timedelta(seconds=backoff(number - 1)), said) from None
                metrics.JOBS.labels(name, "failed").inc()
                log.exception("Attempt %d failed, and the job is kept for Retry", number)
                try:
                    with contextlib.suppress(Obsolete):
                        if give_up:
                            await give_up(job, error if said == str(error) else GaveUp(said))
                except Exception:
                    log.exception("Giving up failed, so the job is tried again")
                    raise RetryRequested(timedelta(seconds=backoff(number - 1)), said) from None
                raise GaveUp(f"{type(error).__name__}: {said}") from None
            return None

        self._manager.entrypoint(name + NAMESPACE.get(), concurrency_limit=kind.at_once, on_failure="hold")(run)

    async def run(self) -> None:
        silence = timedelta(seconds=HEARTBEAT_SECONDS)
        await self._manager.run(dequeue_timeout=timedelta(seconds=1), heartbeat_timeout=silence)

    def stop(self) -> None:
        """Hands every running job back to the queue, after which `run` returns."""
        self._manager.shutdown.set()
        self._queries.stop_waiting()
        for task in self._running.values():
            task.cancel()

    async def _interruptibly(self, job_id: int, work: Awaitable[None]) -> None:
        # PgQueuer deletes a job whose own task is cancelled, so the work runs in a separate task.
        self._running[job_id] = task = asyncio.ensure_future(work)
        if self._manager.shutdown.is_set():
            task.cancel()
        try:
            await task
        except asyncio.CancelledError:
            raise Later(0) from None
        finally:
            del self._running[job_id]

    def _postponement(self, error: Exception) -> float | None:
        if isinstance(error, Later):
            return error.seconds
        if isinstance(error, Superseded):
            return 1  # whichever of the two holds the job goes on from there
        if (wait := self._patience(error)) is not None:
            log.warning("Waiting: %s", error)
            return max(wait, backoff(1))
        return None
