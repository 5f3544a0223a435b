"""Lets a worker change only the jobs that it still holds.

After a late heartbeat PgQueuer hands a job to a second worker without telling the first, and its own statements
do not check who holds a job.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

import pgqueuer
from pgqueuer.domain.models import TracebackRecord
from pgqueuer.domain.types import JOB_STATUS, JobId
from pgqueuer.ports.driver import NotifyCallback

from app.store.database import INTERRUPTIONS, Database, Tx
from app.store.queue.jobs import queries

HELD = "id = ANY($1::bigint[]) AND queue_manager_id = $2"
# No worker could store a heartbeat during an outage, so a late one does not show that its worker is dead.
RENEW_ALL_HEARTBEATS = """UPDATE pgqueuer SET heartbeat = now()
                          WHERE id IN (SELECT id FROM pgqueuer WHERE status = 'picked' FOR UPDATE SKIP LOCKED)"""

T = TypeVar("T")


class HeldJobQueries(pgqueuer.Queries):
    """PgQueuer's queries, with finishing, retrying and heartbeats limited to the jobs that `holder` holds."""

    def __init__(self, db: Database, holder: UUID, running: Mapping[int, asyncio.Future[None]]) -> None:
        self._holder, self._running, self._driver = holder, running, _RetryingDriver(db)
        super().__init__(self._driver)

    def stop_waiting(self) -> None:
        """Stops waiting for the database, at a shutdown. Other workers take the jobs once their heartbeats stop."""
        self._driver.waits = False

    async def update_heartbeat(self, job_ids: list[JobId]) -> None:
        """Also cancels the work on any job that another worker has taken."""
        unconfirmed = {job_id: self._running[job_id] for job_id in job_ids if job_id in self._running}
        query = f"UPDATE pgqueuer SET heartbeat = now() WHERE {HELD} RETURNING id"
        held = {row["id"] for row in await self.driver.fetch(query, job_ids, self._holder)}
        for job_id in unconfirmed.keys() - held:
            unconfirmed[job_id].cancel()

    async def log_jobs(self, job_status: list[tuple[pgqueuer.Job, JOB_STATUS, TracebackRecord | None]]) -> None:
        async def finish(tx: Tx, held: set[JobId]) -> None:
            await queries(tx).log_jobs([outcome for outcome in job_status if outcome[0].id in held])

        await self._with_held_locked([job.id for job, _, _ in job_status], finish)

    async def retry_job(self, job: pgqueuer.Job, delay: timedelta, traceback_record: TracebackRecord | None) -> None:
        await self._with_held_locked([job.id], lambda tx, _: queries(tx).retry_job(job, delay, traceback_record))

    async def refund_attempt(self, job: pgqueuer.Job) -> None:
        """PgQueuer counts each return to the queue as an attempt, even a mere postponement."""
        query = f"UPDATE pgqueuer SET attempts = $3 - 1 WHERE {HELD}"
        await self.driver.execute(query, [job.id], self._holder, job.attempts)

    async def _with_held_locked(
        self, job_ids: list[JobId], change: Callable[[Tx, set[JobId]], Awaitable[None]]
    ) -> None:
        """Locks those of the jobs that this worker holds, and calls `change` with their ids if there are any."""

        async def transaction(tx: Tx) -> None:
            async with tx.transaction():
                if rows := await tx.fetch(f"SELECT id FROM pgqueuer WHERE {HELD} FOR UPDATE", job_ids, self._holder):
                    await change(tx, {row["id"] for row in rows})

        await self._driver.write(transaction)


class _RetryingDriver(pgqueuer.AsyncpgPoolDriver):
    """Waits for the database during an outage, since PgQueuer's loop would end at its first connection error."""

    def __init__(self, db: Database) -> None:
        super().__init__(None)  # type: ignore[arg-type]
        self._db, self.waits = db, True

    async def _retrying(self, work: Callable[[Tx], Awaitable[T]]) -> T:
        interrupted = False
        while True:
            try:
                async with self._db.connection(patience=0, reserved=True) as connection:
                    if interrupted:
                        await connection.execute(RENEW_ALL_HEARTBEATS)
                    return await work(connection)
            except INTERRUPTIONS:
                if interrupted and not self.waits:
                    raise
            interrupted = True
            await asyncio.sleep(0.2)

    async def write(self, work: Callable[[Tx], Awaitable[object]]) -> None:
        # Raised only at a shutdown, when PgQueuer would record a job that it could not hand back as failed.
        with contextlib.suppress(*INTERRUPTIONS):
            await self._retrying(work)

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        return [dict(row) for row in await self._retrying(lambda connection: connection.fetch(query, *args))]

    async def execute(self, query: str, *args: object) -> str:
        await self.write(lambda connection: connection.fetch(query, *args))
        return ""

    async def notify(self, channel: str, payload: str) -> None:
        await self.fetch("SELECT pg_notify($1, $2)", channel, payload)

    async def add_listener(self, channel: str, callback: NotifyCallback) -> None:
        await self._db.listen(channel, callback)
