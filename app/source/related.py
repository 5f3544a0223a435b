"""The blast radius of some hunks: the code outside the diff that a reviewer needs in order to judge them."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from app.source.change import Change, Hunk
from app.source.related_clues import Clue, Kind, Site, find_clues
from app.source.related_rank import Findings, Place, pattern_of, rank
from app.source.snapshot import Match, Snapshot
from app.source.symbols import Scope, is_code, is_test, outline, search_code

_MOST_FILES, _MOST_TERMS = 30, 80
_WORTH_AN_EXCERPT, _WORTH_A_POINTER = 1.8, 1.1
_ENCLOSING_SHARE, _EXCERPT_SHARE = 0.35, 0.72  # how much of the budget may be spent by the end of each section
_WHOLE_FUNCTION, _REACH = 45, 10  # lines: a longer function is shown only within reach of its hunks
_WIDTH = 140


def budget_for(diff_chars: int) -> int:
    """Characters of related code for a diff: it grows with the square root of the size."""
    return min(14_000, int(3_600 + 26 * max(diff_chars, 0) ** 0.5))


async def related_code(change: Change, hunks: Sequence[Hunk], budget: int) -> str:
    """Enclosing functions, then excerpts of the best related places, then pointers to the rest."""
    hunks = [hunk for hunk in hunks if is_code(hunk.path)]
    if not hunks or budget <= 0:
        return ""
    page = _Page(hunks, budget)
    head = Snapshot(change.git_dir, change.head)
    page.open(await head.read_many(_worth_reading(hunks)))
    sites, clues = await asyncio.to_thread(page.study, hunks)
    places: list[Place] = []
    if terms := _terms(clues):
        matches = await search_code(head, r"\b(?:" + "|".join(re.escape(t.lstrip(".")) for t in terms) + r")\b")
        clues = [clue for clue in clues if clue.term in terms]
        places = await asyncio.to_thread(lambda: rank(clues, Findings(terms, matches), page.shows))
    best = [place for place in places if place.score >= _WORTH_AN_EXCERPT][: budget // 500]
    page.open(await head.read_many(sorted({place.match.path for place in best} - page.files.keys())))
    return await asyncio.to_thread(page.write, sites, best, places)


def _worth_reading(hunks: Sequence[Hunk]) -> list[str]:
    """Edits of existing code come first, since their surroundings matter most."""
    ordered = sorted(hunks, key=lambda hunk: (is_test(hunk.path), not hunk.removed))
    return list(dict.fromkeys(hunk.path for hunk in ordered))[:_MOST_FILES]


def _terms(clues: Iterable[Clue]) -> dict[str, None]:
    terms: dict[str, None] = {}
    for clue in clues:
        if len(terms) >= _MOST_TERMS:
            break
        terms[clue.term] = None
        if clue.owner and clue.kind not in (Kind.CALL, Kind.KEY, Kind.FIELD, Kind.DROPPED_KEY):
            terms[clue.owner] = None
    return terms


@dataclass
class _File:
    path: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @cached_property
    def scopes(self) -> list[Scope]:
        return outline(self.path, self.text)


class _Page:
    """The text as it grows. No line that it or the diff shows is shown again."""

    def __init__(self, hunks: Sequence[Hunk], budget: int) -> None:
        self.budget = budget
        self.text = ""
        self.files: dict[str, _File] = {}
        self.shown: defaultdict[str, set[int]] = defaultdict(set)
        for hunk in hunks:
            self.shown[hunk.path].update(range(hunk.start, hunk.end + 1))

    def open(self, texts: dict[str, str | None]) -> None:
        self.files |= {path: _File(path, text) for path, text in texts.items() if text}

    def shows(self, match: Match) -> bool:
        return match.line in self.shown[match.path]

    def study(self, hunks: Sequence[Hunk]) -> tuple[list[Site], list[Clue]]:
        sites = [
            Site(hunk, file.lines, file.scopes) if (file := self.files.get(hunk.path)) else Site(hunk, [], [])
            for hunk in hunks
        ]
        return sites, find_clues(sites)

    def write(self, sites: Sequence[Site], best: Sequence[Place], places: Sequence[Place]) -> str:
        self._enclosing(sites)
        for place in best:
            if not self.shows(place.match) and (file := self.files.get(place.match.path)):
                self._excerpt(file, place)
        for place in places:
            if place.score >= _WORTH_A_POINTER and not self.shows(match := place.match):
                pointer = f"{match.path}:{match.line} {place.why}: {_cut(match.text.strip(), 90)}\n"
                self._add(pointer, match.path, range(match.line - 1, match.line + 2), 1)
        return self.text.rstrip("\n")

    def _enclosing(self, sites: Sequence[Site]) -> None:
        """The functions with the most changed code come first. One that does not fit is tried again, cut shorter."""
        by_function = defaultdict(list)
        for site in sites:
            if site.function and not is_test(site.hunk.path):
                by_function[site.hunk.path, site.function].append(site.hunk)
        ordered = sorted(by_function.items(), key=lambda item: -sum(len(h.added) + len(h.removed) for h in item[1]))
        for (path, function), hunks in ordered:
            whole = range(function.start, function.end + 1)
            for reach in _WHOLE_FUNCTION if len(whole) <= _WHOLE_FUNCTION else _REACH, _REACH // 2, 0:
                near = {n for hunk in hunks for n in range(hunk.start - reach, hunk.end + reach // 2 + 1)}
                numbers = [n for n in whole if n in near or n == function.start]
                if self._block(self.files[path], numbers, f"`{function.name}` encloses a change", _ENCLOSING_SHARE):
                    break

    def _excerpt(self, file: _File, place: Place) -> None:
        line = place.match.line
        scope = next((scope for scope in reversed(file.scopes) if scope.start <= line <= scope.end), None)
        numbers, why = range(max(line - 2, 1), line + 3), place.why
        if place.is_definition:
            end = scope.end if scope and scope.name in place.match.text and line - scope.start < 6 else line + 1
            numbers = range(line, min(end, line + min(int(4 * place.score), 20)) + 1)
        elif scope:
            numbers = range(max(numbers.start, scope.start), min(numbers.stop, scope.end + 1))
            why = f"in `{scope.name}`, {why}"
        self._block(file, numbers, why, _EXCERPT_SHARE)

    def _block(self, file: _File, numbers: Iterable[int], why: str, share: float) -> bool:
        """Whether the lines are now shown. Their common indentation is dropped, and a gap is marked."""
        fresh = [n for n in numbers if n <= len(file.lines) and n not in self.shown[file.path]]
        lines = {n: line for n in fresh if (line := file.lines[n - 1].rstrip())}
        if not any(character.isalnum() for line in lines.values() for character in line):
            return True
        margin = min(len(line) - len(line.lstrip()) for line in lines.values())
        runs = [
            "".join(f"{n} {_cut(lines[n][margin:], _WIDTH)}\n" for _, n in run if n in lines)
            for _, run in groupby(enumerate(fresh), key=lambda pair: pair[1] - pair[0])
        ]
        body = "...\n".join(filter(None, runs))
        return self._add(f"{file.path}:{min(lines)}-{max(lines)} {why}\n{body}\n", file.path, fresh, share)

    def _add(self, text: str, path: str, numbers: Iterable[int], share: float) -> bool:
        if fits := len(self.text) + len(text) <= self.budget * share:
            self.text += text
            self.shown[path].update(numbers)
        return fits


def _cut(line: str, width: int) -> str:
    return line if len(line) <= width else f"{line[:width]}…"
