"""What a pull request changes: each file is cut into hunks, or carries the reason why it was not."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from app.source import bounded
from app.source.diff import parts
from app.source.diff.file_change import FileChange, changed_files, one_line
from app.source.diff.hunks import Hunk, show
from app.source.diff.text_diff import SMALL_CHARS, TextDiff, add_hunks, diff_all
from app.source.formats import exempt
from app.source.formats.exempt import Exemptions, Guess, is_data, is_lock_file, is_media, is_source
from app.source.formats.notebooks import is_notebook
from app.source.formats.text import is_condensed, size_limit, why_not_text
from app.source.git.objects import SUBMODULE, SYMLINK, blob_of, blob_pairs, names, start_of
from app.source.git.programs import SourceError, checked_sha

MAX_CHANGED_LINES = 200_000
MAX_DIFF_CHARS = 32 * 2**20
SMALL_LINES, SMALL_DATA_LINES = 400, 1000  # a change of up to this many is read whatever its name


@dataclass(frozen=True)
class Change:
    git_dir: Path
    base: str
    head: str
    files: list[FileChange]

    @cached_property
    def hunks(self) -> list[Hunk]:
        return [hunk for file in self.files for hunk in file.hunks]

    @cached_property
    def by_path(self) -> dict[str, FileChange]:
        """Renamed files are here under both names."""
        return {file.old_path: file for file in self.files if file.old_path} | {f.path: f for f in self.files}


async def load_change(
    git_dir: Path,
    base: str,
    head: str,
    rules_from: str | None = None,
    ignore: Sequence[str] = (),
    attributes_exempt: bool = True,
) -> Change:
    """The change from the merge base `base` to `head`. `rules_from` is the base branch's tip, if that is not `base`."""
    files, size = await changed_files(git_dir, checked_sha(base), checked_sha(head))
    tip = checked_sha(rules_from or base)
    paths = [path for file in files for path in (file.path, file.old_path) if path]
    exemptions = await exempt.load_exemptions(git_dir, tip, paths, ignore)
    exemptions = exemptions if attributes_exempt else exemptions.without_set_attributes()
    await asyncio.to_thread(_classify, files, size, exemptions)
    await _exempt_by_guess(git_dir, tip, [(file, file.guess) for file in files if file.guess and not file.exempt])
    wanted = []
    for file in (file for file in files if not file.exempt):
        blobs = blob_of(file.old), file.blob
        if not (file.edited or file.as_new or _changes_kind(file)):
            add_hunks(file, TextDiff())
        elif any(size.get(blob, 0) > size_limit(file.path) for blob in blobs):
            _mark_too_large(file, *[await start_of(git_dir, oid, exempt.SNIFF_BYTES) if oid else b"" for oid in blobs])
        else:
            wanted.append((file, *blobs))
    # Git's own count refuses most changes that are too large before any file is read.
    _check_limits(sum(file.additions + file.deletions for file, _, _ in wanted if not is_condensed(file.path)))
    by_path = {file.path: file for file in files}
    lines = chars = 0
    async for batch in blob_pairs(git_dir, wanted, size):
        read, failed = await bounded.process(git_dir, partial(diff_all, git_dir), batch)
        for file in failed:
            file.unreadable = bounded.TOO_COSTLY
        for file in read:
            by_path[file.path] = file  # a child process returns a copy
            lines += sum(len(hunk.span) for hunk in file.hunks)
            chars += parts.size(file.hunks)
        _check_limits(lines, chars)
    return Change(git_dir, base, head, list(by_path.values()))


def render(change: Change, hunks: Iterable[Hunk], context: Mapping[str, Mapping[int, str]] | None = None) -> str:
    """The hunks as a diff for a model. `context` holds further lines at head to show, by path and number."""
    keys, lines = {hunk.key for hunk in hunks}, []
    for file in change.files:
        if chosen := [hunk for hunk in file.hunks if hunk.key in keys]:
            status = {"added": "new", "removed": "deleted"}.get(file.status)
            notes = "; ".join(filter(None, (status, file.note)))
            lines.append(f"## {one_line(file.path)}" + (f" ({notes})" if notes else ""))
            lines.extend(show([hunk for hunk in chosen if hunk.rows], (context or {}).get(file.path)))
    return "\n".join(lines)


def _check_limits(lines: int, chars: int = 0) -> None:
    cure = "Split it up, or have the base branch ignore the files that need no review."
    if lines > MAX_CHANGED_LINES:
        raise SourceError(f"The change has more lines to read than the limit of {MAX_CHANGED_LINES:,}. {cure}")
    if chars > MAX_DIFF_CHARS:
        raise SourceError(f"The change's diff is over the limit of {MAX_DIFF_CHARS >> 20} MB. {cure}")


def _classify(files: list[FileChange], size: Mapping[str, int], exemptions: Exemptions) -> None:
    """Classifies each file by its path. One that moves into or out of an exempt place is reviewed."""
    # A file that is rewritten as it moves into vendor/ is no rename to git, but it keeps its name and rough size.
    gone = {file.path.rpartition("/")[2]: file for file in files if not (file.new or exemptions.reason(file.path))}
    for file in files:
        origin = file.old_path or file.path
        namesake = None if file.old else gone.get(file.path.rpartition("/")[2])
        if namesake and size.get(file.blob, 0) <= size.get(blob_of(namesake.old), 0) + SMALL_CHARS:
            origin = namesake.path
        declared, guess = exemptions.declared(file.path), exemptions.guess(file.path)
        was = exemptions.guess(origin)
        moves_in = not exemptions.reason(origin) and (declared or not was)
        is_link = file.new is not None and file.new.mode in (SYMLINK, SUBMODULE)
        if moves_in or (is_link and declared != "ignored"):
            continue
        is_alike = was.reason == guess.reason if was and guess else is_lock_file(origin) and is_lock_file(file.path)
        file.exempt, file.guess = declared, guess
        file.as_new = bool(file.old_path) and (bool(exemptions.declared(origin)) or not is_alike)


async def _exempt_by_guess(git_dir: Path, tip: str, guesses: list[tuple[FileChange, Guess]]) -> None:
    """A built-in name exempts only a large change, and only where the base branch has that path."""
    lines = Counter[Guess]()
    for file, guess in guesses:
        lines[guess] += max(file.additions + file.deletions, 1)
    known = set(await names(git_dir, tip, folders=True) if guesses else ())
    for file, guess in guesses:
        file.is_known = guess.path in known
        if file.is_known and lines[guess] > (SMALL_DATA_LINES if guess.reason == "data" else SMALL_LINES):
            file.exempt = guess.reason


def _changes_kind(file: FileChange) -> bool:
    """Whether a rename can have the same content read in another way, as from a.pdf to a.sh."""
    old_path = file.old_path or file.path
    return any(is_kind(old_path) != is_kind(file.path) for is_kind in (is_media, is_source, is_notebook))


def _mark_too_large(file: FileChange, old_start: bytes, new_start: bytes) -> None:
    name = "" if is_source(file.path) else file.path
    if reason := why_not_text(name, new_start or old_start):
        file.mark_not_text(reason, was_text=bool(old_start) and not why_not_text(name, old_start))
    elif file.guess and (file.is_known or is_data(file.path)):
        file.exempt = file.guess.reason
    elif not file.new:
        add_hunks(file, TextDiff(notes=["too large to show"]))
    else:
        file.unreadable = f"it is over the limit of {size_limit(file.path) >> 20} MB for a text file"
