"""Matches what a head owes against the receipts. Whatever has none is a gap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import assert_never

from app.pipelines.graph import Publish
from app.pipelines.runs import Run
from app.review.account.owed import (
    Head,
    LayingOut,
    Owed,
    OwedRuling,
    OwedStep,
    Publishing,
    Reading,
    UnreadableFile,
    owed,
)
from app.review.records.seats import Seat
from app.review.records.verdict import Gap, GapKind, Halt
from app.review.text.wording import to_space


@dataclass(frozen=True)
class Attempt:
    """How the round went. This words the cause of a gap, and earns no reading or ruling."""

    seats: Sequence[Seat]
    runs: Sequence[Run]
    halt: Halt | None

    @cached_property
    def failed_readings(self) -> dict[tuple[str, str], str]:
        """The cause, by reader and hunk."""
        ended = (seat for seat in self.seats if seat.state == "done")
        return {(seat.duty.reader, key): seat.cause for seat in ended for key in seat.hunks}

    @cached_property
    def failed_rulings(self) -> dict[int, str]:
        return {number: seat.cause for seat in self.seats if seat.failed for number in seat.docket}


def gaps(head: Head, attempt: Attempt) -> list[Gap]:
    """Those with one cause are told as one."""
    return _grouped(_gap(item, attempt) for item in owed(head) if not has_receipt(item, head, attempt))


def has_receipt(item: Owed, head: Head, attempt: Attempt) -> bool:
    match item:
        case LayingOut():
            return head.layout is not None
        case Reading(hunk, duty):
            return duty.is_met_by(hunk.read_by) if duty else bool(hunk.read_by)
        case UnreadableFile():
            return False
        case OwedStep(route, step):
            return route.succeeded(step) or route.passed_over(step)
        case OwedRuling(node):
            return not node.awaits_ruling(head.layout.inventory.fingerprint if head.layout else node.judged)
        case Publishing():
            if attempt.halt:
                return not any(node.awaits_posting for node in head.nodes)
            return any(map(publishes, attempt.runs))
        case _:
            assert_never(item)


def publishes(run: Run) -> bool:
    """A Publish step that a failure kept from running counts: what the other steps found is still worth posting."""
    steps = (run.steps.get(node.id) for node in run.graph.nodes if isinstance(node, Publish))
    return any(step is None or step.status != "skipped" for step in steps)


def _gap(item: Owed, attempt: Attempt) -> Gap:
    match item:
        case LayingOut():
            return _not_reached("not_laid_out", attempt)
        case Reading(hunk, None):
            return _not_reached("unread", attempt, "no_reviewer").model_copy(update={"paths": [hunk.path]})
        case Reading(hunk, duty):
            assert duty
            cause = attempt.failed_readings.get((duty.reader, hunk.key))
            gap = Gap(kind="unread", cause=cause) if cause and not attempt.halt else _not_reached("unread", attempt)
            return gap.model_copy(update={"agents": [duty.agent], "paths": [hunk.path]})
        case UnreadableFile(file):
            cause = to_space("unreadable", reason=file.unreadable)
            return Gap(kind="unreadable", cause=cause, cure="mend_file", paths=[file.path])
        case OwedStep():
            return _step_gap(item, attempt)
        case OwedRuling(node):
            cause = attempt.failed_rulings.get(node.number)
            gap = Gap(kind="unruled", cause=cause) if cause and not attempt.halt else _not_reached("unruled", attempt)
            return gap.model_copy(update={"findings": [node.id]})
        case Publishing() if attempt.halt:
            return _not_reached("unpublished", attempt)
        case Publishing():
            return Gap(kind="unpublished", cause=to_space("unpublished"), cure="edit_template")
        case _:
            assert_never(item)


def _step_gap(item: OwedStep, attempt: Attempt) -> Gap:
    route, step = item.route, item.step
    if run := route.last_try(step):
        return _failure("step", run, step.id)
    own = [run for run in route.runs if run.trigger == route.trigger]
    if own and own[-1].error and not attempt.halt:
        stopped = _failure("step", own[-1], None)
    elif own and not attempt.halt:
        stopped = Gap(kind="step", cause="", cure="retry_run", run_id=own[-1].id)
    else:
        stopped = _not_reached("step", Attempt([], [], attempt.halt), None)
    cause = to_space("step_not_run", step=step.id, template=route.template, because=stopped.cause)
    return stopped.model_copy(update={"cause": cause})


def _not_reached(kind: GapKind, attempt: Attempt, otherwise: str | None = "not_run") -> Gap:
    """For work that nobody began: the round was ended, or an earlier step failed, or nothing was started for it."""
    if attempt.halt:
        return Gap(kind=kind, cause=attempt.halt.cause, cure=attempt.halt.cure)
    if failed := next((run for run in attempt.runs if run.error), None):
        return _failure(kind, failed, None).model_copy(update={"cure": "review"})
    return Gap(kind=kind, cause=to_space(otherwise) if otherwise else "")


def _failure(kind: GapKind, run: Run, step_id: str | None) -> Gap:
    step = run.steps[step_id] if step_id else next(step for step in run.steps.values() if step.error)
    cause = to_space("step_failed", step=step.node, template=run.template, error=step.error)
    return Gap(kind=kind, cause=cause, cure="retry_run", detail=step.detail, run_id=run.id)


def _grouped(found: Iterable[Gap]) -> list[Gap]:
    alike: dict[tuple[GapKind, str], list[Gap]] = {}
    for gap in found:
        alike.setdefault((gap.kind, gap.cause), []).append(gap)
    return [
        group[0].model_copy(
            update={
                "agents": list(dict.fromkeys(agent for gap in group for agent in gap.agents)),
                "paths": sorted({path for gap in group for path in gap.paths}),
                "findings": [finding for gap in group for finding in gap.findings],
            }
        )
        for group in alike.values()
    ]
