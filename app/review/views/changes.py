"""What a change does, for the people who read it too: chosen from what its reviewers submitted, over all pushes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from app.engine.tools import BehaviourChange
from app.review.storage.prepared_change import ChangedFile, HunkLines, PreparedChange
from app.review.storage.tasks import Submitted
from app.review.text.safe_text import plain
from app.source import globs
from app.source.symbols.outline import is_test

LARGE_FILES = 8  # from here on, an order of reading helps
MAX_SHOWN, MAX_FOLDED = 8, 16  # entries
MAX_GROUPS = 5  # of source, of tests and of mechanical files
MAX_GLOBS = 100  # of one reviewer
LOCATION = re.compile(r"(.*?)(?::L?(\d{1,9})(?:[-:, ].*)?)?", re.DOTALL)


class Entry(BaseModel):
    text: str
    path: str
    line: int | None = Field(description="At the head. Unset if the path is no changed file.")
    removed: bool = Field(description="The file is deleted, so the line is at the base.")
    not_in_description: bool


class Group(BaseModel):
    path: str = Field(description="A file, a folder with a slash at its end, or empty for all the rest.")
    files: int


class Changes(BaseModel):
    entries: list[Entry] = Field([], description="How behaviour differs. What the description omits comes first.")
    further: list[Entry] = []
    left_out: int = Field(0, description="How many more entries there are.")
    summaries: list[str] = Field([], description="Only when there are no entries.")
    reading_order: list[Group] = Field([], description="What to read after the entries' files, in a large change.")
    mechanical: list[Group] = []

    def __bool__(self) -> bool:
        return bool(self.entries or self.summaries or self.reading_order or self.mechanical)


def select(submitted: Sequence[Submitted], now: PreparedChange) -> Changes:
    """One submission speaks for each hunk: the first that describes it, in the order given.

    An entry holds while the change has all the hunks that it is about.
    """
    files = {file.path: file for file in now.files}
    # Version 0.1.0 stored no keys.
    undescribed = set(now.edits) or {key for each in submitted[:1] if now.hunks for key in each.hunks}
    ranked: list[tuple[int, int, Entry]] = []
    summaries: dict[int, str] = {}
    mechanical: set[str] = set()
    for each in sorted(submitted, key=lambda each: not (each.output.changes or each.output.mechanical)):
        own = undescribed.intersection(each.hunks)
        undescribed -= own
        for rank, change in enumerate(each.output.changes):
            if entry := _entry(change, each, own, files, now.lines):
                ranked.append((rank, each.run_id, entry))
        if own and not each.output.changes and each.output.summary.strip():
            summaries[each.run_id] = each.output.summary
        named = _matching({now.lines[key].path for key in own & now.lines.keys()}, each.output.mechanical)
        mechanical |= {key for key in own & now.lines.keys() if now.lines[key].path in named}

    # Each reviewer's most important entry comes before anyone's second.
    ranked.sort(key=lambda each: (not each[2].not_in_description, *each[:2]))
    entries = list({(entry.path, entry.text): entry for _, _, entry in ranked}.values())
    shown = [
        entry.model_copy(update={"text": _short(entry.text, 400), "path": _short(entry.path, 400)})
        for entry in entries[: MAX_SHOWN + MAX_FOLDED]
    ]
    changes = Changes(entries=shown[:MAX_SHOWN], further=shown[MAX_SHOWN:], left_out=len(entries) - len(shown))
    if not entries:
        texts = dict.fromkeys(summaries[run_id] for run_id in sorted(summaries))
        changes.summaries = [_short(text, 700) for text in list(texts)[:MAX_SHOWN]]
        changes.left_out = len(texts) - len(changes.summaries)
    if len(files) >= LARGE_FILES:
        substantial = {lines.path for key, lines in now.lines.items() if key not in mechanical}
        only_mechanical = {now.lines[key].path for key in mechanical} - substantial
        changes.reading_order, changes.mechanical = _guide(files, changes.entries, only_mechanical)
    return changes


def _entry(
    change: BehaviourChange,
    by: Submitted,
    own: set[str],
    files: Mapping[str, ChangedFile],
    now: Mapping[str, HunkLines],
) -> Entry | None:
    """It is about the hunk at its line, or else its file's hunks, or else all that its reviewer was given."""
    path, line = _location(change.path, files)
    in_file = {key: then for key, then in by.hunks.items() if then and then.path == path}
    # Neighbours share lines of context, so the one that has begun by this line is preferred.
    around = {key: line - then.first for key, then in in_file.items() if line and then.start <= line <= then.end}
    at_line = sorted(around, key=lambda key: (around[key] < 0, abs(around[key])))[:1]
    if not own or not own.issuperset(about := at_line or in_file or by.hunks):
        return None
    if at_line:
        line = now[at_line[0]].first + around[at_line[0]]
    else:
        line = min((now[key].first for key in (about if in_file else now) if now[key].path == path), default=1)
    return Entry(
        text=change.text,
        path=path,
        line=max(line, 1) if path in files else None,
        removed=path in files and files[path].status == "removed",
        not_in_description=by.same_description and not change.in_description,
    )


