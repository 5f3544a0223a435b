"""Computes the verdict, and where on the diff its findings are posted."""

from collections.abc import Sequence

from app.review.core.state import Prepared, State
from app.review.storage.findings import Finding, Priority
from app.review.storage.posts import Placed
from app.review.storage.verdict import Conclusion, MissingWork, Override, VerdictName
from app.review.workspace.settings import Gate

MAX_INLINE = 15


def verdict(findings: Sequence[Finding], missing: Sequence[MissingWork]) -> VerdictName:
    open_priorities = {finding.priority for finding in findings if finding.status == "open"}
    if Priority.P0 in open_priorities:
        return "block"
    if missing:
        return "incomplete"
    return "hold" if Priority.P1 in open_priorities else "ship"


def gate(state: State) -> Gate:
    """Only rules that were read from the base branch, and were valid, can make a check lenient."""
    if rules := state.present or (state.prepared and state.prepared.rules):
        return rules.settings.gate if rules.file_known or rules.settings.gate != "never" else "block"
    return "block"


def conclusion(name: VerdictName, gate: Gate, override: Override | None) -> Conclusion:
    if gate == "never":
        return "neutral"
    if override or name == "ship":
        return "success"
    if name == "hold":
        return "failure" if gate == "hold" else "neutral"
    return "failure" if name == "block" else "action_required"


def place(new: Sequence[Finding], prepared: Prepared) -> list[Placed]:
    """The findings that a review speaks of, the gravest first. Those below the level are only in the check."""
    rules, placed, inline_left = prepared.rules, [], MAX_INLINE
    files = {path: file for file in prepared.change.files for path in (file.old_path,) if path}
    files |= {file.path: file for file in prepared.change.files}
    for finding in sorted(new, key=lambda each: (each.priority, -len(each.agents), -each.confidence, each.number)):
        if not rules.is_minor(finding):
            at, file = finding.place, files.get(finding.place.path)
            is_current = at.sha in (rules.head, rules.merge_base)
            lines = file.commentable(finding.side, at.start, at.end) if file and inline_left and is_current else None
            inline_left -= lines is not None
            placed.append(Placed(finding=finding, path=(file or at).path, lines=lines))
    return placed
