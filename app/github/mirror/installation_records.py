"""Installations, as stored."""

from datetime import datetime

from app.store import outbox
from app.store.database import Tx

TOKENS_STALE = "quorum_tokens"  # a channel that tells every replica to drop an installation's tokens


async def save(tx: Tx, permissions: dict[str, str], installed_at: datetime | None) -> dict[str, str] | None:
    """Stores the installation, and returns its previous permissions."""
    before: dict[str, str] | None = await tx.fetchval("SELECT permissions FROM installations")
    if before != permissions:
        await tx.execute(
            """INSERT INTO installations (permissions, installed_at) VALUES ($1, $2)
               ON CONFLICT (workspace_id) DO UPDATE SET permissions = $1""",
            permissions,
            installed_at,
        )
    return before


async def drop_tokens(tx: Tx) -> None:
    await tx.execute("SELECT pg_notify($1, current_workspace()::text)", TOKENS_STALE)


async def workspaces_with(tx: Tx, repository_id: int) -> set[int]:
    """Returns the workspaces that have this repository on record. It needs a system transaction."""
    rows = await tx.fetch("SELECT workspace_id FROM repositories WHERE id = $1 AND removed_at IS NULL", repository_id)
    return {row["workspace_id"] for row in rows}


async def open_rounds(tx: Tx, repository_id: int | None) -> list[tuple[int, int]]:
    """Returns the space and id of each open round in one repository, or with None in all."""
    rows = await tx.fetch(
        """SELECT space_id, id FROM rounds JOIN review_space_associations USING (space_id)
           WHERE ended_at IS NULL AND repository_id = coalesce($1, repository_id) ORDER BY space_id""",
        repository_id,
    )
    return [(row["space_id"], row["id"]) for row in rows]


async def retry_failed_writes(tx: Tx, repository_id: int | None = None) -> None:
    """Sends failed writes again, with a new token, since a token keeps the rights that it was made with."""
    await drop_tokens(tx)
    query = "SELECT id FROM outbox WHERE status = 'failed' AND repository_id = coalesce($1, repository_id) ORDER BY id"
    for row in await tx.fetch(query, repository_id):
        await outbox.retry(tx, row["id"])
