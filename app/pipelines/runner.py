"""Carries out steps. A step may be run again at any time, and is, after each wake-up, until it gives an output."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from app.pipelines import runs
from app.pipelines.runs import Run, RunStep
from app.store.database import Database
from app.store.errors import Refused

N = TypeVar("N", covariant=True)


class Suspended(Exception):
    """The step waits until its run's subject is woken."""


@dataclass(frozen=True)
class Step(Generic[N]):
    run: Run
    node: N
    key: str  # names this step of this run
    state: dict[str, Any]


@dataclass(frozen=True)
class Runner:
    db: Database
    handlers: Mapping[str, Callable[[Step[Any]], Awaitable[Any]]]

    async def run_step(self, job: RunStep) -> None:
        while step := await self._due(job):
            try:
                output = await self.handlers[step.node.type](step)
            except Suspended:
                async with self.db.workspace(job.workspace_id) as tx:
                    if await runs.suspend(tx, job):
                        return
            except Refused as error:
                await self.give_up(job, error, step.run.attempt)
                return
            else:
                async with self.db.workspace(job.workspace_id) as tx:
                    await runs.end_step(tx, job, step.run.attempt, output)
                return

    async def give_up(self, job: RunStep, error: Exception, attempt: int | None = None) -> None:
        cause, detail = str(error) or type(error).__name__, getattr(error, "detail", "").rstrip()
        async with self.db.workspace(job.workspace_id) as tx:
            await runs.end_step(tx, job, attempt, error=cause, detail=detail)

    async def _due(self, job: RunStep) -> Step[Any] | None:
        async with self.db.workspace(job.workspace_id) as tx:
            run = await runs.get(tx, job.run_id)
        if run is None or job.node not in run.steps or run.steps[job.node].ended_at:
            return None
        return Step(run, run.graph.node(job.node), run.key(job.node), run.state(job.node))
