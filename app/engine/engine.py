"""Runs agents: asks the model, runs the tools that it calls, and stores each step so that a run can be resumed."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from app.engine import run_logs, tools
from app.engine.calls import BACKOFF, LAST_CHECKED, Providers
from app.engine.entries import Ending, Entry, Mistake, StopReason
from app.engine.models import ModelAccess, ModelError
from app.engine.run_logs import AgentRunLog
from app.engine.task import NEAR, AgentTask, Clock, Prompt
from app.engine.tools import DELEGATE, SUBMIT, Call, Delegation, Submission, Tool, ToolError
from app.engine.wording import fence, storable, to_maintainer, to_model
from app.store import tracing
from app.store.database import DISCONNECTED, INTERRUPTIONS, Database
from app.store.queue.jobs import Obsolete, Superseded
from app.store.watching import Watch, first_of

logger = logging.getLogger(__name__)

FIRST_TOKEN_SECONDS = 10
# How many faulty replies in a row end a run.
MAX_MISTAKES: dict[Mistake, int] = {"malformed": 4, "chatted": 3, "cut_off": 3}
MAX_HELPERS = 3  # for each run
MAX_DEPTH = 2


class Engine:
    def __init__(
        self, db: Database, access: Callable[[], ModelAccess | None], *, backoff: Sequence[float] = BACKOFF
    ) -> None:
        self.db, self._access, self.providers = db, access, Providers(backoff)

    async def run(self, task: AgentTask) -> AgentRunLog:
        """Runs an agent to its end. If this is cancelled or loses the database, a later call resumes the run."""
        started = asyncio.Event()
        announcing = asyncio.create_task(_notify_start(started, task.on_first_token))
        try:
            log = await self.resume(task, on_token=started.set)
            started.set()
            await announcing
            return log
        finally:
            announcing.cancel()
            await asyncio.gather(announcing, return_exceptions=True)

    async def warm(self) -> None:
        """Imports the provider's SDK ahead of the first run. Errors in the settings are left for that run to report."""
        if access := self._access():
            with suppress(ModelError):
                await self.providers.connect(access.endpoint(access.model))

    async def aclose(self) -> None:
        await self.providers.aclose()

    async def resume(
        self, task: AgentTask, clock: Clock | None = None, depth: int = 0, on_token: Callable[[], None] = lambda: None
    ) -> AgentRunLog:
        """Goes on from the run's stored transcript. A helper agent is given its parent's clock, and its own depth."""
        access = self._access()
        # The watch begins before the status is read.
        with (
            tracing.span("agent run", run=task.run_id),
            self.db.watch(run_logs.stop_topic(task.workspace_id)) as stopped,
        ):
            async with self.db.workspace(task.workspace_id) as tx:
                log = await run_logs.begin(tx, task.run_id, task.model or (access.model if access else None))
                if log.status != "running":
                    return log
                LAST_CHECKED.set(time.monotonic())
                history = await run_logs.transcript(tx, log.id)
                if access is None:
                    return await run_logs.end(tx, log.id, Ending("no_model", to_maintainer("no_model")), len(history))
                if not history:
                    history.append(Entry(0, "user", storable(task.assignment)))
                    await run_logs.append(tx, log.id, history[0])
            if log.calls:
                on_token()
            clock = clock or Clock(task.budget.seconds, history[-1].elapsed)
            run = AgentRun(self, access, task, log, history, clock, depth, on_token)
            return await first_of(run.loop(), self._until_stopped(task, stopped))

    async def _until_stopped(self, task: AgentTask, stopped: Watch) -> AgentRunLog:
        """Returns once someone else has ended the run."""
        while True:
            await anext(stopped)
            # A call in flight is not cancelled because this query failed. Reconnecting sets the event again.
            with suppress(*INTERRUPTIONS):
                async with self.db.workspace(task.workspace_id) as tx:
                    if (log := await run_logs.get(tx, task.run_id)).status != "running":
                        return log


