"""Asking git what differs between two commits."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from app.source.diff.hunks import CONTEXT, Row
from app.source.git.objects import MAX_FILE_BYTES, Entry, blob_of, sizes
from app.source.git.programs import SourceError, decode, decode_path, git
from app.source.secrets.masking import mask

MAX_FILES = 20_000
_RENAME_CANDIDATES = 2000  # beyond this many, only files that moved unchanged are seen as renamed
_STATUSES = {"A": "added", "D": "removed", "R": "renamed"}
_HEADER = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?([^\n]*)")

Line = tuple[int, str]  # the number that it has in the file, and its text
Section = tuple[str, list[Row]]  # one of git's hunks, with the definition that git found above it
Region = tuple[range, range]  # the lines of one of GitHub's hunks, at base and at head


@dataclass(frozen=True)
class Pair:
    """A file before and after."""

    path: str
    old_path: str | None
    status: str
    old: Entry | None
    new: Entry | None
    additions: int
    deletions: int
    opaque: bool  # git would not count its lines: it holds a NUL, or is too large

    @property
    def entries(self) -> tuple[Entry | None, Entry | None]:
        return self.old, self.new

    @property
    def edited(self) -> bool:
        return not (self.old and self.new and self.old.oid == self.new.oid)


async def pairs(git_dir: Path, base: str, head: str) -> tuple[list[Pair], dict[str, int]]:
    """The files that differ, and the size of each of their blobs."""
    command = ("diff-tree", "-r", "-z", "--ignore-submodules=none", base, head)
    # Counting first is cheap, and a small tree can name millions of files.
    listing = await git(git_dir, *command, "--raw", cut_at=MAX_FILES * 1000)
    if listing.count(b"\0") > 2 * MAX_FILES or len(listing) > MAX_FILES * 1000:
        raise SourceError(f"The change touches more than the limit of {MAX_FILES:,} files. Split it up.")
    # Counting lines needs the blobs, which this downloads.
    records = [record[1:].decode().split() for record in listing.split(b"\0")[:-1:2]]
    oids = (blob_of(_entry(record[side], record[side + 2])) for record in records for side in (0, 1))
    size = await sizes(git_dir, filter(None, oids))
    config = {"core.bigFileThreshold": str(MAX_FILE_BYTES)}
    output = await git(git_dir, *command, "--raw", "--numstat", "-M", f"-l{_RENAME_CANDIDATES}", config=config)
    return await asyncio.to_thread(_parse_pairs, output), size


def _parse_pairs(output: bytes) -> list[Pair]:
    fields = iter(output.split(b"\0")[:-1])
    records, found = [], list[Pair]()
    for field in fields:
        if field.startswith(b":"):
            facts = field[1:].decode().split()
            old_path = decode_path(next(fields)) if facts[4][0] == "R" else None
            records.append((facts, decode_path(next(fields)), old_path))
            continue
        (old_mode, new_mode, old_oid, new_oid, status), path, old_path = records[len(found)]
        if old_path:
            next(fields), next(fields)
        old, new = _entry(old_mode, old_oid), _entry(new_mode, new_oid)
        added, removed = (int(count.replace(b"-", b"0")) for count in field.split(b"\t")[:2])
        status = _STATUSES.get(status[0], "modified")
        found.append(Pair(path, old_path, status, old, new, added, removed, field.startswith(b"-")))
    return found


def _entry(mode: str, oid: str) -> Entry | None:
    return Entry(mode, oid) if int(mode) else None


async def compare(git_dir: Path, contents: Mapping[int, tuple[bytes, bytes]]) -> dict[int, bytes]:
    """The patch of each pair of contents. They are compared under their numbers, so no path needs unquoting."""
    if not contents:
        return {}

    def write(folders: list[Path]) -> None:
        for side, folder in enumerate(folders):
            folder.mkdir()
            for number, sides in contents.items():
                (folder / str(number)).write_bytes(sides[side])

    options = ("--no-index", "--text", f"-U{CONTEXT}", "--no-renames", "--indent-heuristic", "--no-ext-diff")
    with TemporaryDirectory(prefix="quorum-") as scratch:
        folders = [Path(scratch, "old"), Path(scratch, "new")]
        await asyncio.to_thread(write, folders)
        output = await git(git_dir, "diff", *options, "--no-textconv", *map(str, folders), ok=(0, 1))
    parts = re.split(rb'\ndiff --git [^\n]*/(\d+)"?(?=\n)', b"\n" + output.removesuffix(b"\n"))
    patches = dict.fromkeys(contents, b"") | dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
    # Git exits with 1 for a difference and for some failures alike.
    if any(old != new and not patches[number] for number, (old, new) in contents.items()):
        raise SourceError("The change's files could not be compared.")
    return patches


def regions(patch: bytes) -> list[Region]:
    def lines(start: bytes, count: bytes | None) -> range:
        return range(int(start), int(start) + int(count or 1))

    return [(lines(found[1], found[2]), lines(found[3], found[4])) for found in _HEADER.finditer(patch)]


def sections(patch: bytes, before: Sequence[Line], after: Sequence[Line]) -> list[Section]:
    """The patch says which lines differ, and `before` and `after` how they read.

    This takes bytes, because keys are made of the lines as committed, and unidiff takes only text.
    """
    found = []
    parts = _HEADER.split(patch)
    for old_start, new_start, heading, body in zip(parts[1::6], parts[3::6], parts[5::6], parts[6::6], strict=True):
        old, new = int(old_start) - 1, int(new_start) - 1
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


def _heading(found: bytes) -> str:
    """The start of a hunk's heading. Git cuts it at 80 bytes, which could leave half a credential unmasked."""
    words = re.split(r"[^\w .,:<>()\[\]*&$-]|[\w-]{40}", mask(decode(found)))[0]
    return words.strip(" :(,")
