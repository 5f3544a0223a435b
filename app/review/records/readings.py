"""The hunks of a space's change, each with its receipts: the reviewers who have read it, in whichever commit."""

from collections.abc import Sequence

from pydantic import BaseModel

from app.source.diff.hunks import Hunk, taken_back
from app.store.database import Tx

LOST = "lost:"  # before the key of a hunk that was taken back
MOST_MERGED = 200


class StoredHunk(BaseModel):
    key: str
    edit: str
    path: str
    rules: str  # a digest of the rules that it was read under
    read_by: list[str]
    text: str = ""  # loaded only where it is needed

    @property
    def lost(self) -> bool:
        return self.key.startswith(LOST)


async def of(tx: Tx, space_id: int, *, with_text: bool = False) -> list[StoredHunk]:
    query = f"SELECT key, edit, path, rules, read_by{', text' if with_text else ''} FROM hunks WHERE space_id = $1"
    return [StoredHunk(**row) for row in await tx.fetch(query, space_id)]


async def readers_of(tx: Tx, space_id: int, keys: Sequence[str]) -> set[str]:
    """Those who have read any of these hunks."""
    query = "SELECT DISTINCT unnest(read_by) FROM hunks WHERE space_id = $1 AND key = ANY($2)"
    return {row[0] for row in await tx.fetch(query, space_id, keys)}


async def lost(tx: Tx, space_id: int) -> list[Hunk]:
    query = "SELECT path, key, text FROM hunks WHERE space_id = $1 AND starts_with(key, $2) ORDER BY path, key"
    return [taken_back(*row) for row in await tx.fetch(query, space_id, LOST)]


async def replace(tx: Tx, space_id: int, before: Sequence[StoredHunk], after: Sequence[StoredHunk]) -> None:
    was = {hunk.key: hunk for hunk in before}
    kept = {hunk.key for hunk in after if was.get(hunk.key) == hunk}
    await tx.execute("DELETE FROM hunks WHERE space_id = $1 AND key <> ALL($2)", space_id, list(kept))
    await tx.executemany(
        "INSERT INTO hunks (space_id, key, edit, path, rules, read_by, text) VALUES ($1, $2, $3, $4, $5, $6, $7)",
        [(space_id, *hunk.model_dump().values()) for hunk in after if hunk.key not in kept],
    )


async def record(tx: Tx, space_id: int, keys: Sequence[str], reader: str) -> None:
    query = "UPDATE hunks SET read_by = array_remove(read_by, $3) || $3::text WHERE space_id = $1 AND key = ANY($2)"
    await tx.execute(query, space_id, keys, reader)


async def erase(tx: Tx, space_id: int, keys: Sequence[str], reader: str) -> None:
    query = "UPDATE hunks SET read_by = array_remove(read_by, $3) WHERE space_id = $1 AND key = ANY($2)"
    await tx.execute(query, space_id, keys, reader)


async def merged_before(tx: Tx, repository_id: int, edits: Sequence[str]) -> list[StoredHunk]:
    """The hunks of the merged pull requests that are mostly contained in a change with these edits.

    One that was merged with a serious finding unmended, or with any report unruled, lends nothing. Nor does a file
    that ever had a serious finding, since what mended it may not have come along.
    """
    rows = await tx.fetch(
        f"""WITH contained AS (
                SELECT space_id FROM hunks JOIN review_space_associations USING (space_id)
                WHERE edit = ANY($2) AND repository_id = $1 AND state = 'merged' AND number > 0
                  AND NOT starts_with(key, $3)
                GROUP BY space_id
                HAVING 2 * count(*) > (SELECT count(*) FROM hunks own
                                       WHERE own.space_id = hunks.space_id AND NOT starts_with(own.key, $3))
                ORDER BY space_id DESC LIMIT {MOST_MERGED}),
            doubts AS (
                SELECT space_id, status, place ->> 'path' AS path FROM review_nodes JOIN contained USING (space_id)
                WHERE status = 'proposed' OR priority IN ('p0', 'p1') AND status <> 'duplicate'
                      AND (status <> 'dismissed' OR posted_in IS NOT NULL OR ruling ->> 'authority' = 'person'))
            SELECT key, edit, path, rules, read_by, text FROM hunks JOIN contained USING (space_id)
            WHERE NOT starts_with(key, $3) AND NOT EXISTS (
                SELECT FROM doubts WHERE doubts.space_id = hunks.space_id
                  AND (doubts.path = hunks.path OR status IN ('proposed', 'open', 'deferred')))""",
        repository_id,
        edits,
        LOST,
    )
    return [StoredHunk(**row) for row in rows]
