"""What an agent can look at: this repository at this change's two commits, its lessons, and linked repositories."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from typing import Any, cast

from pydantic import AliasChoices, BaseModel, Field, create_model, model_validator
from pydantic.json_schema import SkipJsonSchema

from app.engine.tools import Call, Tool, ToolError
from app.engine.wording import fence
from app.review.findings import anchors
from app.review.findings.linked import Linked
from app.review.storage import lessons
from app.review.storage.findings import SIDES, Side
from app.review.storage.spaces import Space
from app.review.text.wording import phrase
from app.source import globs, searching
from app.source.diff.change import Change, render
from app.source.formats import notebooks
from app.source.git.programs import SourceError
from app.source.searching import Match
from app.source.secrets.masking import MASK, mask_tokens
from app.source.snapshot import Snapshot
from app.source.symbols.lookup import look_up
from app.source.symbols.outline import WIDEST_LINE, File, clipped, is_test, numbered
from app.store.database import Database

MAX_MATCHES, MAX_COUNTED = 60, 5000  # those past the first are only counted, by file
MAX_PATHS, MAX_OTHER_FILES = 300, 60
MAX_CHARACTERS = 58_000  # of one result
MAX_CODE = MAX_CHARACTERS - 6000  # characters, of those
CONTEXT_LINES, MOST_UNASKED = 30, 5  # if the model names no context: shared among the matches, and on each side of one
MATCH_WIDTH = 240
TAKE_A_REPOSITORY = "read_file", "list_files", "search", "find_symbol"
PRIVATE = ", which is private"  # ends the label of a result from such a repository

_say = partial(phrase, "lookups.j2")
_PLACE = re.compile(r"(.+?)(?::|#L)(\d+(?:-L?\d+)?)")  # as in cart.py:10-40


def _known_as(*names: str, default: Any = ...) -> Any:
    """Models bring habits from other tools, and a refusal costs a turn."""
    return Field(default, validation_alias=AliasChoices(*names))


@cache
def _with_repository(arguments: type[BaseModel]) -> type[BaseModel]:
    field = _known_as("repository", "repo", default="")
    return create_model(arguments.__name__, __base__=arguments, repository=(str, field))


class Lines(BaseModel):
    path: str = _known_as("path", "file", "file_path")
    start: int | None = None
    end: int | None = None
    side: Side | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, sent: Any) -> Any:
        if not isinstance(sent, dict):
            return sent
        if place := _PLACE.fullmatch(str(sent.get("path"))):
            sent = {"lines": place[2]} | sent | {"path": place[1]}
        starts = _numbers(sent, "start", "start_line", "offset", "lines", "range", "line")
        ends = _numbers(sent, "end", "end_line")[-1:] or starts[1:]
        start, end = next(iter(starts), None), next(iter(ends), None)
        if not end and (count := _numbers(sent, "limit")):
            end = (start or 1) + count[0] - 1
        side = str(sent.get("side", "")).strip().lower()
        return sent | {"start": start, "end": end, "side": SIDES.get(side, side) or None}


def _numbers(sent: dict[str, Any], *names: str) -> list[int]:
    """Those in the first of these arguments that was sent: 10, "10-40" or [10, 40]. A negative one means none."""
    value = next((sent[name] for name in names if name in sent), "")
    return [int(number) for number in re.findall(r"(?<![\d.])(?<!^-)(?<![,\[]-)(?<!, -)\d{1,9}", str(value))]


class Files(BaseModel):
    glob: str = _known_as("glob", "path", "pattern", default="")


class Search(BaseModel):
    pattern: str = _known_as("pattern", "query", "text")
    glob: str = _known_as("glob", "path", "include", default="")
    context: int | None = _known_as("context", "context_lines", "-C", default=None)
    regex: SkipJsonSchema[bool | None] = None


class Symbol(BaseModel):
    name: str = _known_as("name", "symbol", "query")


class Query(BaseModel):
    query: str


@dataclass(frozen=True)
class Lookups:
    db: Database
    space: Space
    change: Change
    linked: Linked | None = None  # if the repository has any that its reviews can read
    label: str = ""  # follows the tool's name above each result

    def all(self, *, with_lessons: bool = True) -> list[Tool[Any]]:
        tools = [
            self._tool(self.read_file, Lines),
            self._tool(self.list_files, Files),
            self._tool(self.search, Search),
            self._tool(self.find_symbol, Symbol),
            self._tool(self.view_diff, Files),
        ]
        if linked := self.linked:
            tools = [self._extended(tool, linked) if tool.name in TAKE_A_REPOSITORY else tool for tool in tools]
        return [*tools, self._tool(self.recall, Query)] if with_lessons else tools

    def _extended(self, tool: Tool[Any], linked: Linked) -> Tool[Any]:
        """The tool with one more argument, `repository`."""

        async def run(given: Any, call: Call) -> str:
            if given.repository.rpartition("/")[2].lower() in ("", self.space.name.lower()):
                return await tool.run(given, call)
            if not (named := linked.named(given.repository)):
                raise ToolError(_say("not_linked", linked=linked.readable))
            async with linked.open(named, call) as (link, branch):
                there = replace(self, change=branch, label=f" in {link.name}{PRIVATE if link.private else ''}")
                return await there._tool(getattr(there, tool.name), tool.arguments).run(given, call)

        return replace(tool, arguments=_with_repository(cast(type, tool.arguments)), run=run)

    async def read_file(self, wanted: Lines, _: Call) -> str:
        path, text = await anchors.read(self.change, wanted.path, wanted.side or "head")
        lines, start = text.removesuffix("\n").split("\n"), max(wanted.start or 1, 1)
        if start > len(lines):
            raise ToolError(f"The file has {len(lines)} lines.")
        end = min(wanted.end if wanted.end and wanted.end >= start else len(lines), len(lines))
        filler = notebooks.FILLER if notebooks.is_notebook(path) else None
        numbers = [number for number in range(start, end + 1) if lines[number - 1] != filler]
        width = max(WIDEST_LINE, MAX_CODE // (2 * len(numbers) or 1))  # a long line can be read by asking for it alone
        fitting = _fitting(lines, numbers, width)
        last = end if fitting == numbers else numbers[len(fitting)] - 1
        text = numbered(lines, fitting, width)
        return _say("lines", path=path, text=text, first=start, last=last, total=len(lines), wanted=end)

    async def list_files(self, files: Files, _: Call) -> str:
        paths = await self._head.paths()
        glob = await asyncio.to_thread(_as_meant, files.glob, paths)
        found = await asyncio.to_thread(_matching, paths, glob)
        if len(found) <= 1:
            await self._head.check_reach(f"{glob}/")
        if len(found) <= (MAX_PATHS if files.glob else 50):
            return "\n".join(found) or "No file matches."
        depth = files.glob.partition("*")[0].count("/") + 1
        folders = Counter("".join(re.split(r"(?<=/)", path)[:depth]) for path in found)
        listed = [f"{name} ({number} files)" if name.endswith("/") else name for name, number in folders.items()]
        return f"{len(found)} files, by folder:\n" + "\n".join(listed[:MAX_PATHS])

    async def search(self, search: Search, _: Call) -> str:
        glob = search.glob and await asyncio.to_thread(_as_meant, search.glob, await self._head.paths())
        result = await searching.find(self._head, search.pattern, glob or None, MAX_COUNTED, search.regex)
        unsearched = await searching.unsearched(self._head, glob or None)
        if not result.matches:
            await self._head.check_reach(f"{glob}/")
            return _say("not_found", result=result, unsearched=unsearched)
        found = sorted(result.matches, key=lambda match: is_test(match.path))
        share = min(CONTEXT_LINES // (2 * len(found)), MOST_UNASKED)
        context = share if search.context is None else max(search.context, 0)
        return _say("found", result=result, unsearched=unsearched, shown=await self._shown(found, context))

    async def find_symbol(self, symbol: Symbol, _: Call) -> str:
        definitions, references = await look_up(self._head, symbol.name)
        return _say("symbol", definitions=definitions, references=await self._shown(references, 0))

    async def view_diff(self, files: Files, _: Call) -> str:
        paths = [file.path for file in self.change.files]
        chosen = [self.change.by_path[path] for path in _matching(paths, _as_meant(files.glob, paths))]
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

    async def _shown(self, found: Sequence[Match], context: int) -> str:
        """Lines are taken from the whole files, since it may be a neighbour that shows one to hold a credential."""
        texts = await self._head.read_many({match.path for match in found[:MAX_MATCHES]})
        return await asyncio.to_thread(_listing, found, texts, context)

    @property
    def _head(self) -> Snapshot:
        return Snapshot(self.change.git_dir, self.change.head)

    def _tool(self, method: Callable[[Any, Call], Awaitable[str]], arguments: type[BaseModel]) -> Tool[Any]:
        async def run(given: BaseModel, call: Call) -> str:
            try:
                text = mask_tokens(await method(given, call))
            except SourceError as error:
                raise ToolError(mask_tokens(str(error))) from None
            more = "\nCut short: ask for less." if len(text) > MAX_CHARACTERS else ""
            return fence(method.__name__ + self.label, text[:MAX_CHARACTERS]) + more

        return Tool(method.__name__, _say(method.__name__), arguments, run)


def _as_meant(glob: str, paths: Sequence[str]) -> str:
    """Without the `a/` or `b/` of git's diffs, with a list in braces, and with masked names as they really are."""
    glob = glob.strip()
    if MASK in glob:
        real = {mask_tokens(name): name for name in set("/".join(paths).split("/"))}
        glob = "/".join(real.get(name, name) for name in glob.split("/"))
    if glob.startswith(("a/", "b/")) and not any(path.startswith(glob[:2]) for path in paths):
        glob = glob[2:]
    if "," in glob and "{" not in glob and glob not in paths:
        return "{" + ",".join(each.strip() for each in glob.split(",")) + "}"
    return glob


