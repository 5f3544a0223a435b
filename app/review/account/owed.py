"""What a head owes before its check can pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.pipelines.graph import Node, Panel, Reviewer, Script
from app.review.account.routes import Route
from app.review.records.duties import Duty
from app.review.records.ground import Ground
from app.review.records.inventory import ChangedFile, Inventory
from app.review.records.nodes import ReviewNode
from app.review.records.readings import StoredHunk
from app.review.workspace import agents
from app.review.workspace.levels import PANELS, heeds_signals

SPECIALIST = "security"


@dataclass(frozen=True)
class Layout:
    """A change as a round has laid it out."""

    ground: Ground
    inventory: Inventory
    hunks: Sequence[StoredHunk]


@dataclass(frozen=True)
class Head:
    layout: Layout | None
    asked: Sequence[Duty]  # by people and by reviewers, beyond the level's panel
    routes: Sequence[Route]
    nodes: Sequence[ReviewNode]


@dataclass(frozen=True)
class LayingOut:
    """Until the change is laid out, nobody knows what else is owed."""


@dataclass(frozen=True)
class Reading:
    hunk: StoredHunk
    duty: Duty | None  # None: by any reviewer at all


@dataclass(frozen=True)
class UnreadableFile:
    """It has no receipt to be had, short of changing the file or exempting it."""

    file: ChangedFile


@dataclass(frozen=True)
class OwedStep:
    route: Route
    step: Node


@dataclass(frozen=True)
class OwedRuling:
    node: ReviewNode


@dataclass(frozen=True)
class Publishing:
    """The round has to get as far as posting, or findings would count that nobody was told of."""


Owed = LayingOut | Reading | UnreadableFile | OwedStep | OwedRuling | Publishing


def owed(head: Head) -> Iterator[Owed]:
    yield LayingOut()
    if head.layout:
        yield from (UnreadableFile(file) for file in head.layout.inventory.files if file.unreadable)
        yield from _readings(head.layout, _duties(head, head.layout))
        for route in head.routes:
            yield from (OwedStep(route, step) for step in route.steps if isinstance(step, Reviewer | Script))
    yield from (OwedRuling(node) for node in head.nodes if node.stands)
    yield Publishing()


def panel(ground: Ground, inventory: Inventory) -> list[Duty]:
    """The reviewers of each file's level, those that the repository file adds, and a specialist for each signal."""
    levels = {file.path: ground.level(file.path) for file in inventory.files}
    duties = []
    for member in dict.fromkeys(member for members in reversed(PANELS.values()) for member in members):
        paths = [path for path, level in levels.items() if member in PANELS[level]]
        if len(paths) == len(levels) and member in PANELS[ground.usual_level]:
            duties.append(Duty(**member._asdict()))
        elif paths:
            duties.append(Duty(**member._asdict(), paths=paths))
    reason = "the repository's rules ask for it" if ground.usual_level == "auto" else None
    for extra in ground.settings.reviewers:
        if agent := agents.match(ground.agents, extra.role):
            duties.append(Duty(agent=agent.name, scope=extra.scope, brief=extra.prompt_override, reason=reason))
    signals = {
        file.path: file.signal for file in inventory.files if file.signal and heeds_signals(*ground.levels(file.path))
    }
    if signals and ground.agent(SPECIALIST):
        touched = " and ".join(sorted(set(signals.values())))
        duties.append(Duty(agent=SPECIALIST, paths=list(signals), reason=f"the change touches {touched}"))
    return duties


def still_seatable(ground: Ground, asked: Sequence[Duty]) -> list[Duty]:
    """An agent that the maintainers have since removed owes nothing."""
    return [duty for duty in asked if ground.agent(duty.agent)]


def _duties(head: Head, layout: Layout) -> list[Duty]:
    """The panel is owed whatever else ran, unless the maintainers' templates do the reading in their own way."""
    drawn = any(
        isinstance(step, Panel) and not route.passed_over(step) for route in head.routes for step in route.steps
    )
    asked = still_seatable(layout.ground, head.asked)
    if drawn or not head.routes:
        return [*panel(layout.ground, layout.inventory), *asked]
    return [duty for duty in asked if not duty.asked_by]  # a reviewer's specialist belongs to the panel


def _readings(layout: Layout, duties: Sequence[Duty]) -> Iterator[Reading]:
    for hunk in layout.hunks:
        owing = [duty for duty in duties if duty.covers(hunk.path)]
        yield from [Reading(hunk, duty) for duty in owing] or [Reading(hunk, None)]
