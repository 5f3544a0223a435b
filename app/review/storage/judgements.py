"""What a back-test's judge was asked and has answered, as stored."""

from typing import Any

from pydantic import BaseModel

from app.engine import run_logs
from app.store.database import Tx


class Asked(BaseModel):
    id: int
    run_id: int
    answer: dict[str, Any] | None


async def ask(tx: Tx, space_id: int, question: str) -> Asked:
    """With the run that was last asked this, or a new one if that has ended with no answer."""
    row = await tx.fetchrow(
        """INSERT INTO judgements (space_id, question) VALUES ($1, $2)
           ON CONFLICT (space_id, question) DO UPDATE SET question = $2 RETURNING id, run_id, answer""",
        space_id,
        question,
    )
    assert row
    run_id = row["run_id"]
    if row["answer"] is None and (run_id is None or (await run_logs.get(tx, run_id)).ended_at):
        run_id = await run_logs.create(tx, agent="judge", charged_to=row["id"])
        await tx.execute("UPDATE judgements SET run_id = $2 WHERE id = $1", row["id"], run_id)
    return Asked(id=row["id"], run_id=run_id, answer=row["answer"])


async def answer(tx: Tx, asked_id: int, given: dict[str, Any]) -> None:
    await tx.execute("UPDATE judgements SET answer = $2 WHERE id = $1", asked_id, given)
