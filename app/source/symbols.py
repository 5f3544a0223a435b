"""Where a name is defined and used. Git's search finds the lines, so there is no index to maintain."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass

from app.source.related_outline import (
    LONGEST_LINE,
    WORD,
    File,
    defined_name,
    is_code,
    is_comment,
    is_import,
    is_test,
    language_of,
)
from app.source.snapshot import Match, Snapshot

__all__ = ["Excerpt", "definitions", "language_of", "references"]

_MOST_DEFINITIONS, _LONGEST_DEFINITION, _MOST_REFERENCES, _MOST_HITS = 8, 80, 60, 6_000


@dataclass(frozen=True)
class Excerpt:
    path: str
    start: int
    end: int
    text: str


async def definitions(snapshot: Snapshot, name: str) -> list[Excerpt]:
    """Best first. A name that no function or type has is looked for as a field, variable or member of an enum."""
    # Leaving out calls of a member keeps a common name's definitions within the search's limit.
    word, qualifier, matches = await _mentions(snapshot, name, r"(?:(?<![.>\w])|(?<=self\.|this\.)|^\s*function \w+\.)")
    declared = re.compile(rf"\s*+(?:[\w<>\[\]?*&$.]++ +){{0,5}}(?:self\.|this\.|[*&$@])?{word} *(?:[:;{{]|=[^=]|,$)")

    def choose() -> list[Match]:
        likely = [match for match in matches if defined_name(match.text) == word]
        return likely or [match for match in matches if declared.match(match.text)]

    likely = await asyncio.to_thread(choose)
    texts = await snapshot.read_many(list(dict.fromkeys(m.path for m in likely or matches))[: 2 * _MOST_DEFINITIONS])

    def collect() -> list[Excerpt]:
        found = []
        for file in (File(path, text) for path, text in texts.items()):
            spans = [(scope.start, scope.end) for scope in file.scopes if scope.name == word]
            spans = spans or [(match.line, match.line + 2) for match in likely if match.path == file.path][:2]
            for start, end in spans[: 8 * _MOST_DEFINITIONS]:
                if lines := [line[:LONGEST_LINE] for line in file.lines[start - 1 : end][:_LONGEST_DEFINITION]]:
                    owners = [scope.name for scope in file.around(start)]
                    is_meant = qualifier in owners or qualifier in WORD.findall(lines[0].partition(word)[0])
                    found.append((is_meant, Excerpt(file.path, start, start + len(lines) - 1, "\n".join(lines))))
        meant = [excerpt for is_meant, excerpt in found if is_meant]
        return (meant or [excerpt for _, excerpt in found])[:_MOST_DEFINITIONS]

    return await asyncio.to_thread(collect)


async def references(snapshot: Snapshot, name: str) -> list[Match]:
    """Best first: code before tests and imports, qualified uses before bare ones, and a few from each file."""
    word, qualifier, matches = await _mentions(snapshot, name, r"(?<!\w)")
    seen = Counter[str]()

    def lateness(match: Match) -> int:
        seen[match.path] += 1
        is_aside = is_import(match.text) or not is_code(match.path)
        return seen[match.path] // 4 + 2 * is_test(match.path) + 3 * is_aside + (qualifier not in match.text)

    uses = await asyncio.to_thread(sorted, (m for m in matches if defined_name(m.text) != word), key=lateness)
    return uses[:_MOST_REFERENCES]


async def _mentions(snapshot: Snapshot, name: str, guard: str) -> tuple[str, str, list[Match]]:
    """The bare name, what qualified it, and the lines that hold it after `guard`, from the likeliest files first."""
    words = WORD.findall(re.sub(r"<[^<>]*>|\([^*][^()]*\)\W*$", "", name[:LONGEST_LINE]))
    if not words:
        return "", "", []
    word, qualifier = words[-1], "".join(words[-2:-1])
    matches, qualified = await asyncio.gather(
        snapshot.search([rf"{guard}{word}(?!\w)"], regex=True, limit=_MOST_HITS),
        snapshot.search([qualifier], word=True, limit=_MOST_HITS),
    )

    def collect() -> list[Match]:
        homes = {match.path for match in qualified if defined_name(match.text) == qualifier}
        users = {match.path for match in qualified}
        return sorted(
            (match for match in matches if not is_comment(match.text)),
            key=lambda m: (not is_code(m.path), m.path not in homes, m.path not in users, is_test(m.path)),
        )

    return word, qualifier, await asyncio.to_thread(collect)
