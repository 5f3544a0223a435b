"""How the two sides of a text file become the rows that are read."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from app.source.diff import compare, lock_files
from app.source.diff.compare import Line, Region, Section
from app.source.formats import notebooks
from app.source.formats.exempt import is_lock_file
from app.source.formats.text import LONG_LINE, decoded, is_utf8, readable, stretches

Form = Literal["lines", "cells", "packages"]


@dataclass(frozen=True)
class Sides:
    path: str
    old: bytes
    new: bytes
    as_new: bool  # the old side was never read, so all of the new one is


@dataclass
class Reading:
    form: Form = "lines"
    notes: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    base_text: str = ""
    head_text: str = ""
    compared: tuple[bytes, bytes] | None = None  # what to compare, where the files themselves will not do


async def read(git_dir: Path, files: Sequence[Sides]) -> list[Reading]:
    readings, patches = await asyncio.gather(
        asyncio.to_thread(lambda: [_begin(file) for file in files]),
        compare.compare(git_dir, {index: (file.old, file.new) for index, file in enumerate(files)}),
    )
    shown = patches | await compare.compare(git_dir, {n: r.compared for n, r in enumerate(readings) if r.compared})

    def finish() -> None:
        for index, reading in enumerate(readings):
            reading.regions = compare.regions(patches[index])
            if reading.form != "packages":
                # Split here, a file at a time: Python would keep the memory of a whole batch's lines for good.
                before, after = _lines(reading.base_text, reading.form), _lines(reading.head_text, reading.form)
                reading.sections = compare.sections(shown[index], before, after)

    await asyncio.to_thread(finish)
    return readings


def _begin(file: Sides) -> Reading:
    old = b"" if file.as_new else file.old
    if is_lock_file(file.path) and (found := lock_files.differences(decoded(old), decoded(file.new))):
        packages, usual = found
        note = "lock file, as the packages that differ" + (f", from {usual} unless it says otherwise" if usual else "")
        return Reading("packages", [note], [("", rows) for rows in packages] if file.new else [])
    before, after = readable(file.path, old), readable(file.path, file.new)
    reading = Reading(base_text=before, head_text=after)
    if notebooks.is_notebook(file.path) and (after or before).startswith((notebooks.FILLER, "# %%")):
        reading.form, reading.notes = "cells", ["notebook, as its cells without outputs"]
    if not is_utf8(file.new):
        reading.notes.append("no longer saved as plain UTF-8" if old and is_utf8(old) else "not saved as plain UTF-8")
    if file.as_new or reading.form == "cells" or not (_is_by_line(old, before) and _is_by_line(file.new, after)):
        reading.compared = _joined(_lines(before, reading.form)), _joined(_lines(after, reading.form))
    return reading


def _lines(text: str, form: Form) -> list[Line]:
    lines = text.removesuffix("\n").split("\n") if text else []
    if form == "lines" and max(map(len, lines), default=0) <= LONG_LINE:
        return list(enumerate(lines, 1))
    return [
        (number, stretch)
        for number, line in enumerate(lines, 1)
        if form == "lines" or line != notebooks.FILLER
        for stretch in stretches(line)
    ]


def _is_by_line(data: bytes, text: str) -> bool:
    """Whether git's lines of the bytes are the lines of the text, and short enough to show."""
    same_lines = b"\0" not in data and data.count(b"\n") == text.count("\n") and bool(data) == bool(text)
    return same_lines and data.endswith(b"\n") == text.endswith("\n") and max(map(len, text.split("\n"))) <= LONG_LINE


def _joined(lines: list[Line]) -> bytes:
    return "".join(f"{text}\n" for _, text in lines).encode()
