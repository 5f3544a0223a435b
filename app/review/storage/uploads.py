"""The change that a client last sent to a space, as stored."""

from pydantic import BaseModel

from app.store.database import Tx
from app.store.errors import Refused


class Upload(BaseModel):
    head_sha: str
    parent: str
    diff: bytes
    only_diff: bool  # the commits between the base and the parent are no part of the change


async def put(tx: Tx, space_id: int, upload: Upload) -> None:
    query = """INSERT INTO uploads (space_id, head_sha, parent, diff, only_diff) VALUES ($1, $2, $3, $4, $5)
               ON CONFLICT (space_id) DO UPDATE
               SET head_sha = $2, parent = $3, diff = $4, only_diff = $5, created_at = now()"""
    await tx.execute(query, space_id, upload.head_sha, upload.parent, upload.diff, upload.only_diff)


async def get(tx: Tx, space_id: int) -> Upload:
    if (row := await tx.fetchrow("SELECT * FROM uploads WHERE space_id = $1", space_id)) is None:
        raise Refused("The change that was sent is no longer kept. Send it again.")
    return Upload(**row)