def _location(written: str, files: Mapping[str, ChangedFile]) -> tuple[str, int]:
    """The line is 0 if none is given."""
    if written in files or not (found := LOCATION.fullmatch(written.strip("` "))):
        return written, 0
    return found[1].removeprefix("./"), int(found[2] or 0)


def _matching(paths: set[str], patterns: Sequence[str]) -> set[str]:
    found = paths.intersection(patterns)
    for pattern in [pattern for pattern in patterns if pattern not in found][:MAX_GLOBS]:
        with suppress(ValueError):
            found |= {path for path in paths - found if globs.matches(path, pattern)}
    return found


def _short(text: str, most: int) -> str:
    """Masked before it is cut, since half a secret is not recognised."""
    words = " ".join(plain(text).split())
    return words if len(words) <= most else f"{words[:most]}…"


def _guide(
    files: Mapping[str, ChangedFile], entries: Sequence[Entry], mechanical: set[str]
) -> tuple[list[Group], list[Group]]:
    """What to read after the entries' files, and the files that need none."""
    first = {entry.path for entry in entries}
    kinds = defaultdict(list)
    for file in (file for file in files.values() if file.path not in first):
        only_renamed = file.old_path and not (file.additions or file.deletions or file.unreadable)
        is_mechanical = file.path in mechanical or file.exempt or only_renamed
        kinds["mechanical" if is_mechanical else "tests" if is_test(file.path) else "source"].append(file)
    return _grouped(kinds["source"]) + _grouped(kinds["tests"]), _grouped(kinds["mechanical"])


def _grouped(files: Sequence[ChangedFile]) -> list[Group]:
    """The largest changes first. Many files are told by their folders, at the first depth that gives enough of them."""
    names = [file.path for file in files]
    for depth in range(1, max(name.count("/") for name in names) + 1) if len(files) > MAX_GROUPS else ():
        names = [_folder(file.path, depth) for file in files]
        if len(set(names)) >= MAX_GROUPS:
            break
    members = defaultdict(list)
    for name, file in zip(names, files, strict=True):
        members[name].append(file)
    largest = sorted(members.items(), key=lambda each: -sum(file.additions + file.deletions for file in each[1]))
    groups = [Group(path=name if some[1:] else some[0].path, files=len(some)) for name, some in largest[:MAX_GROUPS]]
    rest = sum(len(some) for _, some in largest[MAX_GROUPS:])
    return [*groups, Group(path="", files=rest)] if rest else groups


def _folder(path: str, depth: int) -> str:
    """A file at the top stands for itself."""
    return "".join(f"{name}/" for name in path.split("/")[:-1][:depth]) or path
