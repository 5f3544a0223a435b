"""What an agent can look at: this repository's objects at this change's two commits, and its lessons."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

from pydantic import BaseModel

from app.engine.prompt import fence
from app.engine.tools import Call, Tool, ToolError
from app.review.findings import anchors
from app.review.panel.lookup_arguments import Files, Lines, Query, Search, Symbol
from app.review.records import lessons
from app.review.records.spaces import Space
from app.review.text.wording import phrase
from app.source import globs, searching
from app.source.diff.change import Change, render
from app.source.formats import notebooks
from app.source.git.programs import SourceError
from app.source.shown import Hits, Shown
from app.source.snapshot import Match, Snapshot
from app.source.symbols import lookup as symbols
from app.source.symbols.excerpts import WIDEST_LINE, clipped, enclosing, numbered
from app.source.symbols.outline import File, is_test
from app.store.database import Database

MAX_LINES, USUAL_LINES = 400, 150  # the second when no last line is given
MAX_MATCHES, MAX_REFERENCES, MAX_COUNTED = 30, 20, 400
MAX_PATHS, MAX_OTHER_FILES = 300, 20
MAX_CHARACTERS = 50_000
ROOM = MAX_CHARACTERS - 1000  # for a file's lines
MAX_CONTEXT = 40  # lines on each side of a match
CONTEXT_LINES, MAX_CONTEXT_LINES = 60, 120  # shared among a search's matches: usually, and if the model asks for more
MATCH_WIDTH = 240

_say = partial(phrase, "lookups.j2")


@dataclass(frozen=True)
class Lookups:
    db: Database
    space: Space
    change: Change
    in_dossier: Mapping[str, set[int]] = field(default_factory=dict)
    by_run: dict[int, Shown] = field(default_factory=dict)  # a helper has the dossier, but not its caller's results

    def all(self, *, with_lessons: bool = True) -> list[Tool[Any]]:
        tools = [
            _tool(self.read_file, Lines),
            _tool(self.list_files, Files),
            _tool(self.search, Search),
            _tool(self.find_symbol, Symbol),
            _tool(self.view_diff, Files),
        ]
        return [*tools, _tool(self.recall, Query)] if with_lessons else tools

    async def read_file(self, wanted: Lines, call: Call) -> str:
        path, text = await anchors.read(self.change, wanted.path, wanted.side or "head")
        lines, start = text.removesuffix("\n").split("\n"), max(wanted.start or 1, 1)
        if start > len(lines):
            raise ToolError(f"The file has {len(lines)} lines.")
        end = min(wanted.end if wanted.end and wanted.end >= start else len(lines), len(lines))
        filler = notebooks.FILLER if notebooks.is_notebook(path) else None
        numbers = [number for number in range(start, end + 1) if lines[number - 1] != filler]
        width = max(WIDEST_LINE, ROOM // (2 * len(numbers) or 1))  # a long line can be read by asking for it alone
        fitting = _fitting(lines, numbers[: MAX_LINES if wanted.end else USUAL_LINES], width)
        last = end if fitting == numbers else numbers[len(fitting)] - 1
        left_out = [] if wanted.side == "base" else self._shown(call).take_range(path, lines, fitting)
        text = numbered(lines, set(fitting).difference(*left_out), width)
        return _say(
            "lines", path=path, text=text, first=start, last=last, total=len(lines), wanted=end, left_out=left_out
        )

    async def list_files(self, files: Files, _: Call) -> str:
        paths = await self._head.paths()
        found = await asyncio.to_thread(_matching, paths, files.glob)
        if len(found) <= 1:
            await self._head.check_reach(f"{_as_meant(files.glob, paths)}/")
        if len(found) <= (MAX_PATHS if files.glob else 50):
            return "\n".join(found) or "No file matches."
        depth = files.glob.partition("*")[0].count("/") + 1
        folders = Counter("".join(re.split(r"(?<=/)", path)[:depth]) for path in found)
        listed = [f"{name} ({number} files)" if name.endswith("/") else name for name, number in folders.items()]
        return f"{len(found)} files, by folder:\n" + "\n".join(listed[:MAX_PATHS])

    async def search(self, search: Search, call: Call) -> str:
        glob = search.glob and _as_meant(search.glob, await self._head.paths())
        result = await searching.find(self._head, search.pattern, glob or None, MAX_COUNTED, search.regex)
        unsearched = await self._head.unsearched(glob or None)
        if not result.matches:
            await self._head.check_reach(f"{glob}/")
            return _say("not_found", result=result, unsearched=unsearched)
        found = sorted(result.matches, key=lambda match: is_test(match.path))
        share = min(CONTEXT_LINES // (2 * len(found) or 1), 8)
        most = min(MAX_CONTEXT_LINES // (2 * min(len(found), MAX_MATCHES)), MAX_CONTEXT)
        context = share if search.context is None else min(max(search.context, 0), most)
        texts = await self._head.read_many({match.path for match in found[:MAX_MATCHES]} if context else [])
        files = {path: File(path, text) for path, text in texts.items()}
        hits = await asyncio.to_thread(_around, found[:MAX_MATCHES], files, context)
        trimmed = self._shown(call).take_hits(hits)
        listing = _listing(found, MAX_MATCHES, {each.file.path: each for each in trimmed})
        return _say("found", result=result, unsearched=unsearched, shown=listing, is_trimmed=trimmed != hits)

    async def find_symbol(self, symbol: Symbol, _: Call) -> str:
        definitions, references = await symbols.look_up(self._head, symbol.name)
        return _say("symbol", definitions=definitions, references=_listing(references, MAX_REFERENCES, {}))

    async def view_diff(self, files: Files, _: Call) -> str:
        chosen = [self.change.by_path[path] for path in _matching([f.path for f in self.change.files], files.glob)]
        notes = [f"## {file.path} (not shown: {file.exempt or file.unreadable})" for file in chosen if not file.hunks]
        diff = await asyncio.to_thread(render, self.change, [hunk for file in chosen for hunk in file.hunks])
        return "\n".join([diff, *notes]).strip() or "No changed file matches."

    async def recall(self, query: Query, _: Call) -> str:
        async with self.db.workspace(self.space.workspace_id) as tx:
            taught = await lessons.of(tx, self.space.repository_id)
        words = set(re.findall(r"\w+", query.query.casefold()))
        texts = [f"L{each.id} {' '.join(each.paths)} {each.about}: {each.text}" for each in taught]
        scored = sorted(((sum(word in text.casefold() for word in words), text) for text in texts), reverse=True)
        return "\n".join(text for score, text in scored[:10] if score) or "No lesson matches."

    def _shown(self, call: Call) -> Shown:
        if call.run_id not in self.by_run:
            self.by_run[call.run_id] = Shown(self.in_dossier)
        return self.by_run[call.run_id]

    @property
    def _head(self) -> Snapshot:
        return Snapshot(self.change.git_dir, self.change.head)


def _tool(method: Callable[[Any, Call], Awaitable[str]], arguments: type[BaseModel]) -> Tool[Any]:
    async def run(given: BaseModel, call: Call) -> str:
        try:
            text = await method(given, call)
        except SourceError as error:
            raise ToolError(str(error)) from None
        more = "\nCut short: ask for less." if len(text) > MAX_CHARACTERS else ""
        return fence(method.__name__, text[:MAX_CHARACTERS]) + more

    return Tool(method.__name__, _say(method.__name__), arguments, run)


def _as_meant(glob: str, paths: Sequence[str]) -> str:
    """Without the `a/` or `b/` of git's diffs, and with a list in braces."""
    glob = glob.strip()
    if glob.startswith(("a/", "b/")) and not any(path.startswith(glob[:2]) for path in paths):
        glob = glob[2:]
    if "," in glob and "{" not in glob and glob not in paths:
        return "{" + ",".join(each.strip() for each in glob.split(",")) + "}"
    return glob


