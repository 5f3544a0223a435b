"""The text on both sides of every file that a change edits, exempt or not. Nothing here is masked."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from app.source.bounded import Files
from app.source.diff.change import Change
from app.source.diff.file_change import FileChange
from app.source.formats.text import decoded, is_binary
from app.source.git.objects import blob_pairs, sizes

MAX_BYTES = 100 * 2**20  # GitHub takes no larger file


@dataclass(frozen=True)
class Edit:
    file: FileChange
    before: str  # empty if the file is new, or was binary
    after: str
    added: set[int]  # the numbers of the lines of `after` that are nowhere in `before`


async def edited_files(change: Change) -> AsyncIterator[Files[FileChange]]:
    """Yields the edited files in batches, to bound memory. A notebook comes whole, with its outputs."""
    files = [file for file in change.files if file.blob not in ("", file.old_blob) and file.exempt != "binary"]
    size = await sizes(change.git_dir, (oid for file in files for oid in (file.old_blob, file.blob) if oid))
    small = {oid: length for oid, length in size.items() if length <= MAX_BYTES}
    async for batch in blob_pairs(change.git_dir, [(file, file.old_blob, file.blob) for file in files], small):
        yield batch


def edits(files: Files[FileChange]) -> list[Edit]:
    """Leaves out the files that have no text at head."""
    return [edit for file in files if (edit := _edit(*file))]


def _edit(file: FileChange, old: bytes, new: bytes) -> Edit | None:
    before, after = ("" if is_binary(file.path, data) else decoded(data) for data in (old, new))
    known = {line.removesuffix("\r") for line in before.split("\n")}
    added = {number for number, line in enumerate(after.split("\n"), 1) if line.removesuffix("\r") not in known}
    return Edit(file, before, after, added) if after else None
