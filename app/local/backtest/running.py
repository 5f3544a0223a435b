"""Runs a back-test: each case with each model and level, within a budget, and never the same work twice."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any

from app.engine import run_logs
from app.engine.engine import Engine
from app.engine.models import ModelError
from app.engine.run_logs import AgentRunLog
from app.engine.task import AgentTask
from app.local import terminal
from app.local.backtest import cases, judging, scores
from app.local.backtest.history import Case
from app.local.desk import Desk, access_to, open_desk
from app.local.options import Options
from app.review.actions import local_actions
from app.review.actions.local_actions import Estimate, Preview
from app.review.reconcile import reconcile
from app.review.storage import rounds, spaces
from app.review.storage.budgets import dollars
from app.review.storage.rounds import Round
from app.review.views import overview
from app.review.workspace.settings import Level, Limits
from app.review.workspace.workspaces import LOCAL
from app.source.git.cache import git_cache
from app.source.git.clone import Clone
from app.source.git.local import LocalChange, Target, capture
from app.source.git.programs import SourceError
from app.store.errors import Refused
from app.store.queue import tables as queue_tables
from app.store.queue.jobs import NAMESPACE
from app.store.settings import Boot
from app.store.watching import first_of

JOBS_ARE_KEPT = timedelta(hours=12)  # well within the day after which the service deletes them
JUDGE_SHARE = 0.2  # of a review's estimate, for each defect


@dataclass(frozen=True)
class Plan:
    choice: cases.Choice
    models: list[str]
    levels: list[Level]
    judge: str | None
    budget: float | None
    jobs: int
    ask: bool


@dataclass
class Trial:
    """One case, with one model at one level."""

    case: Case
    desk: Desk
    preview: Preview
    space_id: int
    estimate: Estimate
    reviewed: bool  # by an earlier run


@dataclass(frozen=True)
class Purse:
    desk: Desk
    limits: Limits
    budget: float | None
    before: float = 0  # what had been spent when this run began

    async def spent(self) -> float:
        async with self.desk.store.db.workspace(LOCAL) as tx:
            return dollars(await run_logs.spend(tx), self.limits) - self.before

    async def allows(self, amount: float) -> bool:
        return self.budget is None or await self.spent() + amount < self.budget


class MeteredEngine(Engine):
    """Once the budget is spent, a run waits before its next call. Neither hurried nor failed, it can resume."""

    def __init__(self, purse: Purse, model: str | None, waiting: asyncio.Event) -> None:
        super().__init__(purse.desk.store.db, lambda: access_to(purse.desk.store, model))
        self._purse, self._waiting = purse, waiting

    async def run(self, task: AgentTask) -> AgentRunLog:
        async def used() -> tuple[float, str]:
            if not await self._purse.allows(0):
                self._waiting.set()
                await asyncio.Future()
            return await task.budget.used()

        return await super().run(replace(task, budget=replace(task.budget, used=used)))


async def backtest(boot: Boot, plan: Plan) -> dict[str, Any]:
    history = await cases.read_history(plan.choice)
    chosen = await cases.chosen(history, plan.choice)
    async with open_desk(boot, git_cache(boot), Options()) as desk:
        models = list(dict.fromkeys(_usable(desk, model) for model in plan.models)) or [_usable(desk, None)]
        judge = _usable(desk, plan.judge or models[0])
        arms = [Options(level, model) for model in models for level in dict.fromkeys(plan.levels) or [None]]
        trials = await _trials(desk, history.clone, chosen, arms)
        await _agree(trials, plan)
        purse = Purse(desk, trials[0].preview.rules.settings, plan.budget)
        purse = replace(purse, before=await purse.spent())
        turns, finished = asyncio.Semaphore(plan.jobs), itertools.count(1)

        async def take_turn(trial: Trial) -> dict[str, Any]:
            async with turns:
                review = await _within_budget(trial, history.clone, purse, judge)
            terminal.progress(f"[{next(finished)}/{len(trials)}] ${await purse.spent():.2f} {scores.line(review)}")
            return review

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(take_turn(trial)) for trial in trials]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        reviews, pace = [task.result() for task in tasks], history.merges()[1]
        return {
            "repository": history.clone.name,
            "version": version("quorum-review"),
            "date": datetime.now(UTC).date().isoformat(),
            "judged_by": judge,
            "merges_per_month": pace,
            "dollars_spent": await purse.spent(),
            "unfinished": sum(not scores.is_finished(review) for review in reviews),
            "summary": scores.summary(reviews, pace),
            "reviews": reviews,
        }


def _usable(desk: Desk, model: str | None) -> str:
    """Its full name. A missing key is named now, and not once for each case."""
    if (access := access_to(desk.store, model)) is None:
        raise Refused("A back-test needs a model. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name one with --model.")
    try:
        return access.endpoint(access.model).model
    except ModelError as error:
        raise Refused(str(error)) from None


async def _trials(desk: Desk, clone: Clone, chosen: list[Case], arms: list[Options]) -> list[Trial]:
    trials = []
    for number, case in enumerate(chosen, 1):
        terminal.progress(f"Sizing up {number} of {len(chosen)}: {case.head[:12]}")
        try:
            change = await capture(desk.cache, clone, Target(case.base, case.head))
            case.title = case.title or change.title
            trials += [await _trial(replace(desk, options=options), case, change) for options in arms]
        except SourceError as error:
            terminal.name(f"Left out {case.head[:12]}", [str(error)])
    if not trials:
        raise Refused("None of the cases can be reviewed.")
    return trials


async def _trial(desk: Desk, case: Case, change: LocalChange) -> Trial:
    """It has a space of its own, and a new one when Quorum or its settings change."""
    preview = await desk.preview(change)
    estimate = await preview.estimate(desk.model)
    settings = preview.rules.settings.model_dump_json(exclude=set(Limits.model_fields))
    async with desk.store.db.workspace(LOCAL) as tx:
        space = await preview.enter(tx, desk.model, owner=f"{case.base} {version('quorum-review')} {settings}")
        return Trial(case, desk, preview, space.id, estimate, _is_complete(await rounds.current(tx, space)))


async def _agree(trials: list[Trial], plan: Plan) -> None:
    due = [trial for trial in trials if not trial.reviewed]
    total = sum(trial.estimate.dollars * (1 + JUDGE_SHARE * len(trial.case.defects)) for trial in due)
    said = f"{len(due)} of {len(trials)} reviews are still to do, for roughly ${total:,.2f} with their judging."
    if not all(trial.estimate.priced for trial in trials):
        said += " A model's price is not known, so the setting unknown_price is assumed."
    if plan.budget is not None:
        said += f" It stops at ${plan.budget:,.2f}."
    print(said, file=sys.stderr)
    if plan.ask and not await terminal.confirm("Go on?"):
        raise Refused("Nothing was spent. Pass --yes to go on without being asked.")


async def _within_budget(trial: Trial, clone: Clone, purse: Purse, judge: str) -> dict[str, Any]:
    """What is known of the trial once it is judged, or once the budget has stopped it."""
    review = trial.case.model_dump() | trial.estimate.model_dump(include={"model", "level", "priced"})
    review |= {
        "asked_level": trial.desk.options.level,
        "verdict": None,
        "reason": "The budget ran out.",
        "findings": [],
    }
    review["defects"] = [defect | {"ruling": None, "reason": "", "findings": []} for defect in review["defects"]]
    waiting = asyncio.Event()

    @contextlib.asynccontextmanager
    async def metered(model: str | None) -> AsyncIterator[Desk]:
        async with contextlib.aclosing(MeteredEngine(purse, model, waiting)) as engine:
            yield replace(trial.desk, engine=engine, options=replace(trial.desk.options, model=model))

    async def work() -> None:
        async with metered(trial.desk.model) as desk:
            review.update(await _review(desk, trial))
        async with metered(judge) as desk:
            for index, defect in enumerate(trial.case.defects if scores.counts(review) else []):
                change, findings = await trial.preview.change(), review["findings"]
                review["defects"][index] = await judging.judge(desk, clone, trial.space_id, change, findings, defect)

    if trial.reviewed or await purse.allows(trial.estimate.dollars):
        await first_of(work(), waiting.wait())
    return review


async def _review(desk: Desk, trial: Trial) -> dict[str, Any]:
    """An interrupted round keeps its jobs and transcripts, so the next run takes it up at the call where it stood."""
    NAMESPACE.set(f"@backtest-{trial.space_id}")
    db = desk.store.db
    async with db.workspace(LOCAL) as tx:
        space = await spaces.locked(tx, trial.space_id)
        round = await rounds.current(tx, space)
        resumable = round and round.open and datetime.now(UTC) - round.created_at < JOBS_ARE_KEPT
        if not round or not (resumable or _is_complete(round)):
            round = await local_actions.restart(tx, space, "backtest", desk.options.level)
        elif resumable:
            await reconcile(tx, space)
    if round.open:
        async with contextlib.aclosing(desk.work(trial.preview, round)) as messages:
            async for _ in messages:
                pass
    async with db.workspace(LOCAL) as tx:
        await queue_tables.drop_namespace(tx)
        found = await overview.load(tx, round.id)
        spend = await run_logs.spend(tx, charged_to=[each.id for each in await rounds.of(tx, space.id)])
    facts = found.facts()
    return {key: facts[key] for key in ("verdict", "reason", "findings", "missing")} | {
        "comments": len(found.open) - len(found.minor),
        "calls": spend.calls,
        "priced": not spend.unpriced_tokens,
        "dollars": dollars(spend, trial.preview.rules.settings),
    }


def _is_complete(round: Round | None) -> bool:
    return round is not None and round.status == "concluded" and round.verdict != "incomplete"
