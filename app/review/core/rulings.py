"""What a decision of the lead does to a finding."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.engine.tools import ToolError
from app.review.core import duplicates, transitions
from app.review.core.forms import Decision
from app.review.storage.findings import Basis, Finding, Priority, Ruling
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rules import Rules
from app.review.text.wording import to_model
from app.review.workspace.agents import LEAD


@dataclass(frozen=True)
class Circumstances:
    rules: Rules
    change: PreparedChange
    earlier: Mapping[str, PreparedChange]  # by fingerprint, the changes in which the finding was confirmed
    related: Sequence[Finding]  # those on its lines, those that the decision names, and their duplicates


def needs_a_person(finding: Finding, rules: Rules, round_id: int | None) -> bool:
    """Whether the lead may neither withdraw the finding nor lower its priority."""
    confirmed_earlier = finding.posted_in is not None or (finding.ruling and finding.ruling.round_id) != round_id
    # The author could otherwise talk the lead out of it.
    is_guarded = rules.settings.second_person and finding.priority == Priority.P0 and confirmed_earlier
    return finding.status == "open" and (finding.reopened or is_guarded or _proof_fails(finding, rules))


def rule(finding: Finding, decision: Decision, ruling: Ruling, at: Circumstances) -> list[Finding]:
    """The finding after the decision, and then any others that change with it. Raises ToolError."""
    if not (ruling.reason or decision.ruling == "confirm" or (decision.ruling == "duplicate" and decision.of)):
        raise ToolError(to_model("needs_reason"))
    if finding.status == "duplicate" or (finding.status == "dismissed" and not finding.answered):
        finding = transitions.reconsider(finding)  # the lead may correct itself
    if not finding.active:
        return [finding]
    finding = transitions.judge_proof(finding, decision.unrelated_proof, may_set_aside=not finding.posted_in)
    protected, diff = needs_a_person(finding, at.rules, ruling.round_id), at.change.fingerprint
    finding = finding.model_copy(update={"ruled_under": at.rules.prompt_digests(LEAD, at.change.paths)})
    if decision.ruling == "confirm" or finding.posted_in is None:
        finding = _reworded(finding, decision, at, may_lower=not protected)

    same_commit = finding.ruling is not None and finding.ruling.sha == ruling.sha and not finding.ruled_by("program")
    may_be_fixed = decision.ruling == "fixed" and not (_proof_fails(finding, at.rules) or (protected and same_commit))
    if may_be_fixed or (decision.ruling == "dismiss" and not protected):
        return _closed(finding, ruling, at, fixed=may_be_fixed)
    if not (protected or finding.lowered_because) and (original := _original(finding, decision, at.related)):
        original = transitions.escalate(transitions.agree(original, finding), finding.priority)
        return [transitions.merge_into(finding, original, ruling, diff), original]
    if not finding.anchored:
        raise ToolError(to_model("needs_anchor", finding=finding))
    if decision.ruling != "confirm":  # its reason argues for another outcome
        ruling = ruling.model_copy(update={"reason": ""})
    return [transitions.confirm(finding, ruling, diff)]


def _proof_fails(finding: Finding, rules: Rules) -> bool:
    return finding.proof is not None and finding.proof.still_fails(rules.head)


def _reworded(finding: Finding, decision: Decision, at: Circumstances, *, may_lower: bool) -> Finding:
    code_changed = finding.last_confirmed_diff != at.change.fingerprint
    if finding.lowered_because and code_changed and not decision.priority:  # any edit may have undone the argument
        finding = transitions.restore_posted_wording(transitions.escalate(finding, finding.whole.priority))
    title, body = decision.title or finding.title, decision.body or finding.body
    priority = decision.priority or finding.priority
    priority = priority if may_lower else min(priority, finding.priority)
    if finding.status == "proposed" and finding.posted_in is None:
        return transitions.revise(finding, title, body, priority)
    finding = transitions.escalate(finding, priority)
    # On the same code, other words alone are not worth a reply.
    worth_a_reply = priority != finding.priority or code_changed or not finding.posted_in
    if not worth_a_reply or (title, body, priority) == finding.wording:
        return finding
    is_partly_fixed = code_changed and body != finding.body
    is_argued = priority != finding.priority and finding.whole.priority.serious and not is_partly_fixed
    basis = _basis(finding, finding.whole.last_confirmed_diff, at)
    return transitions.restate(finding, title, body, priority, basis, (decision.reason or body) if is_argued else "")


def _closed(finding: Finding, ruling: Ruling, at: Circumstances, *, fixed: bool) -> list[Finding]:
    # Nothing can have fixed what was found in this round, and a dismissal may get a second opinion.
    fixed = fixed and finding.round_id != ruling.round_id
    cited = set() if fixed else {int(number) for number in re.findall(r"\bL(\d{1,18})\b", ruling.reason)}
    basis = _basis(finding, finding.last_confirmed_diff, at, fixed=fixed)
    if not fixed and finding.posted_in and finding.whole.priority.serious:
        basis = basis.model_copy(update={"fingerprint": at.change.fingerprint})
    ruling = ruling.model_copy(update={"basis": basis, "lessons": sorted(cited & at.rules.lessons.keys())})
    closed = transitions.close(finding, ruling, at.change.fingerprint, fixed=fixed)

    def outlasts(duplicate: Finding, merged: Ruling) -> bool:
        """A new finding cannot go away with an older one, nor at the word of a lead who never saw it."""
        if duplicate.round_id == ruling.round_id:
            return finding.status == "open" or merged.run_id != ruling.run_id
        # A fix that leaves its lines as they were may have missed it.
        is_untouched = transitions.is_as_ruled(duplicate, at.rules.head)
        return fixed and is_untouched and duplicate.priority.serious and ruling.round_id is not None

    return [closed] + [
        transitions.reconsider(other)
        for other in at.related
        if other.ruling and other.ruling.duplicate_of == finding.number and outlasts(other, other.ruling)
    ]


def _basis(finding: Finding, since: str, at: Circumstances, *, fixed: bool = False) -> Basis:
    """Whatever differs since the finding was confirmed may be what the ruling rests on."""
    then, now = at.change if since == at.change.fingerprint else at.earlier.get(since), at.change
    present = sorted(now.all_keys - then.all_keys if then else now.all_keys)
    absent = sorted(then.all_edits - now.all_edits) if then else []
    merge_base = at.rules.merge_base if fixed and not present and not absent else None
    was = "open" if finding.status == "open" else "proposed"
    return Basis(was=was, present=present, absent=absent, merge_base=merge_base)


def _original(finding: Finding, decision: Decision, related: Sequence[Finding]) -> Finding | None:
    if decision.ruling == "duplicate":
        if (named := duplicates.named_original(finding, decision.named, related)) is None:
            raise ToolError(to_model("no_original"))
        return named if duplicates.can_absorb(named, finding) else None
    return (
        duplicates.likely_original(finding, related) if finding.status == "proposed" and not decision.distinct else None
    )
