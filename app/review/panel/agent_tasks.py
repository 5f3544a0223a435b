"""Puts together what the engine needs to run one agent on a change."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from app.engine.task import AgentTask
from app.engine.tools import DELEGATE, Call, Tool
from app.review.findings import reports, rulings
from app.review.findings.rulings import Decision
from app.review.panel import budgets, specialists
from app.review.panel.lookups import Lookups
from app.review.records.ground import Ground
from app.review.records.rounds import Round
from app.review.records.seats import Dossier, Seat
from app.review.records.spaces import Space
from app.review.round.services import ReviewServices
from app.source.diff.change import Change


@dataclass(frozen=True)
class TaskMaker:
    """Every agent is told of the same tools, so that they can share a cached prefix."""

    reviews: ReviewServices
    space: Space
    ground: Ground
    change: Change
    rule: Callable[[Decision, Call], Awaitable[str]]
    round: Round | None = None
    seat: Seat | None = None

    def task(
        self,
        *,
        run_id: int,
        account: int,
        agent: str,
        dossier: Dossier,
        assignment: str,
        may: Sequence[str],
        seconds: float,
    ) -> AgentTask:
        """`may` names the tools that it can call, beyond those that only read."""
        db, known = self.reviews.db, self.ground.agent(agent)
        tools: list[Tool[Any]] = [
            *Lookups(db, self.space, self.change).all(with_lessons=self.ground.has_lessons),
            reports.add_review_node(db, self.change, self.round, self.seat),
            rulings.rule_on_review_node(self.rule),
        ]
        if "auto" in (self.ground.settings.level, self.ground.asked_level):
            tools.append(specialists.ask_specialist(db, self.ground, self.change, self.round, self.seat))
        return AgentTask(
            workspace_id=self.space.workspace_id,
            run_id=run_id,
            model=known.model if known else None,
            layers=self.ground.layers,
            shared=dossier.text,
            assignment=assignment,
            tools=tools,
            allowed=frozenset({*(tool.name for tool in tools if not tool.writes), DELEGATE, *may}),
            budget=budgets.budget(db, self.space, account, self.ground.settings, seconds),
        )
