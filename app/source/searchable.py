"""A commit in the form that `git grep` can search.

Git cannot read what was not downloaded, takes UTF-16 for binary, and sees a notebook as JSON. Where a commit has such
files, a scratch repository holds a copy of it that lacks the first kind and has the others as text.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from app.source import bounded
from app.source.formats.exempt import is_media, is_named_as_text
from app.source.formats.notebooks import is_notebook
from app.source.formats.text import readable_files, size_limit
from app.source.git import objects
from app.source.git.programs import decode_path, encode_path, git, make_repository

_MOST_KEPT = 32
# A NUL, or a byte that cannot stand there in UTF-8.
_NOT_UTF8 = r"[\x00\xf8-\xff]|[\xc0-\xf7](?![\x80-\xbf])|[\x80-\xbf](?<![\x80-\xff].)"


@dataclass(frozen=True)
class Searchable:
    git_dir: Path
    sha: str
    left_out: list[str]  # large files that were not downloaded, and may be text
    scratch: TemporaryDirectory[str] | None = field(default=None, repr=False)  # deleted once nobody holds this


_kept: dict[tuple[Path, str], asyncio.Task[Searchable]] = {}


async def of(git_dir: Path, sha: str) -> Searchable:
    task = _kept.pop((git_dir, sha), None)
    if not task or (task.done() and (task.cancelled() or task.exception())):
        task = asyncio.create_task(_make(git_dir, sha))
    _kept[git_dir, sha] = task
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return await asyncio.shield(task)


def forget(git_dir: Path, sha: str) -> None:
    _kept.pop((git_dir, sha), None)


async def _make(git_dir: Path, sha: str) -> Searchable:
    absent = await objects.absent(git_dir, sha)
    if wanted := {oid for path, oid in absent.items() if is_named_as_text(path)}:
        await objects.download(git_dir, wanted)
        absent = await objects.absent(git_dir, sha)
    found = Searchable(git_dir, sha, [path for path in absent if not is_media(path)])
    if absent:
        found = await _rewritten(found, dict.fromkeys(absent))
    command = ("grep", "-l", "-z", "-a", "-P", _NOT_UTF8, found.sha)
    listing, paths = await asyncio.gather(git(found.git_dir, *command, ok=(0, 1)), objects.names(git_dir, sha))
    odd = {decode_path(name[len(sha) + 1 :]) for name in listing.split(b"\0")[:-1]}
    odd = {path for path in odd if not is_media(path)} | set(filter(is_notebook, set(paths) - absent.keys()))
    texts: dict[str, bytes] = {}
    async for files in objects.read_batches(git_dir, sha, odd, size_limit):
        decoded, _ = await bounded.process(git_dir, readable_files, files)  # the rest are searched as they are
        texts |= {path: text.encode() for path, text in decoded}
    return await _rewritten(found, texts) if texts else found


async def _rewritten(source: Searchable, files: Mapping[str, bytes | None]) -> Searchable:
    """With these contents, and without the files that have None."""
    scratch = source.scratch or TemporaryDirectory(prefix="quorum-")
    if not source.scratch:
        make_repository(Path(scratch.name), borrows_from=source.git_dir)
    script = [b"commit refs/heads/text\nmark :1\ncommitter <> 0 +0000\ndata 0\nfrom %s\n" % source.sha.encode()]
    for path, data in files.items():
        name = b'"%s"' % b"".join(b"\\%03o" % byte for byte in encode_path(path))
        script.append(b"D %s\n" % name if data is None else b"M 644 inline %s\ndata %d\n%s\n" % (name, len(data), data))
    made = await git(
        Path(scratch.name), "fast-import", "--quiet", "--force", stdin=b"".join(script) + b"\nget-mark :1\n"
    )
    return Searchable(Path(scratch.name), made.decode().strip(), source.left_out, scratch)
