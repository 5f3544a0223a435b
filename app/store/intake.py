"""Stores the jobs of webhook deliveries. Those that arrive during one statement share the next, and its commit."""

import asyncio
from typing import Any

from app.store import tracing
from app.store.database import Database
from app.store.queue import Job

STORE_SECONDS = 8  # GitHub waits for 10

# One round trip, since on a busy replica each waits for a whole pass of the event loop.
# Receipts are taken in the order of their keys, so that two replicas cannot deadlock.
STORE = """
WITH given AS (
    SELECT * FROM unnest($1::text[], $2::text[], $3::int[], $4::bytea[], $5::jsonb[])
    WITH ORDINALITY AS given (key, entrypoint, priority, payload, headers, arrival)
), unseen AS (
    INSERT INTO receipts (kind, key) SELECT 'delivery', key FROM given ORDER BY key ON CONFLICT DO NOTHING RETURNING key
), queued AS (
    INSERT INTO pgqueuer (entrypoint, priority, payload, headers, status)
    SELECT entrypoint, priority, payload, headers, 'queued' FROM given JOIN unseen USING (key) ORDER BY arrival
)
SELECT key FROM unseen
"""

Batch = dict[str, tuple[Any, ...]]


class Intake:
    def __init__(self, db: Database) -> None:
        self._db, self._turn = db, asyncio.Lock()
        self._filling: tuple[Batch, asyncio.Task[set[str]]] | None = None

    async def accept(self, delivery: str, job: Job) -> bool:
        """Returns once it is committed: True for a delivery's first arrival, whichever replica that was at."""
        if self._filling is None:
            batch: Batch = {}
            self._filling = batch, asyncio.create_task(self._store(batch))
        batch, storing = self._filling
        row = delivery, type(job).__name__, job.priority, job.model_dump_json().encode(), tracing.cause()
        first = batch.setdefault(delivery, row) is row
        async with asyncio.timeout(STORE_SECONDS):
            return delivery in await asyncio.shield(storing) and first

    async def _store(self, batch: Batch) -> set[str]:
        async with self._turn:
            self._filling = None
            async with asyncio.timeout(STORE_SECONDS), self._db.connection(patience=0, reserved=True) as connection:
                return {row["key"] for row in await connection.fetch(STORE, *zip(*batch.values(), strict=True))}