@dataclass
class AgentRun:
    engine: Engine
    access: ModelAccess
    task: AgentTask
    log: AgentRunLog
    history: list[Entry]
    clock: Clock
    depth: int
    on_token: Callable[[], None]

    async def loop(self) -> AgentRunLog:
        """Each step is stored before the next is taken, so the last entry says what comes next."""
        try:
            while self.log.status == "running":
                if self.history[-1].role == "assistant":
                    await self._answer(self.history[-1])
                else:
                    await self._ask()
        except (Superseded, Obsolete, *INTERRUPTIONS):
            raise
        except Exception as error:
            logger.exception("Run %d crashed", self.log.id)
            await self._fail("crashed", error=type(error).__name__)
        return self.log

    async def _ask(self) -> None:
        budget, replies = self.task.budget, self.log.calls
        share, name = await budget.used()
        if share >= 1:
            return await self._fail("budget", name=name)
        if replies >= budget.steps:
            return await self._fail("steps", limit=budget.steps)
        if self.clock.left <= 0:
            return await self._fail("time", limit=self.clock.limit)
        last_steps = budget.steps - replies <= min(2, budget.steps // 2)
        near: dict[StopReason, bool] = {
            "budget": share >= NEAR,
            "steps": last_steps,
            "time": self.clock.elapsed / self.clock.limit >= NEAR,
        }
        if (limit := next(filter(near.get, near), None)) and not self._warning:
            return await self._store(Entry(len(self.history), "user", to_model("hurry"), hurry=True, limit=limit))
        prompt = Prompt(self.task.layers, storable(self.task.shared), self._tools())
        try:
            reply = await self.engine.providers.ask(
                self.access, self._model, prompt, self.history, self.clock, self.on_token, self._check_again
            )
        except ModelError as error:
            return await self._give_up(error, self.history[-1])
        if self.task.redact:
            reply = await asyncio.to_thread(self.task.redact, self.history, reply)
        with suppress(*DISCONNECTED):
            return await self._store(reply)
        return await self._store(reply)  # try once more, since the reply is paid for; this waits for the database

    async def _check_again(self) -> None:
        """Raises if, during a wait, another worker stored this reply or other runs spent the budget."""
        share, name = await self.task.budget.used()
        async with self.engine.db.workspace(self.task.workspace_id) as tx:
            LAST_CHECKED.set(time.monotonic())
            await run_logs.check_unwritten(tx, self.log.id, len(self.history))
        if share >= 1:
            raise ModelError("budget", "budget", model=self.log.model, name=name)

    async def _answer(self, reply: Entry) -> None:
        if reply.finish == "refused" and self.access.choices(self._model, self.history):
            return await self._ask()  # the fallback model
        if reply.finish == "refused" or reply.finish == "overflow":
            return await self._give_up(ModelError.of_reply(reply), self.history[-2])
        allowed = {tool.name: tool for tool in self._tools() if tool.name == SUBMIT or tool.name in self.task.allowed}
        results, mistaken = await tools.answer(reply, self.log.id, allowed)
        entry = Entry(len(self.history), "tool" if results else "user", results=results)
        accepted = [c for c, r in zip(reply.calls, results, strict=True) if c.name == SUBMIT and not r.failed]
        if accepted:
            output = tools.parse(Submission, accepted[-1]).model_dump(exclude_defaults=True)
            if warning := self._warning:
                return await self._store(entry, Ending("hurried", to_model("cut_short", limit=warning.limit), output))
            return await self._store(entry, Ending("submitted", output=output))
        mistake: Mistake
        if reply.finish == "cut_off" or reply.finish == "malformed":
            mistake = reply.finish
        elif not reply.calls:
            mistake = "chatted"
        elif mistaken:
            mistake = "malformed"
        else:
            return await self._store(entry)
        # Failed results explain themselves.
        entry = replace(entry, mistake=mistake, text="" if results and mistake == "malformed" else to_model(mistake))
        exhausted = self._mistakes_in_a_row() + 1 >= MAX_MISTAKES[mistake]
        return await self._store(entry, self._ending(mistake) if exhausted else None)

    async def _fail(self, reason: StopReason, **values: object) -> None:
        await self._store(ending=self._ending(reason, **values))

    async def _give_up(self, error: ModelError, before: Entry) -> None:
        """If this model was asked because another refused, the log tells of both."""
        if before.finish == "refused":
            error = ModelError("fallback_failed", error.reason, first=ModelError.of_reply(before), second=error)
        await self._store(ending=Ending(error.reason, str(error)))

    async def _store(self, entry: Entry | None = None, ending: Ending | None = None) -> None:
        added = [replace(entry, elapsed=round(self.clock.elapsed, 3))] if entry else []
        log = self.log
        async with self.engine.db.workspace(self.task.workspace_id) as tx:
            LAST_CHECKED.set(time.monotonic())
            if added:
                log = await run_logs.append(tx, log.id, added[0])
            if ending:
                log = await run_logs.end(tx, log.id, ending, len(self.history) + len(added))
        self.log = log
        self.history += added

    def _ending(self, reason: StopReason, **values: object) -> Ending:
        return Ending(reason, to_maintainer(reason, model=self.log.model, **values))

    def _mistakes_in_a_row(self) -> int:
        answers = (entry for entry in reversed(self.history) if entry.role != "assistant" and not entry.hurry)
        return sum(1 for _ in takewhile(lambda entry: entry.mistake, answers))

    @property
    def _warning(self) -> Entry | None:
        """The warning near a limit, if one was given. A submission after it counts as cut short."""
        return next((entry for entry in self.history if entry.hurry), None)

    @property
    def _model(self) -> str:
        return self.task.model or self.access.model

    def _tools(self) -> list[Tool[Any]]:
        delegate = Tool(DELEGATE, to_model("delegate_description"), Delegation, self._delegate)
        # A helper is told of the same tools as its parent, to share its cached prefix.
        offered = self.depth > 0 or DELEGATE in self.task.allowed
        return [
            *self.task.tools,
            *([delegate] if offered else []),
            Tool(SUBMIT, to_model("submit_description"), Submission, self._submit, writes=True),
        ]

    async def _submit(self, submission: Submission, call: Call) -> str:
        if self.task.before_submit:
            await self.task.before_submit(submission)
        return to_model("submitted")

    async def _delegate(self, delegation: Delegation, call: Call) -> str:
        """Runs a helper agent, with this run's prompt and budget, its remaining steps and time, and no writing tool."""
        earlier = [c for entry in self.history[: call.turn] for c in entry.calls]
        number = sum(c.name == DELEGATE for c in (*earlier, *self.history[call.turn].calls[: call.index]))
        if number >= MAX_HELPERS:
            raise ToolError(to_model("too_many_helpers", limit=MAX_HELPERS))
        name = f"{self.log.agent}/helper"
        async with self.engine.db.workspace(self.task.workspace_id) as tx:
            run_id = await run_logs.create_child(tx, self.log.id, number, name)
        if run_id is None:
            raise ToolError(to_maintainer("parent_ended"))
        withheld = {tool.name for tool in self.task.tools if tool.writes}
        task = replace(
            self.task,
            run_id=run_id,
            assignment=to_model("helper", seat=name, task=fence("question", delegation.task)),
            allowed=self.task.allowed - withheld - ({DELEGATE} if self.depth + 1 >= MAX_DEPTH else set()),
            budget=replace(self.task.budget, steps=self.task.budget.steps - self.log.calls),
            on_first_token=None,
            before_submit=None,
        )
        helper = await self.engine.resume(task, self.clock, self.depth + 1)
        if helper.output is None:
            raise ToolError(to_model("helper_failed", detail=helper.detail))
        return fence("helper's answer", helper.output["summary"])


async def _notify_start(started: asyncio.Event, callback: Callable[[], Awaitable[None]] | None) -> None:
    """Calls `callback` at the first token, or after FIRST_TOKEN_SECONDS without one."""
    if callback:
        with suppress(TimeoutError):
            await asyncio.wait_for(started.wait(), FIRST_TOKEN_SECONDS)
        await callback()
