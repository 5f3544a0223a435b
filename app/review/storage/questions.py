"""Questions about a pull request or a finding, as stored."""

from pydantic import BaseModel

from app.engine import run_logs
from app.review.storage.rules import Rules
from app.review.workspace.agents import LEAD
from app.store.database import Tx


class Asked(BaseModel):
    by: str
    text: str
    trusted: bool = True  # only someone with write access can argue a finding away
    finding: int | None = None
    on_github: bool = False
    thread: int | None = None
    implied: bool = False  # it may ask nothing, so the agent can keep silent
    wants_proof: bool = False  # of the finding


class Prompt(BaseModel):
    rules: Rules
    shared: str
    assignment: str


class Question(BaseModel):
    id: int
    space_id: int
    run_id: int
    asked: Asked
    prepared: Prompt | None
    answered: bool


async def add(tx: Tx, space_id: int, asked: Asked) -> int:
    query = "INSERT INTO questions (space_id, asked) VALUES ($1, $2) RETURNING id"
    question_id: int = await tx.fetchval(query, space_id, asked)
    run_id = await run_logs.create(tx, agent=LEAD, charged_to=question_id)
    await tx.execute("UPDATE questions SET run_id = $2 WHERE id = $1", question_id, run_id)
    return question_id


async def find(tx: Tx, question_id: int) -> Question | None:
    row = await tx.fetchrow("SELECT * FROM questions WHERE id = $1", question_id)
    return Question(**row) if row else None


async def keep_prompt(tx: Tx, question_id: int, prompt: Prompt) -> Prompt:
    """Returns the first one that was stored, since a resumed run must send the same bytes."""
    query = "UPDATE questions SET prepared = coalesce(prepared, $2) WHERE id = $1 RETURNING prepared"
    return Prompt(**await tx.fetchval(query, question_id, prompt))


async def mark_answered(tx: Tx, question_id: int) -> bool:
    """False if it had been answered already."""
    query = "UPDATE questions SET answered = true WHERE id = $1 AND NOT answered RETURNING true"
    return bool(await tx.fetchval(query, question_id))
