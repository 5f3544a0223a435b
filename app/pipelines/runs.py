"""Runs and their steps, as stored. Each change enqueues the steps that it makes due."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from app.pipelines.graph import Graph, Trigger, next_moves
from app.pipelines.templates import Template
from app.store.database import Tx, notify
from app.store.queue.jobs import Job, enqueue


class RunStep(Job):
    workspace_id: int
    run_id: int
    node: str


class RunEnded(Job):
    """The hidden terminal, which follows every sink."""

    workspace_id: int
    subject: int


class StepRecord(BaseModel):
    node: str
    status: Literal["running", "waiting", "done", "skipped", "failed", "cancelled"]
    output: Any
    error: str | None
    detail: str = ""  # what a program said of the error
    started_at: datetime
    ended_at: datetime | None


class Run(BaseModel):
    id: int
    workspace_id: int
    template: str
    version: int
    graph: Graph
    event: str
    payload: dict[str, Any]
    subject: int
    attempt: int
    status: Literal["running", "done", "failed", "cancelled"]
    created_at: datetime
    ended_at: datetime | None
    steps: dict[str, StepRecord]

    @property
    def trigger(self) -> str:
        """The one that fired."""
        return next(each.id for each in self.graph.triggers if self.steps[each.id].status == "done")

    @property
    def error(self) -> str | None:
        return next((step.error for step in self.steps.values() if step.error), None)

    def key(self, node_id: str) -> str:
        """Names a step. A retry gives it a new name, so that it does not find the work that failed."""
        return f"{self.id}/{node_id}/{self.attempt}"

    def state(self, node_id: str) -> dict[str, Any]:
        """The trigger's payload and the outputs upstream of a node. Outputs that share a key arrive as a list."""
        outputs: dict[str, list[Any]] = {}
        upstream = self.graph.upstream(node_id)
        for node in self.graph.nodes:
            step, key = self.steps.get(node.id), getattr(node, "output_key", None)
            if key and node.id in upstream and step and step.status == "done":
                outputs.setdefault(key, []).append(step.output)
        return self.payload | {key: found[0] if len(found) == 1 else found for key, found in outputs.items()}


RUNS = """SELECT *, (SELECT coalesce(jsonb_object_agg(node, s), '{}') FROM pipeline_steps s WHERE run_id = id) AS steps
          FROM pipeline_runs"""


async def get(tx: Tx, run_id: int) -> Run | None:
    row = await tx.fetchrow(f"{RUNS} WHERE id = $1", run_id)
    return Run(**row) if row else None


async def on(tx: Tx, *subjects: int) -> list[Run]:
    return [Run(**row) for row in await tx.fetch(f"{RUNS} WHERE subject = ANY($1) ORDER BY subject, id", subjects)]


def topic(run_id: int) -> str:
    return f"pipeline:{run_id}"


async def start(tx: Tx, template: Template, trigger: Trigger, payload: dict[str, Any], subject: int) -> int:
    query = """INSERT INTO pipeline_runs (template, version, graph, event, payload, subject)
               VALUES ($1, $2, $3, $4, $5, $6) RETURNING id"""
    run_id = await tx.fetchval(query, template.name, template.version, template.graph, trigger.event, payload, subject)
    await tx.execute(
        "INSERT INTO pipeline_steps (run_id, node, status, ended_at) VALUES ($1, $2, 'done', now())", run_id, trigger.id
    )
    await _advance(tx, run_id)
    return int(run_id)


async def end_step(
    tx: Tx, step: RunStep, attempt: int | None, output: Any = None, error: str | None = None, detail: str = ""
) -> None:
    """What was begun before a retry does not end the step that the retry began."""
    present = await tx.fetchval("SELECT attempt FROM pipeline_runs WHERE id = $1 FOR NO KEY UPDATE", step.run_id)
    if attempt not in (None, present):
        return
    query = """UPDATE pipeline_steps SET status = $3, output = $4, error = $5, detail = $6, ended_at = now()
               WHERE run_id = $1 AND node = $2 AND ended_at IS NULL RETURNING true"""
    status = "done" if error is None else "failed"
    if await tx.fetchval(query, step.run_id, step.node, status, output, error, detail):
        await _advance(tx, step.run_id)


async def suspend(tx: Tx, step: RunStep) -> bool:
    """False if the step was woken meanwhile, and has to look again."""
    query = """UPDATE pipeline_steps SET status = CASE WHEN woken THEN 'running' ELSE 'waiting' END, woken = false
               WHERE run_id = $1 AND node = $2 AND ended_at IS NULL RETURNING status"""
    return bool(await tx.fetchval(query, step.run_id, step.node) != "running")


async def wake(tx: Tx, subject: int) -> None:
    rows = await tx.fetch(
        """UPDATE pipeline_steps SET woken = status = 'running', status = 'running'
           WHERE run_id IN (SELECT id FROM pipeline_runs WHERE subject = $1) AND ended_at IS NULL
           RETURNING workspace_id, run_id, node, woken""",
        subject,
    )
    for row in rows:
        if not row["woken"]:
            await enqueue(tx, RunStep(**row))


async def cancel(tx: Tx, run_id: int, cause: str | None = None) -> None:
    await _end(tx, run_id, "cancelled")
    query = """UPDATE pipeline_steps SET status = 'cancelled', error = $2, ended_at = now()
               WHERE run_id = $1 AND ended_at IS NULL"""
    await tx.execute(query, run_id, cause)


async def retry(tx: Tx, run_id: int, subject: int) -> None:
    """Goes on from the steps that failed or were cancelled, and keeps what the others gave."""
    query = """UPDATE pipeline_runs SET status = 'running', ended_at = NULL, subject = $2, attempt = attempt + 1
               WHERE id = $1"""
    await tx.execute(query, run_id, subject)
    await tx.execute("DELETE FROM pipeline_steps WHERE run_id = $1 AND status IN ('failed', 'cancelled')", run_id)
    await _advance(tx, run_id)


async def _advance(tx: Tx, run_id: int) -> None:
    run = await get(tx, run_id)
    assert run
    moves = next_moves(run.graph, {node: (step.status, step.output) for node, step in run.steps.items()})
    query = """INSERT INTO pipeline_steps (run_id, node, status, ended_at)
               SELECT $1, key, value, CASE WHEN value = 'skipped' THEN now() END FROM jsonb_each_text($2)"""
    await tx.execute(query, run_id, moves)
    for node, status in moves.items():
        if status == "running":
            await enqueue(tx, RunStep(workspace_id=run.workspace_id, run_id=run_id, node=node))
    statuses = {*moves.values(), *(step.status for step in run.steps.values())}
    if statuses & {"running", "waiting"}:
        await _tell(tx, run.workspace_id, run_id)
    else:
        await _end(tx, run_id, "failed" if "failed" in statuses else "done")


async def _end(tx: Tx, run_id: int, status: str) -> None:
    query = """UPDATE pipeline_runs SET status = $2, ended_at = now() WHERE id = $1 AND ended_at IS NULL
               RETURNING workspace_id, subject"""
    row = await tx.fetchrow(query, run_id, status)
    if row:
        await enqueue(tx, RunEnded(**row))
        await _tell(tx, row["workspace_id"], run_id)


async def _tell(tx: Tx, workspace_id: int, run_id: int) -> None:
    await notify(tx, topic(run_id))
    await notify(tx, f"pipelines:{workspace_id}")
