"""The Script step: a command's results on the changed lines become findings for the lead, and the rest is state."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Never

from pydantic_core import to_json

from app.pipelines import runs
from app.pipelines.graph import Script
from app.pipelines.runner import Step
from app.review.findings import reports
from app.review.records import spaces
from app.review.records.nodes import Priority, ReviewNode
from app.review.round.preparation import Prepared
from app.review.round.services import ReviewServices
from app.review.workspace import scripts
from app.source.diff.change import Change
from app.source.git.objects import entries
from app.source.git.programs import SourceError, encode_path
from app.source.linters import Alert
from app.source.sandbox import script_output
from app.source.sandbox.script_output import Printed, Result
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.store.database import Database, Tx
from app.store.errors import Refused
from app.store.queue.jobs import Obsolete
from app.store.watching import first_of

MAX_FINDINGS = 100
AT_ONCE = 2  # in one process
NOT_THE_AUTHORS = ("generated", "vendored", "minified", "ignored")


async def run(
    reviews: ReviewServices, at: Prepared, step: Step[Script], turn: asyncio.Semaphore
) -> tuple[dict[str, Any], list[ReviewNode]]:
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        script = (await scripts.every(tx)).get(name := step.node.script)
    if script is None:
        raise Refused(f"The operator has removed the script {name}; take the step out of the template.")
    sandbox, change = script.sandbox(reviews.store.boot.data_dir), await reviews.change(at.space, at.ground)
    changed = [file.path for file in change.files if file.status != "removed"]
    inputs = {
        "state.json": to_json(step.state | {"repo_local_path": "/src", "changed_files": changed}),
        "changed": b"".join(b"./" + encode_path(path) + b"\0" for path in changed),  # so that no name is an option
    }

    async def execute() -> Printed:
        async with turn:
            output = await sandbox.run(script.command, Snapshot(change.git_dir, change.head), inputs)
        return await asyncio.to_thread(script_output.outcome, output)

    try:
        printed = await first_of(_until_cancelled(reviews.db, step), execute())
    except SourceError as error:
        raise Refused(f"The script {name} gave no result. {error}", error.detail) from None
    there = (
        await entries(change.git_dir, change.head, {each.path for each in printed.results}) if printed.results else {}
    )
    if printed.results and not there:
        raise Refused(f"No result of the script {name} names a file of the repository; give paths from its top.")
    counted = await asyncio.to_thread(_counted, printed, change)
    if lost := next((result for result in counted if result.path not in there), None):
        raise Refused(f"The script {name} reports on {lost.path}, which is no file: {mask(lost.title)[:200]}")
    # A linter exits with an error for what was wrong before the change, too.
    if printed.status and not counted and not (printed.is_sarif and printed.results):
        raise Refused(f"The script {name} exited with status {printed.status}.", printed.ending)
    new = await _reports(at, change, name, counted[:MAX_FINDINGS])
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        await spaces.locked(tx, at.space.id)
        await _still_wanted(tx, step)
        found = {node.number: node for node in await reports.record_from_tools(tx, new)}
    if len(counted) > MAX_FINDINGS:
        raise Refused(
            f"The script {name} has {len(counted):,} results on this change, and only the weightiest {MAX_FINDINGS} "
            "went to the lead; mend those, or narrow its rules."
        )
    state = printed.state | {"exit_status": printed.status, "results_elsewhere": len(printed.results) - len(counted)}
    return state, list(found.values())


def _counted(printed: Printed, change: Change) -> list[Result]:
    """The weightiest first. A change can break a test that lies elsewhere, so a grave result counts anywhere."""
    anywhere = ("p0", "p1") if printed.status and not printed.is_sarif else ("p0",)
    touched = _touched(change)
    counted = (result for result in printed.results if result.priority in anywhere or touched(result))
    return sorted(counted, key=lambda result: result.priority)


def _touched(change: Change) -> Callable[[Result], bool]:
    """Whether a result is on the changed lines. In a lock file, or one with no hunks, any line counts."""
    files = (file for file in change.files if file.status != "removed" and file.exempt not in NOT_THE_AUTHORS)
    added = {file.path: sorted(line for hunk in file.hunks for line in hunk.added) for file in files}

    def touched(result: Result) -> bool:
        if result.path not in added:
            return False
        file = change.by_path[result.path]
        if not (result.line and file.hunks and file.form == "lines"):
            return True
        lines = added[result.path]
        return bisect_left(lines, result.line) < bisect_right(lines, max(result.line, result.end_line or 0))

    return touched


async def _reports(at: Prepared, change: Change, tool: str, results: Sequence[Result]) -> list[ReviewNode]:
    def alert(result: Result) -> Alert:
        title, body = (mask(text[:10_000]) for text in (result.title, result.body or result.title))
        lines = result.line or 1, result.end_line or 1
        return Alert(tool, mask(result.rule)[:40], result.path, *lines, " ".join(title.split())[:200], body[:2000])

    found = []
    for priority, alike in groupby(results, lambda result: result.priority):
        found += await reports.from_alerts(change, at.round, [*map(alert, alike)], Priority(priority))
    return found


async def _until_cancelled(db: Database, step: Step[Script]) -> Never:
    with db.watch(runs.topic(step.run.id)) as changed:
        while True:
            async with db.workspace(step.run.workspace_id) as tx:
                await _still_wanted(tx, step)
            await anext(changed)


async def _still_wanted(tx: Tx, step: Step[Script]) -> None:
    run = await runs.get(tx, step.run.id)
    if run is None or run.ended_at or run.attempt != step.run.attempt:
        raise Obsolete
