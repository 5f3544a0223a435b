"""Checks that need no model, on the lines that a change adds. `CHECKS`, at the end, lists them."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from app.source import bounded, linters
from app.source.diff.change import Change
from app.source.diff.file_change import FileChange
from app.source.formats.text import decoded, is_binary
from app.source.git.objects import SYMLINK, blob_of, blob_pairs, sizes
from app.source.git.programs import SourceError
from app.source.linters import MAX_PARSED_CHARS, TEMPLATE, Alert, error_line, has_own_parser, parses
from app.source.secrets import masking
from app.source.symbols.outline import is_surely_test, is_test, language_of

MAX_BYTES = 100 * 2**20  # GitHub takes no larger file
MAX_ALERTS_IN_FILE = 20
_MARKER = re.compile(r"(<{7}|>{7})(?: |\r?$)")
_FIXTURE = re.compile("fixture|testdata|invalid|broken|malformed", re.IGNORECASE)


@dataclass(frozen=True)
class Edit:
    """The text on both sides of an edited file, exempt or not. Nothing here is masked."""

    file: FileChange
    before: str  # empty if the file is new, or was binary
    after: str

    @cached_property
    def added(self) -> set[int]:
        """The numbers of the lines of `after` that are nowhere in `before`."""
        known = {line.removesuffix("\r") for line in self.before.split("\n")}
        return {number for number, line in enumerate(self.after.split("\n"), 1) if line.removesuffix("\r") not in known}


Check = Callable[[list[Edit]], Awaitable[list[Alert]]]


async def run_checks(change: Change) -> list[Alert]:
    """The alerts of all checks, sorted by path and line, with credentials masked."""
    found: list[Alert] = []
    async for files in edited_files(change):
        alerts, failed = await bounded.process(change.git_dir, _check, files)
        found += [*alerts, *map(_unchecked, failed)]
    kept, in_file = [], Counter[str]()
    for alert in sorted(dict.fromkeys(found), key=lambda alert: not alert.certain):
        in_file[alert.path] += 1
        if in_file[alert.path] <= MAX_ALERTS_IN_FILE:
            title, message = masking.mask(alert.title)[:200], masking.mask(alert.message)[:500]
            kept.append(replace(alert, title=title, message=message))
    return sorted(kept, key=lambda alert: (alert.path, alert.line))


async def edited_files(change: Change) -> AsyncIterator[bounded.Files[FileChange]]:
    """Yields the edited files in batches, to bound memory. A notebook comes whole, with its outputs."""
    edited = [file for file in change.files if file.blob and file.edited and file.exempt != "binary"]
    wanted = [(file, blob_of(file.old), file.blob) for file in edited]
    size = await sizes(change.git_dir, (oid for _, old, new in wanted for oid in (old, new) if oid))
    small = {oid: length for oid, length in size.items() if length <= MAX_BYTES}
    async for batch in blob_pairs(change.git_dir, wanted, small):
        yield batch


def edits(files: bounded.Files[FileChange]) -> Iterator[Edit]:
    """Leaves out the files that have no text at head."""
    for file, old, new in files:
        before, after = ("" if is_binary(file.path, data) else decoded(data) for data in (old, new))
        if after:
            yield Edit(file, before, after)


async def _check(files: bounded.Files[FileChange]) -> list[Alert]:
    batch = await asyncio.to_thread(list, edits(files))
    return [alert for alerts in await asyncio.gather(*(check(batch) for check in CHECKS)) for alert in alerts]


def _unchecked(file: FileChange) -> Alert:
    """A hint if the file is exempt or already unreadable. Any other must not pass unchecked."""
    message = f"{file.path} was not checked for credentials: {bounded.TOO_COSTLY}."
    if file.hunks:
        raise SourceError(message)
    return Alert("secrets", "unchecked", file.path, 1, 1, "Not checked for credentials", message)


def _each_file(check: Callable[[Edit], Iterable[Alert]]) -> Check:
    return lambda batch: asyncio.to_thread(lambda: [alert for edit in batch for alert in check(edit)])


def _credentials(edit: Edit) -> list[Alert]:
    """Finds added credentials. Unlike the other checks, it also covers exempt files."""
    path, text = edit.file.path, edit.after
    if not (found := masking.find(text)):
        return []
    known = {edit.before[secret.start : secret.end] for secret in masking.find(edit.before)}
    alerts: list[Alert] = []
    line, position = 1, 0
    for secret in found:
        line, position = line + text.count("\n", position, secret.start), secret.start
        if line not in edit.added or secret.kind == masking.BASE64 or text[secret.start : secret.end] in known:
            continue
        is_key = secret.kind == masking.PRIVATE_KEY
        if is_key and alerts and alerts[-1].rule == "private-key" and line <= alerts[-1].end_line + 1:
            alerts[-1] = replace(alerts[-1], end_line=line)
            continue
        certain = secret.certain and not (is_key and is_surely_test(path))  # tests make keys of their own
        message = (
            f"This line commits {'a' if certain else 'what may be a'} credential ({secret.kind}). "
            "It stays in the history even if a later commit removes it, so revoke it and load the new one at run time."
        )
        rule, title = secret.kind.lower().replace(" ", "-"), f"Revoke and remove the {secret.kind}"
        alerts.append(Alert("secrets", rule, path, line, line, title, message, certain))
    return alerts


def _conflicts(edit: Edit) -> Iterator[Alert]:
    path, text = edit.file.path, edit.after
    if not edit.file.hunks or ("<<<<<<<" not in text and ">>>>>>>" not in text):
        return
    title, message = "Resolve the merge conflict", "A merge left its conflict markers in this file."
    # In a string, a code sample or a fixture, markers may be meant.
    may_be_deliberate = parses(path, text) or (is_test(path) and not language_of(path))
    opened, fenced = 0, False
    for number, line in enumerate(text.split("\n"), 1):
        fenced ^= path.lower().endswith((".md", ".mdx")) and line.lstrip().startswith(("```", "~~~"))
        if number not in edit.added or not (marker := _MARKER.match(line)):
            continue
        if marker[1][0] == "<":
            opened = number
            continue
        certain = opened > 0 and not (may_be_deliberate or fenced)
        yield Alert("git", "conflict-marker", path, opened or number, number, title, message, certain)
        opened = 0
    if opened:
        yield Alert("git", "conflict-marker", path, opened, opened, title, message)


def _syntax(edit: Edit) -> list[Alert]:
    """Finds syntax errors, except in Python, which `_ruff` parses many files at a time."""
    if not _is_parsed(edit) or language_of(edit.file.path) == "python":
        return []
    error = error_line(edit.file.path, edit.after)
    return _broken(edit, error) if error else []


async def _ruff(batch: list[Edit]) -> list[Alert]:
    python = [edit for edit in batch if _is_parsed(edit) and language_of(edit.file.path) == "python"]
    alerts = await linters.ruff({edit.file.path: edit.after for edit in python})
    first_errors = {alert.path: alert.line for alert in reversed(alerts) if alert.rule == linters.SYNTAX_ERROR}
    found = _on_added_lines(python, [alert for alert in alerts if alert.rule != linters.SYNTAX_ERROR])
    for edit in python:
        if error := first_errors.get(edit.file.path):
            found += await asyncio.to_thread(_broken, edit, error)
    return found


async def _zizmor(batch: list[Edit]) -> list[Alert]:
    workflows = [edit for edit in batch if _is_parsed(edit) and linters.is_workflow(edit.file.path)]
    return _on_added_lines(workflows, await linters.zizmor({edit.file.path: edit.after for edit in workflows}))


def _is_parsed(edit: Edit) -> bool:
    is_link = edit.file.new is not None and edit.file.new.mode == SYMLINK
    return not is_link and any(hunk.rows for hunk in edit.file.hunks) and len(edit.after) <= MAX_PARSED_CHARS


def _on_added_lines(batch: list[Edit], alerts: list[Alert]) -> list[Alert]:
    added = {edit.file.path: {line for hunk in edit.file.hunks for line in hunk.added} for edit in batch}
    return [alert for alert in alerts if not added[alert.path].isdisjoint(range(alert.line, alert.end_line + 1))]


def _broken(edit: Edit, error: int) -> list[Alert]:
    """The alert for a file whose parser stops at line `error`, unless that says nothing of this change."""
    path, is_new = edit.file.path, not edit.before
    is_caused_by_change = has_own_parser(path) if is_new else parses(path, edit.before)
    if not is_caused_by_change or any(_conflicts(edit)):
        return []
    # A parser may notice far from the cause, so the alert sits on the nearest changed line.
    changed = [line for hunk in edit.file.hunks if hunk.rows for line in hunk.added or [hunk.rows[hunk.span[0]].head]]
    last = edit.after.removesuffix("\n").count("\n") + 1
    line = max(1, min(min(changed, key=lambda line: abs(line - error)), last))
    state = "This new file does not parse" if is_new else "This file parsed before the change, and does not now"
    doubt = "" if has_own_parser(path) else " It is not the language's own, and may not know new syntax or macros."
    message = f"{state}. The parser stops at line {min(error, last)}.{doubt}"
    is_template = any(TEMPLATE.search(hunk.added_text) for hunk in edit.file.hunks)
    certain = has_own_parser(path) and not (is_new or is_template or (is_test(path) and _FIXTURE.search(path)))
    return [Alert("syntax", "syntax-error", path, line, line, "Fix the syntax error", message, certain)]


CHECKS: list[Check] = [_each_file(_credentials), _each_file(_conflicts), _each_file(_syntax), _ruff, _zizmor]
