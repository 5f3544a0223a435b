"""Diffs the two sides of text files, as lines, as notebook cells or as packages."""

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
class TextDiff:
    form: Form = "lines"
    notes: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    base_text: str = ""
    head_text: str = ""
    compared: tuple[bytes, bytes] | None = None  # what to compare, where git's lines are not the lines shown


async def diff_all(git_dir: Path, files: Sequence[Sides]) -> list[TextDiff]:
    diffs, patches = await asyncio.gather(
        asyncio.to_thread(lambda: [_prepare(file) for file in files]),
        compare.compare(git_dir, {index: (file.old, file.new) for index, file in enumerate(files)}),
    )
    shown = patches | await compare.compare(git_dir, {n: r.compared for n, r in enumerate(diffs) if r.compared})

    def finish() -> None:
        for index, diff in enumerate(diffs):
            diff.regions = compare.regions(patches[index])
            if diff.form != "packages":
                # Split here, a file at a time: Python would keep the memory of a whole batch's lines for good.
                before, after = _lines(diff.base_text, diff.form), _lines(diff.head_text, diff.form)
                diff.sections = compare.sections(shown[index], before, after)

    await asyncio.to_thread(finish)
    return diffs


def _prepare(file: Sides) -> TextDiff:
    """Decodes and masks both sides, and chooses the form in which they are shown."""
    old = b"" if file.as_new else file.old
    if is_lock_file(file.path) and (found := lock_files.differences(file.path, decoded(old), decoded(file.new))):
        packages, usual = found
        note = "lock file, as the packages that differ" + (
            f"; unless it says otherwise, a new one has {usual}" if usual else ""
        )
        return TextDiff("packages", [note], [("", rows) for rows in packages] if file.new else [])
    before, after = readable(file.path, old), readable(file.path, file.new)
    diff = TextDiff(base_text=before, head_text=after)
    if notebooks.is_notebook(file.path) and (after or before).startswith((notebooks.FILLER, "# %%")):
        diff.form, diff.notes = "cells", ["notebook, as its cells without outputs"]
    if not is_utf8(file.new):
        diff.notes.append("no longer saved as plain UTF-8" if old and is_utf8(old) else "not saved as plain UTF-8")
    if file.as_new or diff.form == "cells" or not (_is_by_line(old, before) and _is_by_line(file.new, after)):
        diff.compared = _joined(_lines(before, diff.form)), _joined(_lines(after, diff.form))
    return diff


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
