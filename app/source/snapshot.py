"""The files of one commit. All text that leaves here has its credentials masked."""

import asyncio
import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from app.source import bounded, globs, searchable
from app.source.formats.text import readable_files, size_limit, why_not_text
from app.source.git.objects import (
    MAX_FILE_BYTES,
    SUBMODULE,
    Entry,
    blob_of,
    blobs,
    entries,
    is_plain,
    names,
    read_batches,
    sizes,
)
from app.source.git.programs import Damaged, SourceError, checked_sha, damaged, decode, decode_path, encode_path, git
from app.source.secrets.masking import mask

MAX_PATTERN_CHARS = 20_000
MAX_MATCH_CHARS = 500
MAX_SEARCH_BYTES = 32 * 2**20
SEARCH_SECONDS = 10
MAX_EXPORT_BYTES = 2 * 2**30
_PATHS_PER_SEARCH = 1000
_MASKING_MARGIN = 4000  # a credential that the cut at MAX_MATCH_CHARS would halve is still seen whole


@dataclass(frozen=True, slots=True)
class Match:
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class Snapshot:
    git_dir: Path
    sha: str

    def __post_init__(self) -> None:
        checked_sha(self.sha)

    async def read(self, path: str) -> str | None:
        """A file's text, or None if there is no such file. A symbolic link's text is its target."""
        if not (entry := (await entries(self.git_dir, self.sha, [path])).get(path)):
            await self.check_reach(path)
            return None
        if entry.mode == SUBMODULE:
            return f"Subproject commit {entry.oid}\n"
        size = await sizes(self.git_dir, [entry.oid])
        if size[entry.oid] > size_limit(path):
            raise SourceError(f"{path} is too large to read: the limit is {size_limit(path) >> 20} MB.")
        [data] = [batch[entry.oid] async for batch in blobs(self.git_dir, size)]
        texts, failed = await bounded.process(self.git_dir, readable_files, [(path, b"", data)])
        if failed:
            raise SourceError(f"{path} cannot be read: {bounded.TOO_COSTLY}.")
        if not texts:
            raise SourceError(f"{path} is not text: it is {why_not_text(path, data)}.")
        return dict(texts)[path]

    async def read_many(self, paths: Iterable[str]) -> dict[str, str]:
        """Their texts in the order asked, without links and the files that are absent, binary or too large."""
        paths, texts = list(paths), dict[str, str]()
        async for files in read_batches(self.git_dir, self.sha, paths, size_limit):
            found, _ = await bounded.process(self.git_dir, readable_files, files)
            texts.update(found)
        return {path: texts[path] for path in paths if path in texts}

    async def check_reach(self, path: str) -> None:
        """Raises SourceError if the path, or a glob, leads into a submodule."""
        path = path.removeprefix("./").lstrip("/")
        folders = [path[: slash.start()] for slash in re.finditer("/", path[:4096])]
        for folder, entry in (await entries(self.git_dir, self.sha, folders)).items():
            if entry.mode == SUBMODULE:
                raise SourceError(f"{folder} is a submodule. Its files are in another repository, out of reach.")

    async def download(self, paths: Collection[str]) -> None:
        """Makes these files present for a program that reads the repository by itself."""
        await sizes(self.git_dir, filter(None, map(blob_of, (await entries(self.git_dir, self.sha, paths)).values())))

    async def unsearched(self, glob: str | None = None) -> list[str]:
        """The files that `search` does not look in: large ones whose names do not say that they are text."""
        paths = (await searchable.of(self.git_dir, self.sha)).left_out
        return [path for path in paths if not glob or globs.matches(path, [glob])]

    async def paths(self) -> list[str]:
        return await names(self.git_dir, self.sha)

    async def search(
        self,
        patterns: Sequence[str],
        regex: bool = False,
        word: bool = False,
        ignore_case: bool = False,
        glob: str | None = None,
        limit: int = 200,
    ) -> list[Match]:
        """Lines that match any pattern, by path and line. Regular expressions are Perl's."""
        request = "\n".join(filter(None, patterns))
        if len(request) > MAX_PATTERN_CHARS or "\0" in request:
            raise SourceError(f"A search may have at most {MAX_PATTERN_CHARS:,} characters, and no NUL.")
        if not request.strip():
            return []
        flags = ["-I", "-n", "-z", "--no-color", "--no-column", "-P" if regex else "-F"]
        flags += ["-w"] * word + ["-i"] * ignore_case
        scope = await self._scope(glob) if glob else [[]]
        try:
            return await self._grep(flags, request, scope, limit)
        except Damaged:
            searchable.forget(self.git_dir, self.sha)
            raise damaged(self.git_dir) from None
        except SourceError as error:
            if regex and error.detail:
                raise SourceError(f"The search failed: {error.detail}") from None
            raise

    async def _grep(self, flags: list[str], request: str, scope: list[list[bytes]], limit: int) -> list[Match]:
        source = await searchable.of(self.git_dir, self.sha)
        command = ["grep", *flags, "-f", "-", source.sha, "--"]
        matches: list[Match] = []
        deadline = time.monotonic() + SEARCH_SECONDS
        for paths in scope:
            found = await git(
                source.git_dir,
                *command,
                *paths,
                stdin=request.encode(errors="replace"),
                ok=(0, 1),
                cut_at=min(MAX_SEARCH_BYTES, 2 * MAX_FILE_BYTES + 1000 * limit),
                cut_at_line=2 * limit,  # a path may hold a line break too
                timeout=max(1, round(deadline - time.monotonic())),
            )
            matches += await asyncio.to_thread(_matches, found, limit - len(matches))
            if len(matches) >= limit:
                break
        return matches

    async def _scope(self, glob: str) -> list[list[bytes]]:
        """The files that match, in batches for a command line, since git's own patterns follow other rules."""
        try:
            globs.check(glob)
        except ValueError as error:
            raise SourceError(f"The glob cannot be used: {error}.") from None
        paths = await self.paths()
        chosen = await asyncio.to_thread(lambda: [encode_path(path) for path in paths if globs.matches(path, [glob])])
        return [chosen[start : start + _PATHS_PER_SEARCH] for start in range(0, len(chosen), _PATHS_PER_SEARCH)]

    async def export(self, folder: Path) -> None:
        """Write the files as committed, whatever their attributes say. A link becomes a file that holds its target."""
        files: dict[str, list[tuple[str, Entry]]] = {}
        for path, entry in (await entries(self.git_dir, self.sha)).items():
            if entry.mode != SUBMODULE and is_plain(path) and ".git" not in path.lower().split("/"):
                files.setdefault(entry.oid, []).append((path, entry))
        wanted = await sizes(self.git_dir, files)
        if sum(size * len(files[oid]) for oid, size in wanted.items()) > MAX_EXPORT_BYTES:
            raise SourceError(f"The commit's files are over the limit of {MAX_EXPORT_BYTES >> 30} GB.")

        def write(batch: dict[str, bytes]) -> None:
            for oid, data in batch.items():
                for path, entry in files[oid]:
                    target = folder / os.fsdecode(encode_path(path))
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(data)
                    target.chmod(0o755 if entry.mode == "100755" else 0o644)

        try:
            folder.mkdir(parents=True, exist_ok=True)
            async for batch in blobs(self.git_dir, wanted):
                await asyncio.to_thread(write, batch)
        except OSError as error:
            raise SourceError(f"The commit's files could not be written out: {error.strerror}.") from error


def _matches(found: bytes, limit: int) -> list[Match]:
    places, texts = [], []
    for record in islice(re.finditer(rb"(?m)^[0-9a-f]{40}:([^\0]*+)\0(\d+)\0([^\n]*+)\n", found), max(limit, 0)):
        places.append((decode_path(record[1]), int(record[2])))
        texts.append(decode(record[3][: MAX_MATCH_CHARS + _MASKING_MARGIN]).removesuffix("\r"))
    masked = mask("\n".join(texts)).split("\n")
    return [Match(*place, text[:MAX_MATCH_CHARS]) for place, text in zip(places, masked, strict=False)]
