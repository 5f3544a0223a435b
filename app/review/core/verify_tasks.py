"""Divides the findings that await a ruling into verify tasks, on contexts that the reviewers have already paid for."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from app.review.core.required import Verifying, is_completed
from app.review.core.state import Prepared, State
from app.review.storage.assignments import Assignment, digest
from app.review.storage.findings import Finding
from app.review.storage.tasks import Task
from app.review.workspace.agents import LEAD

FINDINGS_AT_ONCE = 40
NO_DIFF = digest([])  # the context that has the description and guidelines alone


def new_tasks(state: State, prepared: Prepared, step: str) -> list[Task]:
    due, second_opinion = _due(state, prepared)
    return [
        Task(
            round_id=state.round.id,
            kind="verify",
            step=step,
            assignment=Assignment(agent=LEAD),
            context=context,
            findings=[finding.number for finding in found[start : start + FINDINGS_AT_ONCE]],
            second_opinion=second_opinion,
            concurrency=prepared.rules.settings.review_concurrency,
        )
        for context, found in _by_context(due, state.tasks, prepared).items()
        for start in range(0, len(found), FINDINGS_AT_ONCE)
    ]


def failure(state: State, step: str) -> str | None:
    """Why a lead of this step failed. One that was told to hurry has done its work if it ruled on everything."""
    unruled = {finding.number for finding in state.findings if not is_completed(Verifying(finding), state)}
    failed = (task for task in state.tasks if task.step == step and task.state == "failed")
    return next((task.error for task in failed if not task.output or unruled.intersection(task.findings)), None)


def _due(state: State, prepared: Prepared) -> tuple[list[Finding], bool]:
    """And whether it is for a second opinion. A finding goes before the lead twice in a round at most."""
    times = Counter(number for task in state.tasks if task.state != "split" for number in task.findings)

    def is_due(finding: Finding) -> bool:
        # One that awaits a ruling again was merged into a finding that has since been closed.
        was_merged = finding.ruling is not None and finding.ruling.round_id == state.round.id
        return not is_completed(Verifying(finding), state) and times[finding.number] < 1 + was_merged

    if due := list(filter(is_due, state.findings)):
        return due, False
    dismissed = (each for each in state.findings if times[each.number] == 1 and each.status == "dismissed")
    doubted = (each for each in dismissed if each.priority.serious and not each.answered)
    return [each for each in doubted if prepared.rules.level(each.place.path) == "thorough"], True


def _by_context(due: Sequence[Finding], tasks: Sequence[Task], prepared: Prepared) -> dict[str, list[Finding]]:
    """For each finding, the largest context that holds all that its reviewer read, or else its file."""
    too_large = {task.context for task in tasks if task.state == "split"}
    usable = (
        task for task in tasks if task.kind == "review" and task.state == "done" and task.context not in too_large
    )
    contexts = {task.context: set(task.hunks) for task in sorted(usable, key=lambda task: -len(task.hunks))}
    paths = {hunk.key: hunk.path for hunk in prepared.hunks}
    files = {context: {paths.get(key) for key in keys} for context, keys in contexts.items()}
    read = {task.run_id: set(task.hunks) for task in tasks if task.hunks}
    chosen = defaultdict(list)
    for finding in due:
        by_reviewer = (
            each for each, keys in contexts.items() if finding.run_id in read and read[finding.run_id] <= keys
        )
        by_file = (each for each in contexts if finding.place.path in files[each])
        chosen[next(iter([*by_reviewer, *by_file, *contexts]), NO_DIFF)].append(finding)
    return chosen
