"""Asking git what differs between two commits."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from app.source.git import SourceError, decode, decode_path, git
from app.source.hunks import CONTEXT, Row
from app.source.objects import MAX_FILE_BYTES, SUBMODULE, Entry
from app.source.secrets import mask

MAX_FILES = 20_000
MAX_DIFF_BYTES = 32 * 2**20
_RENAME_CANDIDATES = 2000  # beyond this many, only files that moved unchanged are seen as renamed
_STATUSES = {"A": "added", "D": "removed", "R": "renamed"}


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
    def oids(self) -> list[str]:
        return [entry.oid for entry in (self.old, self.new) if entry and entry.mode != SUBMODULE]

    @property
    def edited(self) -> bool:
        return not (self.old and self.new and self.old.oid == self.new.oid)


async def pairs(git_dir: Path, base: str, head: str) -> list[Pair]:
    command = ("diff-tree", "-r", "-z", "--ignore-submodules=none", base, head)
    # Counting first is cheap, and a small tree can name millions of files.
    names = await git(git_dir, *command, "--name-only", cut_at=MAX_FILES * 1000)
    if names.count(b"\0") > MAX_FILES or len(names) > MAX_FILES * 1000:
        raise SourceError(f"The change touches more than the limit of {MAX_FILES:,} files. Split it up.")
    config = {"core.bigFileThreshold": str(MAX_FILE_BYTES)}
    output = await git(git_dir, *command, "--raw", "--numstat", "-M", f"-l{_RENAME_CANDIDATES}", config=config)
    return await asyncio.to_thread(_parse_pairs, output)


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
        old, new = (Entry(mode, oid) if int(mode) else None for mode, oid in ((old_mode, old_oid), (new_mode, new_oid)))
        added, removed = (int(count.replace(b"-", b"0")) for count in field.split(b"\t")[:2])
        status = _STATUSES.get(status[0], "modified")
        found.append(Pair(path, old_path, status, old, new, added, removed, field.startswith(b"-")))
    return found


async def patches(git_dir: Path, wanted: Sequence[Pair]) -> dict[str, bytes]:
    """Each pair's patch, by path.

    The blobs are compared under numbers in two flat trees. So no path needs unquoting, no attribute applies,
    and files that nobody will read cost nothing.
    """
    if not wanted:
        return {}
    listings = [
        "".join(f"100644 blob {e.oid}\t{n}\n" for n, e in enumerate(side) if e and e.mode != SUBMODULE) + "\n"
        for side in ([pair.old for pair in wanted], [pair.new for pair in wanted])
    ]
    trees = (await git(git_dir, "mktree", "--batch", stdin="".join(listings).encode())).split()
    options = ("--text", f"-U{CONTEXT}", "--no-renames", "--indent-heuristic", "--no-ext-diff", "--no-textconv")
    output = await git(git_dir, "diff-tree", *options, *trees, cut_at=MAX_DIFF_BYTES)
    if len(output) > MAX_DIFF_BYTES:
        raise SourceError(f"The change's diff is over the limit of {MAX_DIFF_BYTES >> 20} MB. Split it up.")
    parts = re.split(rb"\ndiff --git a/(\d+) b/\d+(?=\n)", b"\n" + output.removesuffix(b"\n"))
    return {wanted[int(number)].path: patch for number, patch in zip(parts[1::2], parts[2::2], strict=True)}


def sections(patch: bytes) -> list[tuple[str, list[Row]]]:
    """The heading and the rows of each of git's hunks, with credentials masked.

    This reads bytes, because keys are made of the lines as committed, and unidiff takes only text.
    """
    found = []
    for section in patch.split(b"\n@@ ")[1:]:
        header, *lines = section.split(b"\n")
        numbers = re.match(rb"-(\d+)\S* \+(\d+)\S* @@ ?", header)
        assert numbers
        base, head = int(numbers[1]), int(numbers[2])
        texts = mask(decode(b"\n".join(line[1:] for line in lines))).split("\n")
        rows: list[Row] = []
        for line, text in zip(lines, texts, strict=True):
            mark = chr(line[0])
            if mark == "\\":
                rows[-1] = rows[-1]._replace(digest=rows[-1].digest + b"\n\\", ends_line=False)
                continue
            rows.append(Row(mark, base, head, text.removesuffix("\r").removeprefix("\ufeff"), line))
            base, head = base + (mark != "+"), head + (mark != "-")
        # Git cuts a heading at 80 bytes, which could leave half a credential that nothing would recognise.
        heading = re.match(r"[\w .,:<>()\[\]*&$-]*", mask(decode(header[numbers.end() :])))
        found.append((re.sub(r"[\w-]{40,}.*", "", heading[0]).strip(" :(,") if heading else "", rows))
    return found
