"""What a hunk gives reason to look for in the rest of the repository."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from app.source.change import Hunk
from app.source.symbols import LONGEST_LINE, WORD, Scope, defined_name, is_comment, is_import, is_test

CONTEXT = 3  # lines that the diff shows on each side of a hunk
_MOST_LINES = 400  # of one hunk

# Keywords, and the everyday names of standard libraries, whose matches would be chance.
_COMMON = frozenset(
    """
    abs add all and any append args array as_ref as_str assert async await bool boolean break byte bytes call case
    catch char class clone close cls collect const constructor contains continue copy count data decode def default
    defer del delete dict double elif else encode endswith enum enumerate equals err error errorf except exception
    expect export extend false filter final finally find float for foreach format free from func function get getattr
    hasattr impl import index init insert instanceof int interface into is_empty isinstance isset items iter join key
    keys lambda len length let list log long lower main make map match max min mut name new next nil none not null
    object open pass pop print printf println private protected pub public push raise range read remove replace repr
    result return self set setattr size sizeof some sorted split sprintf startswith static str string strip struct sum
    super switch this throw to_string tostring trim true try tuple type typeof undefined unwrap update use using value
    values var void while with write yield zip __construct __init__
    """.split()  # noqa: SIM905
)
_CALL = re.compile(r"(\b(?:self|this|cls|static)(?:\.|->|::)|\.|->)?\b([A-Za-z_]\w*)(?:<[\w, ]*>)?\(")
_WRITE = re.compile(r"(?:\.|->)([A-Za-z_]\w*)(?:\[[^\]]*\])? *(?:[-+|&*]?=(?![=>])|\+\+|--)")
_LOCAL = re.compile(r"(?<![.>\w])([A-Za-z_]\w*) :?= ")
_MEMBER = re.compile(r"\b([A-Za-z_]\w*)(?=((?:\.|->|::)[A-Za-z_]\w*)\b(?![(<]))")
_CONSTANT = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_KEY = re.compile(r"""(["'`])-{0,2}([A-Za-z]\w*(?:[-.:/_][A-Za-z0-9]+)+)\1""")


class Kind(Enum):
    """The value is how much a clue of this kind is worth following."""

    REMOVED = 10.0
    SIGNATURE = 8.0
    SIBLING = 7.0
    DROPPED_KEY = 6.0
    OWN_CALL = 5.5
    FIELD = 5.0
    BODY = 4.5
    CALL = 4.0
    KEY = 3.5
    NEW = 3.0


@dataclass(frozen=True)
class Clue:
    kind: Kind
    term: str  # the text to search for
    path: str
    line: str  # where the hunk has it
    nearby: frozenset[str]  # the words of the hunk
    owner: str = ""  # the enclosing class, or for a sibling, the new name that stands beside it

    @property
    def promise(self) -> float:
        return self.kind.value * distinctness(self.term) * (0.25 if is_test(self.path) else 1)


@dataclass(frozen=True)
class Site:
    """A hunk in its file at the head commit."""

    hunk: Hunk
    lines: Sequence[str]
    scopes: Sequence[Scope]

    @cached_property
    def changed(self) -> range:
        """For a pure removal, the line before the gap."""
        if added := self.hunk.added:
            return range(min(added), max(added) + 1)
        line = max(self.hunk.start, self.hunk.end - CONTEXT)
        return range(line, line + 1)

    @cached_property
    def around(self) -> list[Scope]:
        """The definitions that were there before and hold the hunk's first line, outermost first."""
        first = self.changed[0] + (not self.hunk.added)
        return [scope for scope in self.scopes if scope.start <= first <= scope.end and not self._adds(scope)]

    @property
    def function(self) -> Scope | None:
        return next((scope for scope in reversed(self.around) if not scope.is_type), None)

    def _adds(self, scope: Scope) -> bool:
        if not self.hunk.added:
            return scope.start > self.changed[0]
        return scope.start in self.changed and scope.end <= self.changed[-1] + 1


def distinctness(term: str) -> float:
    """A compound name is less likely than a plain word to mean two things."""
    return min(1.0, 0.4 + 0.2 * len(syllables(term)))


def syllables(text: str) -> set[str]:
    return {part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)}


def find_clues(sites: Sequence[Site]) -> list[Clue]:
    """The most promising first, with one of each kind for a term."""
    added_words = {word for site in sites for word in WORD.findall(site.hunk.added_text)}
    added_names = {defined_name(line) for site in sites for line in _code(site.hunk.added_text)}
    clues: dict[tuple[Kind, str, str], Clue] = {}
    found = [clue for site in sites for clue in _clues(site, added_words, added_names)]
    for clue in sorted(found, key=lambda clue: -clue.promise):
        declared = clue.kind in (Kind.SIGNATURE, Kind.REMOVED) and not clue.term.startswith(("__", "constructor"))
        if len(clue.term) > 2 and (declared or clue.term.lower().lstrip(".") not in _COMMON):
            clues.setdefault((clue.kind, clue.term, clue.owner if clue.kind is Kind.SIBLING else ""), clue)
    return list(clues.values())


