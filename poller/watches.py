"""What the poller remembers, as stored."""

from datetime import datetime, timedelta

from pydantic import BaseModel

from app.github.host import Where
from app.review.storage.spaces import SPACES, Space
from app.store.database import Tx
from poller.changes import Seen

# A few repositories are each polled in every sweep. Many take turns, within 30% of the smallest quota (5,000 an hour).
CALLS_AN_HOUR = 1500
MOST_SAVED = 250
JUST_INSTALLED = timedelta(days=1)


class Watch(BaseModel):
    where: Where
    since: datetime  # a pull request or comment from then on is new, even to the first poll
    pulse: str  # its last push and number of open issues, which change when there is something to poll
    open_pulls: int
    polled_at: datetime
    stirred_at: datetime  # when a poll last found a difference


async def allowance(tx: Tx) -> float:
    """Returns the calls that quiet repositories may use, after adding what has accrued since the last sweep."""
    saved = await tx.fetchval(
        """INSERT INTO sweeps (allowance, swept_at) VALUES ($1, now()) ON CONFLICT (workspace_id) DO UPDATE
           SET allowance = least($1, sweeps.allowance + $2::float * extract(epoch FROM now() - sweeps.swept_at) / 3600),
               swept_at = now()
           RETURNING allowance""",
        MOST_SAVED,
        CALLS_AN_HOUR,
    )
    return float(saved)


async def spend(tx: Tx, calls: float) -> None:
    await tx.execute("UPDATE sweeps SET allowance = allowance - $1", calls)


async def follow_repositories(tx: Tx) -> None:
    """Watches new repositories, and drops the watches of removed ones.

    A new watch counts from the previous listing, or else from the installation. If a webhook has recently brought one
    of the repository's pull requests before that, it counts from then.
    """
    await tx.execute(
        """WITH gone AS (DELETE FROM watches USING repositories WHERE id = repository_id AND removed_at IS NOT NULL),
           heard AS (SELECT repository_id, date_trunc('second', min(s.created_at)) AS first_heard
                     FROM review_spaces s JOIN review_space_associations ON space_id = s.id
                     WHERE s.created_at > now() - $1::interval GROUP BY repository_id)
           INSERT INTO watches (repository_id, since)
           SELECT id, least(first_heard, coalesce(
               (SELECT date_trunc('second', listed_at) FROM sweeps),
               (SELECT installed_at FROM installations WHERE installed_at > now() - $1::interval),
               now()))
           FROM repositories LEFT JOIN heard ON repository_id = id
           WHERE removed_at IS NULL AND NOT archived ON CONFLICT DO NOTHING""",
        JUST_INSTALLED,
    )
    await tx.execute("UPDATE sweeps SET listed_at = swept_at")


async def every(tx: Tx) -> list[Watch]:
    rows = await tx.fetch(
        """SELECT w.workspace_id, id, owner, name, since, pulse, open_pulls, polled_at, stirred_at
           FROM watches w JOIN repositories ON id = repository_id WHERE removed_at IS NULL AND NOT archived"""
    )
    return [Watch(where=Where(row["workspace_id"], row["id"], row["owner"], row["name"]), **row) for row in rows]


async def seen(tx: Tx, watch: Watch) -> Seen | None:
    stored = await tx.fetchval("SELECT seen FROM watches WHERE repository_id = $1", watch.where.repository_id)
    return Seen(**stored) if stored else None


async def replace(tx: Tx, before: Watch, after: Watch, seen: Seen | None = None) -> bool:
    """Stores `after`, or returns False if another worker has polled the repository since `before` was read."""
    return bool(
        await tx.fetchval(
            """UPDATE watches
               SET pulse = $3, open_pulls = $4, polled_at = $5, stirred_at = $6, seen = coalesce($7, seen)
               WHERE repository_id = $1 AND polled_at = $2 RETURNING true""",
            before.where.repository_id,
            before.polled_at,
            after.pulse,
            after.open_pulls,
            after.polled_at,
            after.stirred_at,
            seen,
        )
    )


async def spaces_of(tx: Tx, watch: Watch, numbers: list[int]) -> dict[int, Space]:
    query = f"{SPACES} WHERE a.workspace_id = current_workspace() AND a.repository_id = $1 AND a.number = ANY($2)"
    return {row["number"]: Space(**row) for row in await tx.fetch(query, watch.where.repository_id, numbers)}
