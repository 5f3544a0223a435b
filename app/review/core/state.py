"""One snapshot of all that scheduling and the verdict depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from app.pipelines.graph import Graph, Node, Trigger
from app.pipelines.runs import Run
from app.pipelines.templates import Template
from app.review.core import validity
from app.review.storage.assignments import Assignment
from app.review.storage.branch_rules import PresentRules
from app.review.storage.findings import Finding
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.readings import StoredHunk
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.storage.tasks import Task


class Reading(NamedTuple):
    hunk: StoredHunk
    assignment: Assignment

    @property
    def key(self) -> tuple[str, str]:
        return self.assignment.reader, self.hunk.key


@dataclass(frozen=True)
class Prepared:
    """What a prepare task stored."""

    round_id: int
    rules: Rules
    change: PreparedChange
    hunks: Sequence[StoredHunk]

    @cached_property
    def readers(self) -> dict[str, set[str]]:
        """By hunk key, those whose reading is valid under these rules."""
        return validity.valid_readers(self.hunks, self.rules)

    def readings(self, assignments: Sequence[Assignment]) -> list[Reading]:
        return [Reading(hunk, each) for each in assignments for hunk in self.hunks if self.is_for(each, hunk.path)]

    def is_for(self, assignment: Assignment, path: str) -> bool:
        return assignment.covers(path, self._old_paths.get(path))

    @cached_property
    def _old_paths(self) -> dict[str, str | None]:
        return {file.path: file.old_path for file in self.change.files}

    def has(self, reading: Reading) -> bool:
        return reading.assignment.is_met_by(self.readers[reading.hunk.key])


@dataclass(frozen=True)
class Route:
    """The steps below one trigger of an enabled template."""

    template: str
    trigger: str
    steps: list[Node]
    runs: list[Run]  # the template's at this head, from any trigger, the oldest first

    def succeeded(self, step: Node) -> bool:
        last = self.last_try(step)
        return last is not None and last.steps[step.id].status == "done"

    def passed_over(self, step: Node) -> bool:
        """By a condition on this route. That clears no failure, and another trigger's run has no say."""
        own = (run.steps.get(step.id) for run in self.runs if run.trigger == self.trigger)
        reached = [record.status for record in own if record]
        return self.last_try(step) is None and reached[-1:] == ["skipped"]

    def last_try(self, step: Node) -> Run | None:
        """The last run in which the step came to a result of its own."""
        tries = [run for run in self.runs if step.id in run.steps and run.steps[step.id].status in ("done", "failed")]
        return tries[-1] if tries else None


def routes(stored: Sequence[Template], due: Sequence[tuple[Template, Trigger]], runs: Sequence[Run]) -> list[Route]:
    """One for each trigger that is due at the head, or has fired at it.

    A run keeps the graph that it began with, but a step that has since been taken out of the template is not required.
    """
    graphs: dict[tuple[str, str], Graph] = {(template.name, trigger.id): template.graph for template, trigger in due}
    graphs |= {(run.template, run.trigger): run.graph for run in runs}
    kept = {template.name: {node.id for node in template.graph.nodes} for template in stored if template.enabled}
    found = []
    for (name, trigger), graph in graphs.items():
        if name in kept:
            below = graph.downstream(trigger) & kept[name]
            steps = [node for node in graph.nodes if node.id in below]
            found.append(Route(name, trigger, steps, [run for run in runs if run.template == name]))
    return found


@dataclass(frozen=True)
class State:
    space: Space
    round: Round
    prepared: Prepared | None  # by this round, or by an earlier one at the same commits
    present: PresentRules | None  # None if the base branch has never been read
    templates: Sequence[Template]
    routes: Sequence[Route]
    runs: Sequence[Run]  # this round's pipeline runs
    tasks: Sequence[Task]
    findings: Sequence[Finding]
    near_budget: bool = False
    accepted_by: str | None = None  # who has accepted the change's edits to the rules

    @property
    def rules_changed(self) -> bool:
        """Since the change was prepared. After a merge they no longer apply, and may be the change's own."""
        differ = self.prepared and self.present and self.present.differ_from(self.prepared.rules)
        return bool(differ) and self.space.state != "merged"

    @property
    def unruled(self) -> list[Finding]:
        """The findings that await the lead. Until the change is prepared, an open one counts as ruled on."""
        digest = self.prepared and self.prepared.change.fingerprint
        return [finding for finding in self.findings if finding.awaits_ruling(digest or finding.last_ruled_diff)]
