"""Where a file's lines went between two commits."""

import asyncio
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.source.diff import compare
from app.source.diff.hunks import Row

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


async def between(git_dir: Path, texts: Mapping[Move, tuple[str, str]]) -> dict[Move, Shift]:
    """How each file's lines moved from its earlier text to its later one."""
    patches = await compare.compare(
        git_dir, {n: (old.encode(), new.encode()) for n, (old, new) in enumerate(texts.values())}
    )

    def shift(patch: bytes, sides: tuple[str, str]) -> Shift:
        before, after = (list(enumerate(text.split("\n"), 1)) for text in sides)
        return Shift([row for _, rows in compare.sections(patch, before, after) for row in rows])

    return await asyncio.to_thread(lambda: {move: shift(patches[n], texts[move]) for n, move in enumerate(texts)})
