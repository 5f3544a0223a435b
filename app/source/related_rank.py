"""Which of the lines that match a clue are worth a reviewer's attention, and why."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from os.path import commonprefix

from app.source.related_clues import Clue, Kind, distinctness, syllables
from app.source.snapshot import Match
from app.source.symbols import WORD, defined_name, family_of, is_code, is_comment, is_import, is_test

_MOST_MATCHES = 400  # more than this many for a term, and its uses say nothing about one change
_LIST_GAP = 25  # lines between two entries of one list or switch


@dataclass(frozen=True)
class Place:
    score: float
    match: Match
    why: str
    is_definition: bool = False


class Findings:
    """The lines that one search returned, by the term they hold."""

    def __init__(self, terms: Iterable[str], matches: Iterable[Match]) -> None:
        by_word = defaultdict(list)
        for term in terms:
            by_word[max(WORD.findall(term), key=len)].append((term, re.compile(pattern_of(term)).search))
        self.of: defaultdict[str, list[Match]] = defaultdict(list)
        self.defining: defaultdict[str, list[Match]] = defaultdict(list)
        for match in matches:
            if is_code(match.path) and not is_comment(match.text):
                name = defined_name(match.text)
                for word in by_word.keys() & WORD.findall(match.text):
                    for term, search in by_word[word]:
                        if term == word or search(match.text):
                            self.of[term].append(match)
                            if term == name:
                                self.defining[term].append(match)


def pattern_of(term: str) -> str:
    """A term that starts with a dot is a member, however the language reaches one."""
    start = r"[.>]" if term.startswith(".") else r"\b"
    return start + term.lstrip(".").replace(".", r"\.") + r"\b"


def rank(clues: Sequence[Clue], found: Findings, is_shown: Callable[[Match], bool]) -> list[Place]:
    """Best first. Each further place for the same reason counts for less, and repeats within a file for much less."""
    groups = [_Trail(clue, found).places() for clue in clues if clue.kind is not Kind.SIBLING]
    siblings = defaultdict(list)
    for clue in clues:
        if clue.kind is Kind.SIBLING:
            siblings[clue.owner].append(clue)
    groups += [_omissions(name, group, found) for name, group in siblings.items()]
    ranked = []
    for group in groups:
        seen: defaultdict[str, list[str]] = defaultdict(list)
        for place in sorted((place for place in group if not is_shown(place.match)), key=_order)[:40]:
            paths = seen[place.why]
            ranked.append(replace(place, score=place.score * 0.8 ** len(paths) * 0.5 ** paths.count(place.match.path)))
            if ranked[-1].score > place.score / 2 or place.match.path not in paths:
                paths.append(place.match.path)
            else:
                ranked.pop()
    return sorted(ranked, key=_order)


def _order(place: Place) -> tuple[float, str, int, str]:
    return -place.score, place.match.path, place.match.line, place.why


class _Trail:
    """Follows one clue."""

    def __init__(self, clue: Clue, found: Findings) -> None:
        self.clue, self.found = clue, found
        self.name = clue.term.lstrip(".")
        self.definitions = [match for match in found.defining[clue.term] if _same_family(clue, match)]

    def places(self) -> Iterator[Place]:
        kind, name = self.clue.kind, self.name
        if kind is Kind.REMOVED and not self.definitions:
            yield from self._uses(f"still uses `{name}`, which the change removes", 1, certain=True)
        elif kind is Kind.DROPPED_KEY:
            yield from self._uses(f"still uses `{name}`, which the change drops")
        elif kind in (Kind.KEY, Kind.FIELD):
            yield from self._called(f"defines `{name}`")
            yield from self._uses(f"also uses `{name}`")
        elif kind in (Kind.CALL, Kind.OWN_CALL):
            yield from self._called(f"defines `{name}`, which the new code calls")
            yield from self._overrides(f"overrides `{name}`, which the new code calls")
        else:
            what = {Kind.REMOVED: "removed", Kind.NEW: "new"}.get(kind, "changed")
            yield from self._overrides(f"overrides the {what} `{name}`")
            yield from self._implementations(f"another definition of the {what} `{name}`")
            yield from self._uses(f"uses the {what} `{name}`", 1 / max(1, len(self.definitions)) ** 0.7)

    def _uses(self, why: str, share: float = 1, *, certain: bool = False) -> Iterator[Place]:
        clue, matches = self.clue, self.found.of[self.clue.term]
        if len(matches) > _MOST_MATCHES:
            return
        files = len({match.path for match in matches if not is_test(match.path)})
        weight = clue.promise * share / (1 + (0.1 if certain else 0.25) * math.log2(max(files, 1)))
        plain = len(syllables(self.name)) < 2
        called = "(" in clue.line and clue.kind in (Kind.BODY, Kind.NEW, Kind.SIGNATURE, Kind.REMOVED)
        call = re.compile(rf"\b{re.escape(self.name)}\(" if plain and called else "")
        for match in matches:
            if match in self.definitions or not call.search(match.text) or (is_import(match.text) and not certain):
                continue
            near = _nearness(clue, match)
            score = weight * (near**3 if plain else near) * (0.7 + 0.6 * self._likeness(match))
            is_covering = is_test(match.path) and called and not certain
            yield Place(score, match, f"tests `{self.name}`" if is_covering else why)

    def _called(self, why: str) -> Iterator[Place]:
        """One in the caller's own file settles which is meant. Otherwise the doubt is shared among them."""
        clue = self.clue
        candidates = [match for match in self.definitions if match.path == clue.path or not is_test(match.path)]
        bare = re.search(rf"(?<![.>]){re.escape(self.name)}\b", clue.line)
        local = [match for match in candidates if match.path == clue.path]
        if local and (bare or clue.kind is Kind.OWN_CALL):
            candidates = local
        plain = len(syllables(self.name)) < 2
        for match in candidates:
            near = _nearness(clue, match)
            score = clue.promise * (near**3 if plain else near) / len({match.path for match in candidates}) ** 0.7
            yield Place(score * (0.6 if match.text.rstrip().endswith(");") else 1), match, why, True)

    def _overrides(self, why: str) -> Iterator[Place]:
        if self.clue.kind is not Kind.CALL:
            for match in self.definitions:
                if match.path in self._subclass_files and defined_name(match.text) and self._is_other(match):
                    weight = 1.5 * self.clue.promise / distinctness(self.name)
                    yield Place(weight * _nearness(self.clue, match), match, why, True)

    def _is_other(self, match: Match) -> bool:
        return match.path != self.clue.path or match.line > self._subclass_files[match.path]

    @cached_property
    def _subclass_files(self) -> dict[str, int]:
        """The line of each file that declares a type with the hunk's class as a base."""
        owner = self.clue.owner
        extends = re.compile(
            rf"\b(?:(?:class|interface|struct|trait|object)\s+\w+.*[(:<, ]|impl\b.*)(?:\w+\.)*{owner}\b"
        )
        matches = self.found.of[owner] if owner.isidentifier() else []
        return {
            m.path: m.line
            for m in matches
            if extends.search(m.text) and not m.text.lstrip().startswith("impl " + owner)
        }

    def _implementations(self, why: str) -> Iterator[Place]:
        """The same name with the same parameters, nearby, is likely the same interface."""
        mine = set(WORD.findall(self.clue.line))
        crowd = 1 + len(self.definitions) / 15
        for match in self.definitions:
            theirs = set(WORD.findall(match.text))
            likeness = len(mine & theirs) / len(mine | theirs)
            if match.path != self.clue.path and match.path not in self._subclass_files:
                score = self.clue.promise * likeness**2 * _nearness(self.clue, match) ** 3 / crowd
                yield Place(score * (1.5 if self.clue.kind is Kind.SIGNATURE else 0.7), match, why, True)

    def _likeness(self, match: Match) -> float:
        theirs = syllables(match.text)
        return len(theirs & self._syllables) / (len(theirs) + 1)

    @cached_property
    def _syllables(self) -> set[str]:
        return syllables(" ".join(self.clue.nearby))


