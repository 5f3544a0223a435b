"""What people made of a finding's comment. It counts in Insights, and changes no verdict."""

from app.store.database import Tx


async def record(tx: Tx, space_id: int, number: int, reactions: dict[str, int], *, resolved: bool) -> None:
    """Quorum itself resolves the threads of closed findings, so only that of an open one says anything."""
    query = """UPDATE review_nodes SET reactions = $3, resolved = $4 AND status = 'open'
               WHERE space_id = $1 AND number = $2"""
    await tx.execute(query, space_id, number, reactions, resolved)
