"""Asks git which lines differ between two contents."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path

from app.source.diff.hunks import CONTEXT, Row
from app.source.git.programs import SourceError, git, scratch

_HEADER = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@[^\n]*")
_DEFINITION = re.compile("[A-Za-z_$]")

Line = tuple[int, str]  # the number that it has in the file, and its text
Section = tuple[str, list[Row]]  # one of git's hunks, with the definition that git found above it
Region = tuple[range, range]  # the lines of one of GitHub's hunks, at base and at head
Move = tuple[str, str]  # a file's old path and its new one


class Shift:
    """Where a file's lines went between two commits."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._old = [row for row in rows if row.mark != "+"]
        self.removed = {row.base for row in rows if row.mark == "-"}
        self.added = {row.head for row in rows if row.mark == "+"}

    def moved(self, line: int) -> int:
        """An old line's new number, or that of what took its place."""
        at = bisect_right(self._old, line, key=lambda row: row.base)
        return line + self._old[at - 1].head - self._old[at - 1].base if at else line


async def compare(git_dir: Path, contents: Mapping[int, tuple[bytes, bytes]]) -> dict[int, bytes]:
    """The patch of each pair of contents. They are compared under their numbers, so no path needs unquoting."""
    if not contents:
        return {}
    files = {f"old/{number}": old for number, (old, _) in contents.items()}
    files |= {f"new/{number}": new for number, (_, new) in contents.items()}
    options = ("--no-index", "--text", f"-U{CONTEXT}", "--no-renames", "--indent-heuristic", "--no-ext-diff")
    async with scratch(files) as folder:
        output = await git(git_dir, "diff", *options, "--no-textconv", f"{folder}/old", f"{folder}/new", ok=(0, 1))
    parts = re.split(rb'\ndiff --git [^\n]*/(\d+)"?(?=\n)', b"\n" + output.removesuffix(b"\n"))
    patches = dict.fromkeys(contents, b"") | dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
    # Git exits with 1 for a difference and for some failures alike.
    if any(old != new and not patches[number] for number, (old, new) in contents.items()):
        raise SourceError("The change's files could not be compared.")
    return patches


async def shifts(git_dir: Path, texts: Mapping[Move, tuple[str, str]]) -> dict[Move, Shift]:
    """How each file's lines moved from its earlier text to its later one."""
    patches = await compare(git_dir, {n: (old.encode(), new.encode()) for n, (old, new) in enumerate(texts.values())})

    def shift(patch: bytes, sides: tuple[str, str]) -> Shift:
        before, after = (list(enumerate(text.split("\n"), 1)) for text in sides)
        return Shift([row for _, rows in sections(patch, before, after) for row in rows])

    return await asyncio.to_thread(lambda: {move: shift(patches[n], texts[move]) for n, move in enumerate(texts)})


def regions(patch: bytes) -> list[Region]:
    def lines(start: bytes, count: bytes | None) -> range:
        return range(int(start), int(start) + int(count or 1))

    return [(lines(found[1], found[2]), lines(found[3], found[4])) for found in _HEADER.finditer(patch)]


def sections(patch: bytes, before: Sequence[Line], after: Sequence[Line]) -> list[Section]:
    """The patch says which lines differ, and `before` and `after` how they read.

    This takes bytes, because keys are made of the lines as committed, and unidiff takes only text.
    """
    found, heading, searched = [], "", 0
    parts = _HEADER.split(patch)
    for old_start, new_start, body in zip(parts[1::5], parts[3::5], parts[5::5], strict=True):
        old, new = int(old_start) - 1, int(new_start) - 1
        # Chosen as git does, but from the masked lines: git's own could be a line of a key.
        above = (before[index][1] for index in reversed(range(searched, old)))
        heading, searched = next(filter(_DEFINITION.match, above), heading), max(old, 0)
        rows: list[Row] = []
        for line in body.split(b"\n")[1:]:
            mark = chr(line[0])
            if mark == "\\":
                rows[-1] = rows[-1]._replace(digest=rows[-1].digest + b"\n\\", ends_line=False)
                continue
            _, text = before[old] if mark == "-" else after[new]
            rows.append(Row(mark, _number(before, old), _number(after, new), text.removesuffix("\r"), line))
            old, new = old + (mark != "+"), new + (mark != "-")
        found.append((_heading(heading), rows))
    return found


def _number(lines: Sequence[Line], index: int) -> int:
    if not lines:
        return 0
    return lines[index][0] if index < len(lines) else lines[-1][0] + 1


def _heading(line: str) -> str:
    return re.split(r"[^\w .,:<>()\[\]*&$-]|[\w-]{40}", line[:80])[0].strip(" :(,")
