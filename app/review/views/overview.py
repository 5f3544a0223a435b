"""What people read: a round's check, its review and the comments on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

from app.engine import run_logs
from app.engine.run_logs import Spend
from app.pipelines.graph import Script
from app.review.account import owed
from app.review.account.routes import Route
from app.review.proofs import heads
from app.review.records import nodes, rounds, seats, spaces
from app.review.records.duties import Duty
from app.review.records.ground import Ground
from app.review.records.inventory import Inventory
from app.review.records.nodes import Place, Priority, ReviewNode
from app.review.records.posts import Placed
from app.review.records.rounds import Round
from app.review.records.seats import Seat
from app.review.records.spaces import Space
from app.review.records.verdict import PASSING, Conclusion, worst
from app.review.round import grounding, judging
from app.review.text import safe_text
from app.review.text.wording import phrase
from app.review.views import changes
from app.review.views.changes import Changes, Entry
from app.review.workspace import levels
from app.source.sandbox.proving.set_up import Outcome
from app.store.database import Tx
from app.store.settings import Instance

MAX_BYTES = 65_000  # GitHub takes 65,535, and a marker is added


@dataclass(frozen=True)
class Links:
    settings: Instance
    space: Space

    def to(self, place: Place) -> str:
        lines = f"L{place.start}" + (f"-L{place.end}" if place.end > place.start else "")
        plain = "?plain=1" if place.path.lower().endswith((".md", ".rst", ".csv")) else ""  # else shown with no lines
        return f"{self.repository}/blob/{place.sha}/{quote(place.path)}{plain}#{lines}"

    def to_entry(self, entry: Entry, ground: Ground) -> str:
        line, sha = entry.line or 1, ground.merge_base if entry.removed else ground.head
        return self.to(Place(path=entry.path, start=line, end=line, sha=sha))

    @property
    def repository(self) -> str:
        return f"{self.settings.github_url}/{self.space.owner}/{self.space.name}"

    @property
    def details(self) -> str | None:
        public = self.settings.public_url
        return public and f"{public}/workspaces/{self.space.workspace_id}/spaces/{self.space.id}/review"


@dataclass(frozen=True)
class ScriptOutcome:
    name: str
    status: Literal["passed", "failed", "passed_over", "not_run"]
    output: dict[str, Any]


@dataclass(frozen=True)
class Overview:
    """A round's account as it was last drawn up, with what people want to know beside it."""

    space: Space
    round: Round
    ground: Ground | None
    inventory: Inventory | None
    nodes: list[ReviewNode]
    seats: list[Seat]
    spend: Spend
    changes: Changes
    scripts: list[ScriptOutcome]
    set_up_trouble: Outcome | None  # with the environment for proofs
    others: dict[int, Conclusion | None]  # of the other open pull requests at this commit, by number

    @cached_property
    def decisive(self) -> list[ReviewNode]:
        """The findings that block or hold."""
        deciding = {"block": Priority.P0, "hold": Priority.P1}.get(self.round.verdict or "")
        return [node for node in self.open if node.priority == deciding]

    @property
    def cleared(self) -> list[ReviewNode]:
        """The serious findings that would count but for a person's word."""
        serious = (node for node in self.nodes if node.settled_by_people and node.priority.serious)
        return sorted(serious, key=lambda node: node.priority)

    @property
    def specialists(self) -> list[Duty]:
        panel = owed.panel(self.ground, self.inventory) if self.ground and self.inventory else []
        return [duty for duty in (*panel, *self.round.duties) if duty.reason]

    @property
    def idle_level(self) -> str | None:
        """One that was asked for in vain."""
        if not (self.ground and self.inventory and (asked := self.ground.asked_level)):
            return None
        configured = (self.ground.levels(file.path)[0] for file in self.inventory.files)
        return asked if levels.falls_short(asked, configured) else None

    @property
    def empty_scopes(self) -> list[Duty]:
        paths = [file.path for file in self.inventory.files] if self.inventory else []
        return [duty for duty in self.round.duties if duty.scope and paths and not any(map(duty.covers, paths))]

    @cached_property
    def open(self) -> list[ReviewNode]:
        return sorted((node for node in self.nodes if node.status == "open"), key=lambda node: node.priority)

    @property
    def minor(self) -> list[ReviewNode]:
        return [node for node in self.open if self.ground and self.ground.is_minor(node)]

    @property
    def new(self) -> list[ReviewNode]:
        return [node for node in self.open if node.posted_in in (None, self.round.id)]

    @property
    def fixed(self) -> list[ReviewNode]:
        seen = (node for node in self.nodes if node.status == "fixed" and node.posted_in)
        return [node for node in seen if node.ruling and node.ruling.sha == self.round.head_sha]

    @property
    def headline(self) -> str:
        return safe_text.plain(" ".join(phrase("check.j2", "headline", overview=self).split()))

    @property
    def conclusion(self) -> Conclusion | None:
        """A commit has one check, so it passes only when every pull request at it does."""
        own, others = self.round.conclusion, list(filter(None, self.others.values()))
        if own is None or None in self.others.values():
            return None if own in PASSING else own
        has_left = self.space.state != "open" or self.space.head_sha != self.round.head_sha
        return worst(others if has_left and others else [own, *others])

    def facts(self) -> dict[str, Any]:
        """For programs."""
        inventory = self.inventory
        return {
            "verdict": self.round.verdict,
            "conclusion": self.round.conclusion,
            "reason": self.headline,
            "head_sha": self.round.head_sha,
            "changes": self.changes.model_dump(),
            "findings": [node.facts() for node in self.open],
            "fixed": [node.id for node in self.fixed],
            "missing": [gap.model_dump() for gap in self.round.gaps],
            "exempt": {file.path: file.exempt for file in inventory.files if file.exempt} if inventory else {},
            "static_checks": [asdict(alert) for alert in inventory.alerts] if inventory else [],
            "spend": asdict(self.spend),
        }


