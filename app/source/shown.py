"""The lines at head that an agent already has before it, so that it does not pay for them twice."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from app.source.symbols.outline import File

WORTH_LEAVING_OUT = 12  # lines. Fewer are repeated, as the gap would cost the reader more than it saves.
NARROWEST = 200  # a longer line may have been cut where it was shown


@dataclass(frozen=True)
class Hits:
    """The lines of one file that a search matched, and those around them."""

    file: File
    matched: set[int]
    around: set[int]


class Shown:
    def __init__(self, lines: Mapping[str, Collection[int]]) -> None:
        self._lines = defaultdict(set, {path: set(numbers) for path, numbers in lines.items()})

    def take_range(self, path: str, lines: Sequence[str], numbers: Sequence[int]) -> list[range]:
        """The stretches to leave out of these lines. Whoever asks for them once more is given them."""
        stretches = [run for run in _runs(self._among(path, lines, numbers)) if len(run) >= WORTH_LEAVING_OUT]
        self._lines[path].update(numbers)
        self._lines[path].difference_update(*stretches)
        return stretches

    def take_hits(self, hits: Sequence[Hits]) -> list[Hits]:
        """The same hits, without the surroundings that have been shown."""
        repeated = [self._among(each.file.path, each.file.lines, each.around) for each in hits]
        for each in hits:
            self._lines[each.file.path] |= each.matched | each.around
        if sum(map(len, repeated)) < WORTH_LEAVING_OUT:
            return list(hits)
        return [replace(each, around=each.around - lines) for each, lines in zip(hits, repeated, strict=True)]

    def _among(self, path: str, lines: Sequence[str], numbers: Iterable[int]) -> set[int]:
        return {number for number in self._lines[path].intersection(numbers) if len(lines[number - 1]) <= NARROWEST}


def _runs(numbers: Iterable[int]) -> list[range]:
    groups = (list(group) for _, group in groupby(enumerate(sorted(numbers)), lambda each: each[1] - each[0]))
    return [range(group[0][1], group[-1][1] + 1) for group in groups]
