"""Webhook deliveries that failed, as stored."""

from datetime import datetime, timedelta

from app.store.database import Tx


async def read_to(tx: Tx, app_id: int) -> datetime | None:
    found: datetime | None = await tx.fetchval("SELECT read_to FROM delivery_scans WHERE app_id = $1", app_id)
    return found


async def record(tx: Tx, app_id: int, read_to: datetime, failed: dict[str, int], *, wanted: bool) -> None:
    await tx.execute(
        """WITH scan AS (INSERT INTO delivery_scans VALUES ($1, $2) ON CONFLICT (app_id) DO UPDATE SET read_to = $2)
           INSERT INTO missed_deliveries (guid, attempt_id, due_at)
           SELECT *, CASE WHEN $5 THEN now() END FROM unnest($3::text[], $4::bigint[]) ON CONFLICT DO NOTHING""",
        app_id,
        read_to,
        list(failed),
        list(failed.values()),
        wanted,
    )


async def take_due(tx: Tx, most: int, kept: timedelta) -> list[int]:
    """Returns the oldest that are still missing. Each is due again in a minute, which doubles each time."""
    await tx.execute(
        """UPDATE missed_deliveries SET due_at = NULL WHERE due_at IS NOT NULL
           AND (created_at < now() - $1::interval
                OR EXISTS (SELECT FROM receipts WHERE kind = 'delivery' AND key = guid))""",
        kept,
    )
    await tx.execute(
        """DELETE FROM missed_deliveries
           WHERE due_at IS NULL AND created_at < (SELECT max(read_to) FROM delivery_scans) - interval '1 day'"""
    )
    rows = await tx.fetch(
        """UPDATE missed_deliveries SET asked = asked + 1, due_at = now() + 2 ^ asked * interval '1 minute'
           WHERE guid IN (SELECT guid FROM missed_deliveries WHERE due_at <= now() ORDER BY asked, attempt_id LIMIT $1)
           RETURNING attempt_id""",
        most,
    )
    return sorted(row["attempt_id"] for row in rows)