def _matching(paths: Sequence[str], glob: str) -> list[str]:
    if (glob := _as_meant(glob, paths)) in ("", ".") or glob in paths:
        return [glob] if glob in paths else list(paths)
    try:
        pattern = globs.check(glob)
    except ValueError as error:
        raise ToolError(f"The glob cannot be used: {error}.") from None
    return [path for path in paths if globs.matches(path, [pattern])]


def _fitting(lines: Sequence[str], numbers: Sequence[int], width: int) -> list[int]:
    lengths = accumulate(len(numbered(lines, [number], width)) + 1 for number in numbers)
    return [number for number, length in zip(numbers, lengths, strict=True) if length <= ROOM]


def _around(found: Sequence[Match], files: Mapping[str, File], context: int) -> list[Hits]:
    """In each of these files, the matches with their function's first line and their neighbours."""
    hits = []
    for path, file in files.items():
        matched = {match.line for match in found if match.path == path}
        if max(matched) <= len(file.lines):
            around = {number for line in matched for number in enclosing(file, line, line, 2 * context + 1)}
            hits.append(Hits(file, matched, around - matched))
    return hits


def _listing(found: Sequence[Match], most: int, hits: Mapping[str, Hits]) -> str:
    """By file, with the lines around them where `hits` has those."""
    by_path = defaultdict(list)
    for match in found[:most]:
        by_path[match.path].append(f"{match.line}:{clipped(match.text, MATCH_WIDTH)}")
    shown = {path: "\n".join(lines) for path, lines in by_path.items()}
    for path, each in hits.items():
        shown[path] = numbered(each.file.lines, each.matched | each.around, MATCH_WIDTH)
    rest = Counter(match.path for match in found[most:]).most_common(MAX_OTHER_FILES)
    return _say("matches", files=shown, rest=rest, stopped=len(found) >= MAX_COUNTED)
