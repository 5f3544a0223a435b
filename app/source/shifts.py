"""Where a file's lines went between two commits."""

import asyncio
from bisect import bisect_right
from collections.abc import Collection, Sequence
from pathlib import Path

from app.source import diff
from app.source.diff import Pair
from app.source.hunks import Row
from app.source.objects import entries

Move = tuple[str, str]  # a file's old path and its new one


class Shift:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._old = [row for row in rows if row.mark != "+"]
        self.removed = {row.base for row in rows if row.mark == "-"}
        self.added = {row.head for row in rows if row.mark == "+"}

    def moved(self, line: int) -> int:
        """An old line's new number, or that of what took its place."""
        at = bisect_right(self._old, line, key=lambda row: row.base)
        return line + self._old[at - 1].head - self._old[at - 1].base if at else line


async def between(git_dir: Path, old: str, new: str, moves: Collection[Move]) -> dict[Move, Shift]:
    """Raises SourceError if a commit has left the cache."""
    before = await entries(git_dir, old, {source for source, _ in moves})
    after = await entries(git_dir, new, {target for _, target in moves})
    wanted = [(source, target) for source, target in moves if source in before and target in after]
    pairs = [Pair(str(n), None, "modified", before[s], after[t], 0, 0, False) for n, (s, t) in enumerate(wanted)]
    patches = await diff.patches(git_dir, [pair for pair in pairs if pair.edited])
    shifts = {}
    for pair, move in zip(pairs, wanted, strict=True):
        sections = await asyncio.to_thread(diff.sections, patches.get(pair.path, b""))
        shifts[move] = Shift([row for _, rows in sections for row in rows])
    return shifts