def _matching(paths: Sequence[str], glob: str) -> list[str]:
    if glob in ("", ".") or glob in paths:
        return [glob] if glob in paths else list(paths)
    try:
        pattern = globs.check(glob)
    except ValueError as error:
        raise ToolError(f"The glob cannot be used: {error}.") from None
    return [path for path in paths if globs.matches(path, [pattern])]


def _fitting(lines: Sequence[str], numbers: Sequence[int], width: int) -> list[int]:
    lengths = accumulate(len(numbered(lines, [number], width)) + 1 for number in numbers)
    return [number for number, length in zip(numbers, lengths, strict=True) if length <= MAX_CODE]


def _listing(found: Sequence[Match], texts: Mapping[str, str], context: int) -> str:
    """The first matches by file, each with its full context, and then how many more each file has."""
    files = {path: File(path, text.removesuffix("\n")) for path, text in texts.items()}
    shown: dict[str, dict[int, str]] = defaultdict(dict)
    left, count = MAX_CODE, 0
    for match in found[:MAX_MATCHES]:
        lines = _around(match, files.get(match.path), context)
        left -= sum(len(line) + 8 for number, line in lines.items() if number not in shown.get(match.path, ()))
        if left < 0 and count:
            break
        shown[match.path] |= lines
        count += 1
    rest = Counter(match.path for match in found[count:]).most_common()
    return _say(
        "matches",
        files={path: _with_gaps(lines) for path, lines in shown.items()},
        rest=rest[:MAX_OTHER_FILES],
        more_files=len(rest[MAX_OTHER_FILES:]),
        stopped=len(found) >= MAX_COUNTED and MAX_COUNTED,
    )


def _around(match: Match, file: File | None, context: int) -> dict[int, str]:
    """By number, a matching line, its neighbours and the first line of its function."""
    if file is None or match.line > len(file.lines):
        return {match.line: clipped(match.text, MATCH_WIDTH)}
    near = range(max(match.line - context, 1), min(match.line + context, len(file.lines)) + 1)
    scopes = file.around(match.line) if context else []
    function = [file.heading(scope) for scope in scopes if not scope.is_type][:1]
    return {number: clipped(file.lines[number - 1], MATCH_WIDTH) for number in (*function, *near)}


def _with_gaps(lines: Mapping[int, str]) -> str:
    first, with_context = min(lines), len(lines) > 1 and any(number + 1 in lines for number in lines)
    return "\n".join(
        ("...\n" if with_context and number > first and number - 1 not in lines else "") + f"{number}:{lines[number]}"
        for number in sorted(lines)
    )
