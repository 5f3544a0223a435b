"""Merge groups, as stored."""

from pydantic import BaseModel

from app.review.storage.rounds import Round
from app.review.storage.spaces import Space
from app.store import outbox
from app.store.database import Tx


class Group(BaseModel):
    repository_id: int
    head_sha: str
    base_ref: str
    pulls: dict[int, str]  # by number, the head that was queued; empty if they could not be listed


class ShowGroup(BaseModel):
    """Makes a group's check say what is true when it is delivered."""

    head_sha: str
    anew: bool = False  # Re-run was pressed


async def get(tx: Tx, repository_id: int, head_sha: str) -> Group | None:
    query = "SELECT * FROM merge_groups WHERE repository_id = $1 AND head_sha = $2"
    row = await tx.fetchrow(query, repository_id, head_sha)
    return Group(**row) if row else None


async def save(tx: Tx, group: Group) -> None:
    """Stores a group. Its pull requests never change, so once they are known they are not replaced."""
    await tx.execute("DELETE FROM merge_groups WHERE created_at < now() - interval '7 days'")
    await tx.execute(
        """INSERT INTO merge_groups (repository_id, head_sha, base_ref, pulls) VALUES ($1, $2, $3, $4)
           ON CONFLICT (workspace_id, repository_id, head_sha) DO UPDATE SET pulls = $4
           WHERE merge_groups.pulls = '{}'""",
        *group.model_dump().values(),
    )


async def show(tx: Tx, repository_id: int, head_sha: str, *, anew: bool = False) -> None:
    await outbox.put(tx, repository_id, f"check:{head_sha}", ShowGroup(head_sha=head_sha, anew=anew))


async def follow(tx: Tx, space: Space, round: Round) -> None:
    """Updates the check of each group that holds this round's commit."""
    query = "SELECT head_sha FROM merge_groups WHERE repository_id = $1 AND pulls ->> $2 = $3"
    for row in await tx.fetch(query, space.repository_id, str(space.number), round.head_sha):
        await show(tx, space.repository_id, row["head_sha"])
