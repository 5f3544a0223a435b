"""Lines that a search turned up. Each clue is checked against its whole file before any of it is shown."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from app.source.related.edits import Changed
from app.source.related.index import Index
from app.source.related.names import is_private, meant, uses_in
from app.source.related.page import Page
from app.source.snapshot import Match
from app.source.symbols.excerpts import enclosing
from app.source.symbols.outline import File, family_of, is_import, is_test

_MOST_SHOWN, _MOST_NAMED = 3, 8  # places, for one name
_WHOLE_BODY, _AROUND_A_USE = 50, 11  # lines
_WHY = {
    "removed": "still uses `{}`, which the change removes",
    "signature": "calls `{}`, whose signature changes",
    "body": "uses the changed `{}`",
}


@dataclass(frozen=True)
class Bodies:
    """Definitions of a function, to be shown whole."""

    name: str
    matches: Sequence[Match]
    why: str
    types: Collection[tuple[str, int]] = ()  # if given, only those inside the types that open on these lines

    def show(self, page: Page, files: Mapping[str, File]) -> None:
        for match in (match for match in self.matches if not page.shows(match.path, match.line)):
            file = files[match.path]
            scopes = file.around(match.line)
            if not scopes or (function := scopes[-1]).name != self.name or function.is_type:
                continue
            if self.types and not any((file.path, file.heading(scope)) in self.types for scope in scopes):
                continue
            whole = range(function.start, function.end + 1)
            # Half a body proves little, so of a long one only the place is given.
            if len(whole) > _WHOLE_BODY or not page.add(file, whole, self.why):
                page.say(f"## {file.path}:{function.start}-{function.end}: {self.why}")


@dataclass(frozen=True)
class Uses:
    """Lines that mention something that changed."""

    changed: Changed
    matches: Sequence[Match]
    definitions: Sequence[Match]  # all that have its name

    def show(self, page: Page, files: Mapping[str, File]) -> None:
        """A few with the lines around them, and then the places of some more."""
        why, shown, rest = _WHY[self.changed.how].format(self.changed.name), 0, list[str]()
        for match in self.matches:
            file = files[match.path]
            if len(rest) == _MOST_NAMED or page.shows(match.path, match.line) or not self._is_use(match, file):
                continue
            if shown < _MOST_SHOWN and page.add(file, enclosing(file, match.line, match.line, _AROUND_A_USE), why):
                shown += 1
            else:
                rest.append(f"{match.path}:{match.line}")
        if rest:
            page.say(f"## {', '.join(rest)}: {why}")

    def _is_use(self, match: Match, file: File) -> bool:
        changed, definition = self.changed, self.changed.definition
        if match.line in file.docstrings:
            return False
        if changed.how == "removed" and any(family_of(each.path) == family_of(file.path) for each in self.definitions):
            return False  # it has moved, or the name now means another thing
        if is_import(match.text):
            needs_no_call = changed.how == "removed"
        else:
            needs_no_call = not changed.is_called and changed.name[0].isupper()
        definitions = list(dict.fromkeys([*self.definitions, definition]))
        uses = (use for use in uses_in(match.text, file, match.line) if use.name == changed.name)
        return any((use.is_call or needs_no_call) and definition in meant(use, definitions) for use in uses)


def uses_of(changed: Changed, index: Index, page: Page) -> Uses:
    """Those in the nearest files. A test tells little about a new body, but must follow a new name or signature."""
    is_minor = changed.how == "body"
    mentions = [match for match in index.mentions[changed.name] if not page.shows(match.path, match.line)]
    mentions = _nearest_first((m for m in mentions if not (is_minor and is_test(m.path))), changed.definition.path)
    nearest = list(dict.fromkeys(match.path for match in mentions))[: 4 if is_minor else 10]
    return Uses(changed, [match for match in mentions if match.path in nearest], index.definitions[changed.name])


def overrides_of(name: str, owner: str, path: str, index: Index) -> Bodies:
    extends = re.compile(rf"\b(?:class|interface|trait) \w+\b.*[(:, .]{owner}\b(?!>)|\bimpl\b.* {owner}\b.* for ")
    heirs = {(match.path, match.line) for match in index.mentions[owner] if extends.search(match.text)}
    homes = {home for home, _ in heirs if not is_test(home)}
    namesakes = (match for match in index.definitions[name] if match.path in homes and not is_private(match))
    return Bodies(name, _nearest_first(namesakes, path)[:_MOST_SHOWN], f"overrides `{owner}.{name}`", heirs)


def _nearest_first(matches: Iterable[Match], path: str) -> list[Match]:
    return sorted(matches, key=lambda match: (is_test(match.path), -len(posixpath.commonpath([match.path, path]))))
