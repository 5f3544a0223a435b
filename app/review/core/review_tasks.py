"""Divides the readings that a step is missing into review tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.review.core import required
from app.review.core.required import Reading
from app.review.core.state import State
from app.review.storage.assignments import Assignment, digest
from app.review.storage.readings import StoredHunk
from app.review.storage.tasks import Task
from app.source.diff.parts import size, split

PART_CHARACTERS = 100_000  # of diff: some 2,500 lines, which one reviewer can still read with care
TRIES = 2  # the tasks that one step gives a reviewer on a hunk, if each submits without having read it


@dataclass(frozen=True)
class ReviewStep:
    key: str
    concurrency: int
    again: bool  # someone asked for this reading, so one from an earlier round does not count

    def unread(self, state: State, assignments: Sequence[Assignment]) -> list[Reading]:
        read_now = {pair for task in state.tasks if self.again and task.state == "done" for pair in _pairs(task)}
        return [
            reading
            for reading in required.readings(state, assignments)
            if not required.is_completed(reading, state) or (self.again and _pair(reading) not in read_now)
        ]

    def new_tasks(self, state: State, tasks: Sequence[Task], unread: Sequence[Reading]) -> Iterator[Task]:
        """For what nobody is reading, whichever step started them, and this step has not given up on."""
        assert state.prepared
        taken = {pair for task in tasks if task.active for pair in _pairs(task)} | self._given_up(state)
        too_large = {pair: task for task in tasks if task.state == "split" for pair in _pairs(task)}
        groups: dict[tuple[int, int | None], list[Reading]] = defaultdict(list)
        for reading in unread:
            if (pair := _pair(reading)) not in taken:
                taken.add(pair)
                groups[id(reading.assignment), too_large[pair].id if pair in too_large else None].append(reading)
        for (_, overflowed), readings in groups.items():
            hunks = _in_order([reading.hunk for reading in readings], state)
            for part in split(hunks, PART_CHARACTERS if overflowed is None else size(hunks) * 6 // 10):
                keys = [hunk.key for hunk in part]
                assert readings[0].assignment
                yield Task(
                    round_id=state.round.id,
                    kind="review",
                    step=self.key,
                    assignment=readings[0].assignment,
                    context=digest(keys),
                    hunks=keys,
                    concurrency=self.concurrency,
                )

    def _given_up(self, state: State) -> set[tuple[str, str]]:
        """An agent that failed gets no second try. One that submitted gets one, unless the budget is nearly spent."""
        ended = [task for task in state.tasks if task.step == self.key and task.state in ("done", "failed")]
        tries = Counter(pair for task in ended for pair in _pairs(task))
        failed = {pair for task in ended if not task.output for pair in _pairs(task)}
        return failed | {pair for pair, count in tries.items() if count >= TRIES or state.near_budget}


def holding(tasks: Sequence[Task], readings: Sequence[Reading]) -> list[Task]:
    """The tasks that have, or had, one of these readings to do."""
    wanted = set(map(_pair, readings))
    return [task for task in tasks if not wanted.isdisjoint(_pairs(task))]


def _pair(reading: Reading) -> tuple[str, str]:
    assert reading.assignment
    return reading.assignment.reader, reading.hunk.key


def _pairs(task: Task) -> list[tuple[str, str]]:
    return [(task.assignment.reader, key) for key in task.hunks]


def _in_order(hunks: Sequence[StoredHunk], state: State) -> list[StoredHunk]:
    lines = state.prepared.change.lines if state.prepared else {}
    return sorted(hunks, key=lambda hunk: (hunk.path, lines[hunk.key].first if hunk.key in lines else 0, hunk.key))
