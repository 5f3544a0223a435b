"""The comment that each Comment step keeps on a pull request."""

from app.review.storage import posts
from app.review.storage.spaces import Space
from app.store.database import Tx


class ShowComment(posts.Post):
    mark: str  # the same in every run of the step
    run_id: int
    body: str


async def show(tx: Tx, space: Space, comment: ShowComment) -> None:
    query = """INSERT INTO step_comments AS old (space_id, mark, run_id) VALUES ($1, $2, $3)
               ON CONFLICT (space_id, mark) DO UPDATE SET run_id = greatest(old.run_id, $3)"""
    await tx.execute(query, space.id, comment.mark, comment.run_id)
    await posts.put(tx, space, comment)


async def is_outdated(tx: Tx, comment: ShowComment) -> bool:
    query = "SELECT run_id > $3 FROM step_comments WHERE space_id = $1 AND mark = $2"
    return bool(await tx.fetchval(query, comment.space_id, comment.mark, comment.run_id))
