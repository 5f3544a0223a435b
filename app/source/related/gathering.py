"""Chooses the code outside some hunks that a reviewer needs in order to judge them, the most telling first."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from app.source.diff.change import Change
from app.source.diff.hunks import Hunk
from app.source.related.clues import Bodies, Uses, overrides_of, uses_of
from app.source.related.edits import Changed, EditedFile
from app.source.related.index import Index, index_of
from app.source.related.names import Use, is_private, meant, syllables
from app.source.related.page import Page
from app.source.related.siblings import show_sibling, siblings_of
from app.source.snapshot import Match, Snapshot
from app.source.symbols.outline import File, is_code, is_test

_MOST_FILES, _MOST_CHANGED, _MOST_CALLED, _MOST_NEW = 30, 20, 60, 2
_MOST_BODIES = {"stops": 4, "starts": 10}
_FAMILIAR = 4  # a file that already calls something this often shows how it is called
_SMALLEST_EXCERPT = 100  # characters

Calls = list[tuple[Use, str]]  # each with whether the change "starts" or "stops" making it


def budget_for(diff_chars: int) -> int:
    """Characters of related code for a diff: it grows with the square root of the size."""
    return min(18_000, int(6_000 + 50 * diff_chars**0.5))


async def related_code(change: Change, hunks: Sequence[Hunk], budget: int) -> Page:
    page, head = Page(hunks, budget), Snapshot(change.git_dir, change.head)
    code = [hunk for hunk in hunks if hunk.rows and is_code(hunk.path) and change.by_path[hunk.path].form == "lines"]
    code = [hunk for hunk in code if not is_test(hunk.path)] or code
    by_path = defaultdict(list)
    for hunk in code:
        by_path[hunk.path].append(hunk)
    paths = sorted(by_path, key=lambda path: change.by_path[path].status != "modified")[:_MOST_FILES]
    files = await _open(head, paths)
    edits = [EditedFile(files[path], by_path[path]) for path in paths]
    await asyncio.to_thread(page.add_context, edits)
    changed, calls = await asyncio.to_thread(_questions, edits)

    used = {each.name for each in changed if _reaches_out(each)}
    inherited = {each.owner for each in changed if each.how != "body"}
    inherited |= {use.file.owner(use.line) for use, _ in calls if use.is_own}
    new = [files[path] for path in paths if change.by_path[path].status == "added"]
    index, siblings = await asyncio.gather(
        index_of(head, used, {use.name for use, _ in calls}, inherited - {""}),
        siblings_of(head, sorted(new, key=lambda file: -len(file.text))[:_MOST_NEW], change.by_path),
    )

    def uses(each: Changed) -> Uses:
        return uses_of(each, index if _reaches_out(each) else _own_index(each, files), page)

    def plan() -> tuple[list[Bodies | Uses], list[Bodies], list[Uses]]:
        breaking: list[Bodies | Uses] = []
        for each in changed:
            if each.how != "body":
                breaking += [uses(each), overrides_of(each.name, each.owner, each.definition.path, index)]
        return breaking, list(_callees(calls, index, page)), [uses(each) for each in changed if each.how == "body"]

    breaking, callees, callers = await asyncio.to_thread(plan)
    wanted = {match.path for clue in breaking + callees + callers for match in clue.matches}
    files |= await _open(head, sorted(wanted - files.keys()))

    def show(clues: Sequence[Bodies | Uses], leaving: int = 0) -> None:
        for clue in clues:
            if page.room > leaving + _SMALLEST_EXCERPT:
                clue.show(page, files)

    def write() -> None:
        show(breaking, leaving=page.room // 4 if callees else 0)
        for file, sibling in siblings:
            show_sibling(page, file, sibling)
        show(callees, leaving=page.room // 3 if any(clue.matches for clue in callers) else 0)
        show(callers)

    await asyncio.to_thread(write)
    return page


async def _open(head: Snapshot, paths: Sequence[str]) -> dict[str, File]:
    texts = await head.read_many(paths) if paths else {}
    return {path: File(path, texts.get(path, "")) for path in paths}


def _questions(edits: Sequence[EditedFile]) -> tuple[list[Changed], Calls]:
    """The definitions that changed and the calls that stop or start, as many as one search has room for."""
    changed = sorted((each for edit in edits for each in edit.changed()), key=lambda each: each.how == "body")
    calls = [(use, "stops") for edit in edits for use in edit.calls("-")]
    calls += [(use, "starts") for edit in edits for use in edit.calls("+") if edit.earlier_calls[use.name] < _FAMILIAR]
    calls.sort(key=lambda call: len(syllables(call[0].name)) == 1)
    return changed[:_MOST_CHANGED], calls[:_MOST_CALLED]


def _reaches_out(changed: Changed) -> bool:
    """Whether to look for its uses in other files. Most uses of a plain word would be of something else."""
    return not is_private(changed.definition) and (changed.how != "body" or len(syllables(changed.name)) > 1)


def _own_index(changed: Changed, files: dict[str, File]) -> Index:
    file = files[changed.definition.path]
    lines = enumerate(file.lines, 1)
    return Index([changed.name], (Match(file.path, number, line) for number, line in lines if changed.name in line))


def _callees(calls: Calls, index: Index, page: Page) -> Iterator[Bodies]:
    counted, seen = Counter[str](), set[Match]()
    for use, verb in calls:
        found = meant(use, index.definitions[use.name])
        fresh = [match for match in found if match not in seen and not page.shows(match.path, match.line)][:2]
        if counted[verb] < _MOST_BODIES[verb]:
            counted[verb] += bool(fresh)
            seen.update(found)
            yield Bodies(use.name, fresh, f"the change {verb} calling `{use.name}`")
            if use.is_own and not any(map(is_private, found)):
                yield overrides_of(use.name, use.file.owner(use.line), use.file.path, index)