def _clues(site: Site, added_words: set[str], added_names: set[str | None]) -> Iterator[Clue]:
    hunk = site.hunk
    added, removed = _code(hunk.added_text), _code(hunk.removed_text)
    context = _code("\n".join(site.lines[max(hunk.start - 1, 0) : hunk.end]))
    nearby = frozenset(WORD.findall("\n".join(context + removed)))
    owner = next((scope.name for scope in reversed(site.around) if scope.is_type), "")
    terms = [
        *_declarations(added, removed, added_names),
        *_calls(added, removed),
        *_data(added, context),
        *_keys(hunk, added_words),
    ]
    if (function := site.function) and (added or removed):
        header = "".join(site.lines[function.start - 1 : function.start])
        terms.append((Kind.BODY, function.name, header))
    for kind, term, line in terms:
        yield Clue(kind, term, hunk.path, line, nearby, owner)
    for name, sibling in _siblings(site, added, removed):
        yield Clue(Kind.SIBLING, sibling, hunk.path, "", nearby, name)


def _code(text: str) -> list[str]:
    lines = text.split("\n", _MOST_LINES)[:_MOST_LINES]
    return [line for line in lines if 0 < len(line) <= LONGEST_LINE and not (is_comment(line) or is_import(line))]


_Terms = Iterator[tuple[Kind, str, str]]


def _declarations(added: list[str], removed: list[str], added_names: set[str | None]) -> _Terms:
    before = {name: line for line in removed if (name := defined_name(line))}
    unchanged = {line.strip() for line in added}
    for name, line in before.items():
        if name not in added_names:
            yield Kind.REMOVED, name, line
        elif line.strip() not in unchanged:
            yield Kind.SIGNATURE, name, line
    for line in added:
        if (name := defined_name(line)) and name not in before:
            yield Kind.NEW, name, line


def _calls(added: list[str], removed: list[str]) -> _Terms:
    for line in added:
        own_name = defined_name(line)
        for receiver, name in _CALL.findall(line):
            if name != own_name:
                yield Kind.OWN_CALL if receiver[:1].isalpha() else Kind.CALL, name, line


def _data(added: list[str], context: list[str]) -> _Terms:
    """Fields that the new code writes, members read from a value that it computes, and constants that it names."""
    assigned = {name for line in added for name in _LOCAL.findall(line)}
    for line in added:
        yield from ((Kind.FIELD, f".{name}", line) for name in _WRITE.findall(line))
        yield from ((Kind.KEY, name, line) for name in _CONSTANT.findall(line))
        for holder, member in _MEMBER.findall(line):
            if holder[0].isupper() and holder.lower() not in _COMMON:
                yield Kind.KEY, holder + member, line
    for line in context:
        stored = assigned.intersection(_WRITE.findall(line))
        for name in sorted(stored):
            members = (member for other in context for holder, member in _MEMBER.findall(other) if holder == name)
            yield from ((Kind.FIELD, f".{name}{member}", line) for member in members)


def _keys(hunk: Hunk, added_words: set[str]) -> _Terms:
    """Quoted names, such as settings, columns, headers and file names. Comments count: they name formats."""
    for text, is_added in (hunk.added_text, True), (hunk.removed_text, False):
        for line in text.split("\n", _MOST_LINES)[:_MOST_LINES]:
            if len(line) <= LONGEST_LINE and not is_import(line):
                for _, key in _KEY.findall(line):
                    if is_added:
                        yield Kind.KEY, key, line
                    elif not added_words.issuperset(WORD.findall(key)):
                        yield Kind.DROPPED_KEY, key, line


def _siblings(site: Site, added: list[str], removed: list[str]) -> Iterator[tuple[str, str]]:
    """Pairs of a new name and an old one that stands in the same place on a neighbouring line or definition."""
    first, last = site.changed[0], site.changed[-1]
    old_words = set(WORD.findall("\n".join(removed)))
    neighbours = _code("\n".join([*site.lines[max(first - 7, 0) : first - 1], *site.lines[last : last + 6]]))
    shapes = [(_shape(line), WORD.findall(line)) for line in neighbours]
    for line in added[:12] if len(added) <= 12 else []:
        shape, words = _shape(line), WORD.findall(line)
        for others in (others for other_shape, others in shapes if other_shape == shape):
            pair = next(((new, old) for new, old in zip(words, others, strict=False) if new != old), None)
            if pair and pair[0] not in old_words:
                yield pair
    depth = len(site.around)
    peers = [scope for scope in site.scopes if scope.depth == depth]
    for index, scope in enumerate(peers):
        if site.hunk.added and scope.start in site.changed and scope.name not in old_words:
            beside = peers[max(index - 2, 0) : index + 3]
            yield from ((scope.name, other.name) for other in beside if other.start not in site.changed)


def _shape(line: str) -> str:
    return re.sub(r"\w+", "w", line).strip().rstrip(",;")