def _omissions(name: str, siblings: Sequence[Clue], found: Findings) -> Iterator[Place]:
    """Files that list two of a new name's siblings in the same way, and never mention it."""
    clue, mentions = siblings[0], {match.path for match in found.of[name]}
    if len({path for path in mentions if not is_test(path)}) > 4 or not mentions:
        return
    lists = defaultdict(list)
    for term in dict.fromkeys(sibling.term for sibling in siblings):
        for match in found.of[term] if len(found.of[term]) <= _MOST_MATCHES else []:
            if match.path not in mentions and (style := _entry_style(match.text, term)):
                lists[match.path, style].append((match, term))
    for entries in lists.values():
        entries.sort(key=lambda entry: entry[0].line)
        for (first, one), (second, other) in pairwise(entries):
            if one != other and second.line - first.line <= _LIST_GAP:
                weight = Kind.SIBLING.value * min(distinctness(one), distinctness(other)) / len(lists) ** 0.5
                weight *= _nearness(clue, first) * (0.25 if is_test(clue.path) else 1)
                yield Place(weight, first, f"lists `{one}` and `{other}` but not the new `{name}`")
                break


def _entry_style(line: str, term: str) -> str:
    """What makes the line an entry of a list: the text before the name, or the comma after it."""
    if re.search(rf"""(?:^|[,\[{{(|])\s*["':]?(?:\w+(?:\.|::))*{term}["']?\s*(?:[,|\]}}]|$)""", line):
        return ","
    before = line.partition(term)[0].strip()
    is_statement = re.match(r"\s*\(|\s*=[^=>]", line.partition(term)[2]) or "=" in before.replace("==", "")
    return "" if is_statement or is_import(line) else before or ","


def _same_family(clue: Clue, match: Match) -> bool:
    return family_of(clue.path) == family_of(match.path)


def _nearness(clue: Clue, match: Match) -> float:
    """1 within a folder, and less with each step through the tree, for a test, and for another language."""
    here, there = clue.path.split("/")[:-1], match.path.split("/")[:-1]
    steps = len(here) + len(there) - 2 * len(commonprefix([here, there]))
    score = (1 if match.path == clue.path else 0.92) * (0.65 + 0.35 / (1 + steps / 2))
    if not _same_family(clue, match):
        score *= 0.7 if clue.kind in (Kind.KEY, Kind.DROPPED_KEY) else 0.4
    return score * (0.55 if is_test(match.path) else 1)
