"""Divides the missing readings and rulings into tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.review.core.state import Prepared, Reading, State
from app.review.storage.assignments import Assignment, digest
from app.review.storage.findings import Finding
from app.review.storage.readings import StoredHunk
from app.review.storage.rules import Rules
from app.review.storage.tasks import Task
from app.review.workspace.agents import LEAD
from app.source.diff.parts import size, split

PART_CHARACTERS = 100_000  # of diff: some 2,500 lines, which one reviewer can still read with care
TRIES = 2  # the tasks that one step gives a reviewer on a hunk, if each submits without having read it
FINDINGS_AT_ONCE = 40
NO_DIFF = digest([])  # the context that has the description and guidelines alone


@dataclass(frozen=True)
class ReviewStep:
    state: State
    prepared: Prepared
    key: str
    concurrency: int
    again: bool  # someone asked for this reading, so one from an earlier round does not count

    def unread(self, assignments: Sequence[Assignment]) -> list[Reading]:
        read_now = {pair for task in self.state.tasks if self.again and task.state == "done" for pair in task.readings}
        readings = self.prepared.readings(assignments)
        return [each for each in readings if not self.prepared.has(each) or (self.again and each.key not in read_now)]

    def new_tasks(self, tasks: Sequence[Task], unread: Sequence[Reading]) -> Iterator[Task]:
        """For what nobody is reading, whichever step started them, and this step has not given up on."""
        taken = {pair for task in tasks if task.active for pair in task.readings} | self._given_up()
        too_large = {pair: task for task in tasks if task.state == "split" for pair in task.readings}
        groups: dict[tuple[int, int | None], list[Reading]] = defaultdict(list)
        for reading in unread:
            if (pair := reading.key) not in taken:
                taken.add(pair)
                groups[id(reading.assignment), too_large[pair].id if pair in too_large else None].append(reading)
        for (_, overflowed), readings in groups.items():
            hunks = sorted((reading.hunk for reading in readings), key=self._position)
            for part in split(hunks, PART_CHARACTERS if overflowed is None else size(hunks) * 6 // 10):
                keys = [hunk.key for hunk in part]
                yield Task(
                    round_id=self.state.round.id,
                    kind="review",
                    step=self.key,
                    assignment=readings[0].assignment,
                    context=digest(keys),
                    hunks=keys,
                    concurrency=self.concurrency,
                )

    def _position(self, hunk: StoredHunk) -> tuple[str, int, str]:
        lines = self.prepared.change.lines.get(hunk.key)
        return hunk.path, lines.first if lines else 0, hunk.key

    def _given_up(self) -> set[tuple[str, str]]:
        """An agent that failed gets no second try. One that submitted gets one, unless the budget is nearly spent."""
        ended = [task for task in self.state.tasks if task.step == self.key and task.state in ("done", "failed")]
        tries = Counter(pair for task in ended for pair in task.readings)
        failed = {pair for task in ended if not task.output for pair in task.readings}
        return failed | {pair for pair, count in tries.items() if count >= TRIES or self.state.near_budget}


def verify_tasks(state: State, prepared: Prepared, step: str) -> list[Task]:
    """For the findings that await a ruling, on contexts that the reviewers have already paid for."""
    due, second_opinion = _due(state, prepared)
    return [
        Task(
            round_id=state.round.id,
            kind="verify",
            step=step,
            assignment=Assignment(agent=LEAD),
            context=context,
            findings=[finding.number for finding in found[start : start + FINDINGS_AT_ONCE]],
            second_opinion=second_opinion,
            concurrency=prepared.rules.settings.review_concurrency,
        )
        for context, found in _by_context(due, state.tasks, prepared).items()
        for start in range(0, len(found), FINDINGS_AT_ONCE)
    ]


def verify_failure(state: State, step: str) -> str | None:
    """Why a lead of this step failed. One that was told to hurry has done its work if it ruled on everything."""
    unruled = {finding.number for finding in state.unruled}
    failed = (task for task in state.tasks if task.step == step and task.state == "failed")
    return next((task.error for task in failed if not task.output or unruled.intersection(task.findings)), None)


def _due(state: State, prepared: Prepared) -> tuple[list[Finding], bool]:
    """And whether it is for a second opinion. A finding goes before the lead twice in a round at most."""
    times = Counter(number for task in state.tasks if task.state != "split" for number in task.findings)

    def is_due(finding: Finding) -> bool:
        # One that awaits a ruling again was merged into a finding that has since been closed.
        was_merged = finding.ruling is not None and finding.ruling.round_id == state.round.id
        return times[finding.number] < 1 + was_merged

    if due := list(filter(is_due, state.unruled)):
        return due, False
    return [f for f in state.findings if times[f.number] == 1 and needs_second_opinion(f, prepared.rules)], True


def needs_second_opinion(finding: Finding, rules: Rules) -> bool:
    is_doubted = finding.status == "dismissed" and finding.priority.serious and not finding.answered
    return is_doubted and rules.level(finding.place.path) == "thorough"


def _by_context(due: Sequence[Finding], tasks: Sequence[Task], prepared: Prepared) -> dict[str, list[Finding]]:
    """For each finding, the largest context that holds all that its reviewer read, or else its file."""
    too_large = {task.context for task in tasks if task.state == "split"}
    usable = (
        task for task in tasks if task.kind == "review" and task.state == "done" and task.context not in too_large
    )
    contexts = {task.context: set(task.hunks) for task in sorted(usable, key=lambda task: -len(task.hunks))}
    paths = {hunk.key: hunk.path for hunk in prepared.hunks}
    files = {context: {paths.get(key) for key in keys} for context, keys in contexts.items()}
    read = {task.run_id: set(task.hunks) for task in tasks if task.hunks}
    chosen = defaultdict(list)
    for finding in due:
        by_reviewer = (
            each for each, keys in contexts.items() if finding.run_id in read and read[finding.run_id] <= keys
        )
        by_file = (each for each in contexts if finding.place.path in files[each])
        chosen[next(iter([*by_reviewer, *by_file, *contexts]), NO_DIFF)].append(finding)
    return chosen
