"""For a new file, the existing file that is most like it. What that one does and the new one omits is often a fault."""

import asyncio
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from app.source.related.names import syllables
from app.source.related.page import Page
from app.source.snapshot import Snapshot
from app.source.symbols.outline import File, is_code, is_import, is_test

_CANDIDATES = 24
_WHOLE_SIBLING = 120  # lines
_LEAST_LIKENESS = 0.3  # the share of two files' words that both have
_FEWEST_SHARED = 6  # words, since any two files share a few keywords


async def siblings_of(head: Snapshot, new: Sequence[File], changed: Collection[str]) -> list[tuple[File, File]]:
    """Each new file that has a sibling, with that sibling."""
    paths = await head.paths() if new else []
    pairs = []
    for file in new:
        candidates = await asyncio.to_thread(_candidates, file.path, paths, changed)
        others = [File(path, text) for path, text in (await head.read_many(candidates)).items()]
        if sibling := await asyncio.to_thread(_most_alike, file, others):
            pairs.append((file, sibling))
    return pairs


def show_sibling(page: Page, new: File, sibling: File) -> None:
    """All below its imports if it is short. Otherwise, as many as fit of the functions that the new file has too."""
    why = f"the nearest sibling of the new {new.path}"
    first = max((n for n, line in enumerate(sibling.lines[:60], 2) if is_import(line)), default=1)
    numbers = list(range(first, len(sibling.lines) + 1))
    if is_long := len(numbers) > _WHOLE_SIBLING:
        names, numbers = {scope.name for scope in new.scopes}, []
        for scope in sibling.scopes:
            if scope.name in names and not scope.is_type and len(numbers) + scope.end - scope.start < _WHOLE_SIBLING:
                numbers += range(scope.start, scope.end + 1)
    if not (numbers and page.add(sibling, numbers, f"parts of {why}" if is_long else why)):
        page.say(f"## {sibling.path}: {why}")


def _candidates(path: str, paths: Sequence[str], changed: Collection[str]) -> list[str]:
    """Those in its folder, and its namesakes in the folders beside that. The most alike in name come first."""
    new = PurePosixPath(path)
    above, name = str(new.parent.parent).removeprefix("."), set(syllables(new.stem))
    near = (PurePosixPath(other) for other in paths if other.startswith(above) and other.endswith(new.suffix))
    kin = [
        other
        for other in near
        if other.parent == new.parent or (other.parent.parent == new.parent.parent and other.name == new.name)
    ]
    kin.sort(key=lambda other: -_likeness(name, set(syllables(other.stem))))
    return [each for each in map(str, kin) if each not in changed and is_code(each) and not is_test(each)][:_CANDIDATES]


def _most_alike(file: File, others: Sequence[File]) -> File | None:
    best = max(others, key=lambda other: _likeness(file.spellings, other.spellings), default=None)
    if best and len(file.spellings & best.spellings) >= _FEWEST_SHARED:
        return best if _likeness(file.spellings, best.spellings) >= _LEAST_LIKENESS else None
    return None


def _likeness(ours: set[str], theirs: set[str]) -> float:
    return len(ours & theirs) / (len(ours | theirs) or 1)
