"""Diffs the two sides of text files, as lines, as notebook cells or as packages."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.source.bounded import Files
from app.source.diff import compare, lock_files
from app.source.diff.compare import Line, Section
from app.source.diff.file_change import FileChange, Form
from app.source.diff.hunks import Hunk, cut, note_hunk
from app.source.formats.exempt import is_lock_file
from app.source.formats.notebooks import FILLER, is_notebook
from app.source.formats.text import ELLIPSIS, LONG_LINE, decoded, is_utf8, readable, stretches, why_not_text
from app.source.git.objects import REGULAR, SUBMODULE, SYMLINK
from app.source.secrets.masking import BREAK, mask

SMALL_CHARS = 50_000  # of changed lines; more is no small change, however few they are
# SOPS encrypts a file's values, and leaves its keys and a table of its own as text.
_SOPS_VALUE, _SOPS_TABLE = "ENC[AES256_GCM,", re.compile(r'(?m)^(sops:|[ \t]*+"sops":|sops_mac=|\[sops\])')


@dataclass
class TextDiff:
    notes: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    base_text: str = ""
    head_text: str = ""
    compared: tuple[bytes, bytes] | None = None  # what to compare, where git's lines are not the lines shown


async def diff_all(git_dir: Path, batch: Files[FileChange]) -> list[FileChange]:
    """Gives each file its hunks, or the reason why it has none."""
    texts = await asyncio.to_thread(_only_texts, batch)
    diffs, patches = await asyncio.gather(
        asyncio.to_thread(lambda: [_prepare(*text) for text in texts]),
        compare.compare(git_dir, {index: (old, new) for index, (_, old, new) in enumerate(texts)}),
    )
    shown = patches | await compare.compare(git_dir, {n: r.compared for n, r in enumerate(diffs) if r.compared})

    def finish() -> None:
        for index, ((file, _, _), diff) in enumerate(zip(texts, diffs, strict=True)):
            if file.form != "packages":
                # Split here, a file at a time: Python would keep the memory of a whole batch's lines for good.
                before, after = _lines(diff.base_text, file.form), _lines(diff.head_text, file.form)
                diff.sections = compare.sections(shown[index], before, after)
            add_hunks(file, diff)
            if file.hunks and not file.opaque:  # GitHub shows no diff of what git takes for binary
                file.regions = compare.regions(patches[index])

    await asyncio.to_thread(finish)
    return [file for file, _, _ in batch]


def add_hunks(file: FileChange, diff: TextDiff) -> None:
    """Cuts the diff into hunks, unless its size shows that the file is exempt or cannot be read."""
    changed = [row for _, rows in diff.sections for row in rows if row.mark != " "]
    added = [row for row in changed if row.mark == "+"]
    stretched = (row.text for row in added if ELLIPSIS in (row.text[:1], row.text[-1:]))
    if sum(len(text) for text in stretched if file.form != "cells" or BREAK not in text) > SMALL_CHARS:
        if file.guess and (file.is_known or file.guess.reason in ("generated", "data")):
            file.exempt = "minified"
        else:
            file.unreadable = f"it adds over {SMALL_CHARS:,} characters on very long lines"
        return
    if file.guess and file.is_known and sum(len(row.text) for row in changed) > SMALL_CHARS:
        file.exempt = file.guess.reason
        return
    notes = [file.note, *diff.notes]
    if file.as_new:
        notes.append("shown whole, since it was not read before")
    if added and len({row.digest.endswith(b"\r") for row in changed if row.ends_line}) > 1:
        notes.append("mixed or changed line endings")
    if not changed and not any(notes):
        notes.append("only a byte order mark or the last line break changes" if file.old and file.new else "empty")
    elif not changed and file.old and file.new and file.edited and file.form != "lines":
        notes.append("none of them differs")
    if file.opaque:
        file.additions, file.deletions = len(added), len(changed) - len(added)
    if any(_SOPS_VALUE in row.text for row in added) and _SOPS_TABLE.search(diff.head_text):
        # The hunks are still read, since the rest of such a file is plain text.
        file.mark_not_text("encrypted", was_text=False)
    note = mask("; ".join(filter(None, notes)))
    file.hunks = _hunks(file, diff, note)
    file.note = note


def _hunks(file: FileChange, diff: TextDiff, note: str) -> list[Hunk]:
    hunks = cut(file.path, diff.sections, diff.head_text)
    if file.new and file.new.mode == SYMLINK and not file.old:
        return [replace(hunk, key=f"{hunk.key}-link", edit=f"{hunk.edit}-link") for hunk in hunks]
    if not hunks or (file.new and (file.old_path or file.new.mode != (file.old.mode if file.old else REGULAR))):
        # A rename or a new mode needs reading even when the lines beside it were read before.
        commit = file.new.oid if file.new and file.new.mode == SUBMODULE else ""
        text = file.note or (f"empty file {file.status}" if note == "empty" else note)
        hunks.insert(0, note_hunk(file.path, text, file.status + commit))
    return hunks


def _only_texts(batch: Files[FileChange]) -> Files[FileChange]:
    """Marks the files that are not text, and returns the others."""
    texts = []
    for file, old, new in batch:
        old_path = file.old_path or file.path
        old_reason = why_not_text(old_path, old)
        if reason := why_not_text(file.path, new) if file.new else old_reason:
            file.mark_not_text(reason, was_text=bool(old) and not old_reason)
        else:
            file.as_new |= bool(old_reason) or (is_notebook(old_path) and not is_notebook(file.path))
            texts.append((file, old, new))
    return texts


def _prepare(file: FileChange, old: bytes, new: bytes) -> TextDiff:
    """Decodes and masks both sides, and chooses the form in which they are shown."""
    old = b"" if file.as_new else old
    if is_lock_file(file.path) and (found := lock_files.differences(file.path, decoded(old), decoded(new))):
        packages, usual = found
        file.form = "packages"
        unsaid = f"; unless it says otherwise, a new one has {usual}" if usual else ""
        return TextDiff(
            [f"lock file, as the packages that differ{unsaid}"], [("", rows) for rows in packages if file.new]
        )
    before, after = readable(file.path, old), readable(file.path, new)
    diff = TextDiff(base_text=before, head_text=after)
    if is_notebook(file.path) and (after or before).startswith((FILLER, "# %%")):
        file.form, diff.notes = "cells", ["notebook, as its cells without outputs"]
    if not is_utf8(new):
        diff.notes.append("no longer saved as plain UTF-8" if old and is_utf8(old) else "not saved as plain UTF-8")
    if file.as_new or file.form == "cells" or not (_is_by_line(old, before) and _is_by_line(new, after)):
        diff.compared = _joined(_lines(before, file.form)), _joined(_lines(after, file.form))
    return diff


def _lines(text: str, form: Form) -> list[Line]:
    lines = text.removesuffix("\n").split("\n") if text else []
    if form == "lines" and max(map(len, lines), default=0) <= LONG_LINE:
        return list(enumerate(lines, 1))
    return [
        (number, stretch)
        for number, line in enumerate(lines, 1)
        if form == "lines" or line != FILLER
        for stretch in stretches(line)
    ]


def _is_by_line(data: bytes, text: str) -> bool:
    """Whether git's lines of the bytes are the lines of the text, and short enough to show."""
    same_lines = b"\0" not in data and data.count(b"\n") == text.count("\n") and bool(data) == bool(text)
    return same_lines and data.endswith(b"\n") == text.endswith("\n") and max(map(len, text.split("\n"))) <= LONG_LINE


def _joined(lines: list[Line]) -> bytes:
    return "".join(f"{text}\n" for _, text in lines).encode()
