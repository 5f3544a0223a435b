"""What a running task works with, and how it ends."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Never

from app.pipelines.graph import Node
from app.pipelines.runs import Run
from app.review.reconcile import reconcile
from app.review.services import ReviewServices
from app.review.storage import spaces, tasks
from app.review.storage.findings import Finding
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.storage.tasks import Context, Task, TaskState
from app.source.diff.hunks import Hunk
from app.store.database import Tx
from app.store.queue.jobs import Obsolete

UNWATCHED_SECONDS = 0.5  # most work ends sooner, and then costs no queries


@dataclass(frozen=True)
class Work:
    reviews: ReviewServices
    space: Space
    round: Round
    task: Task

    def tx(self) -> AbstractAsyncContextManager[Tx]:
        return self.reviews.db.workspace(self.space.workspace_id)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[Tx]:
        """Locks the space. Raises Obsolete if the task has been stopped, or another worker has ended it."""
        async with self.tx() as tx:
            await spaces.locked(tx, self.space.id)
            await self._check_running(tx)
            yield tx

    async def end(
        self, tx: Tx, state: TaskState = "done", output: dict[str, Any] | None = None, error: str = "", detail: str = ""
    ) -> None:
        await tasks.end(tx, self.task.id, state, output, error, detail)
        await reconcile(tx, await spaces.get(tx, self.space.id))

    async def until_stopped(self) -> Never:
        """Raises Obsolete once the task has been stopped."""
        await asyncio.sleep(UNWATCHED_SECONDS)
        with self.reviews.db.watch(spaces.topic(self.space.id)) as changed:
            while True:
                async with self.tx() as tx:
                    await self._check_running(tx)
                await anext(changed)

    async def _check_running(self, tx: Tx) -> None:
        if (task := await tasks.find(tx, self.task.id)) is None or task.state != "running":
            raise Obsolete


@dataclass(frozen=True)
class PreparedWork(Work):
    """Of any task but `prepare`."""

    rules: Rules
    prepared: PreparedChange
    run: Run | None  # the pipeline run that has the task's step, if it has one
    context: Context | None  # if another task, or an earlier try, has stored it
    findings: list[Finding]  # as the task began
    siblings: list[Task]  # all of the round's tasks
    taken_back: list[Hunk]  # the hunks that an earlier head had

    @property
    def node(self) -> Node | None:
        return self.run.node_at(self.task.step) if self.run else None

    @property
    def values(self) -> dict[str, Any]:
        """For the step's placeholders."""
        assert self.run and self.node
        return self.run.state(self.node.id) | {"repo_local_path": str(self.reviews.cache.path(self.space.cache_key))}