async def load(tx: Tx, round_id: int) -> Overview:
    round = await rounds.get(tx, round_id)
    space = await spaces.get(tx, round.space_id)
    others = {}
    for other in [] if space.is_local else await spaces.open_at(tx, space.repository_id, round.head_sha):
        if other.id != space.id and (theirs := await rounds.current(tx, other)):
            others[other.number] = theirs.conclusion
    laid_out = await judging.laid_out(tx, space, round) or round
    inventory = await rounds.inventory(tx, laid_out.id)
    return Overview(
        space=space,
        round=round,
        ground=await rounds.ground(tx, laid_out.id),
        inventory=inventory,
        nodes=await nodes.of(tx, space.id),
        seats=await seats.of(tx, round_id),
        spend=await run_logs.spend(tx, accounts=[round_id]),
        changes=await changes_in(tx, space, round_id, inventory),
        scripts=_scripts(await judging.routes_at(tx, space)) if round.verdict and round.is_at(space) else [],
        set_up_trouble=await heads.trouble(tx, space.id, round.head_sha),
        others=others,
    )


async def changes_in(tx: Tx, space: Space, round_id: int, inventory: Inventory | None) -> Changes:
    if inventory is None:
        return Changes()
    return changes.select(await seats.submitted(tx, space.id, round_id, grounding.description(space)), inventory)


def _scripts(routes: Sequence[Route]) -> list[ScriptOutcome]:
    outcomes = {}
    for route in routes:
        for step in (step for step in route.steps if isinstance(step, Script)):
            run = route.last_try(step)
            if run:
                output = run.steps[step.id].output or {}
                outcome = ScriptOutcome(step.script, "passed" if route.succeeded(step) else "failed", output)
            else:
                outcome = ScriptOutcome(step.script, "passed_over" if route.passed_over(step) else "not_run", {})
            outcomes[route.template, step.id] = outcome
    return list(outcomes.values())


def summary(overview: Overview, links: Links) -> str:
    return safe_text.cut(phrase("check.j2", "summary", overview=overview, links=links), MAX_BYTES)


def changes_comment(overview: Overview, links: Links) -> str:
    return safe_text.cut(phrase("changes.j2", "comment", overview=overview, links=links), MAX_BYTES)


def comment(placed: Placed, links: Links) -> str:
    applies = placed.lines == (placed.node.place.start, placed.node.place.end)
    return safe_text.cut(phrase("comments.j2", "comment", node=placed.node, links=links, applies=applies), MAX_BYTES)
