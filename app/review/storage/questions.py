"""Questions about a pull request or a finding, as stored."""

from typing import Literal

from pydantic import BaseModel

from app.engine import run_logs
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.text.wording import to_space
from app.review.workspace.agents import LEAD
from app.store.database import Tx
from app.store.queue.jobs import Job, enqueue
from app.store.rows import fetch_all, fetch_one

Decides = Literal["needs_answer", "states_rule"]


class Asked(BaseModel):
    by: str
    text: str
    trusted: bool = True  # only someone with write access can argue a finding away
    finding: int | None = None
    on_github: bool = False
    thread: int | None = None
    implied: bool = False  # it may ask nothing, so the agent can keep silent
    wants_proof: bool = False  # of the finding
    dispute: bool = False  # an argument against the finding, from a token or a bot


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


class Answer(Job):
    priority = 3

    workspace_id: int
    question_id: int


class Triage(Answer):
    decides: Decides


async def add(tx: Tx, space: Space, asked: Asked, decides: Decides | None = None) -> None:
    """Stores a question and queues it for the lead or, with `decides`, for triage."""
    query = "INSERT INTO questions (space_id, asked) VALUES ($1, $2) RETURNING id"
    question_id: int = await tx.fetchval(query, space.id, asked)
    run_id = await run_logs.create(tx, agent="triage" if decides else LEAD, charged_to=question_id)
    await tx.execute("UPDATE questions SET run_id = $2 WHERE id = $1", question_id, run_id)
    ids = {"workspace_id": space.workspace_id, "question_id": question_id}
    await enqueue(tx, Triage(**ids, decides=decides) if decides else Answer(**ids))


async def unanswered(tx: Tx, question_id: int) -> Question | None:
    return await fetch_one(tx, Question, "SELECT * FROM questions WHERE id = $1 AND NOT answered", question_id)


async def disputes(tx: Tx, space_id: int, finding: int | None, *, only_heard: bool = False) -> list[Question]:
    """The oldest first. With `only_heard`, those that the lead has answered or may yet answer."""
    query = """SELECT questions.* FROM questions JOIN agent_run_logs log ON log.id = run_id
               WHERE space_id = $1 AND (asked ->> 'finding')::int = $2 AND (asked ->> 'dispute')::bool
                 AND (NOT $3 OR NOT answered OR agent = $4 AND output IS NOT NULL) ORDER BY questions.id"""
    return await fetch_all(tx, Question, query, space_id, finding, only_heard, LEAD)


async def keep_prompt(tx: Tx, question_id: int, prompt: Prompt) -> Prompt:
    """Returns the first one that was stored, since a resumed run must send the same bytes."""
    query = "UPDATE questions SET prepared = coalesce(prepared, $2) WHERE id = $1 RETURNING prepared"
    return Prompt(**await tx.fetchval(query, question_id, prompt))


async def close(tx: Tx, question_id: int, error: Exception | None) -> Question | None:
    """Marks a question as answered, and fails its run if its job gave up. None if it had been answered already."""
    query = "UPDATE questions SET answered = true WHERE id = $1 AND NOT answered RETURNING *"
    question = await fetch_one(tx, Question, query, question_id)
    if question and error:
        await run_logs.fail(tx, question.run_id, to_space("gave_up", error=error))
    return question
