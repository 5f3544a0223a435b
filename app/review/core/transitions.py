"""Every way in which a finding's status, wording or place can change. docs/architecture.md has the diagram."""

from app.review.storage.findings import Basis, Finding, Place, Priority, Revision, Ruling, Status
from app.review.storage.proof import Proof
from app.store.errors import Refused

PROGRAM = "Quorum"
ACTIVE: tuple[Status, ...] = ("proposed", "open")
CLOSED: tuple[Status, ...] = ("fixed", "dismissed", "deferred", "duplicate", "inherited")


# By the lead


def confirm(finding: Finding, ruling: Ruling, fingerprint: str) -> Finding:
    """The ruling that people have seen stays, as does a person's reopening. It now holds for this commit."""
    is_public = finding.status == "open" and (finding.posted_in or finding.reopened)
    if is_public and finding.ruling and not finding.ruled_by("program"):
        ruling = finding.ruling.model_copy(update={"sha": ruling.sha})
    return _opened(finding, ACTIVE, ruling, fingerprint)


def close(finding: Finding, ruling: Ruling, fingerprint: str, *, fixed: bool) -> Finding:
    """It is fixed, or wrong, or no fault of this change."""
    status: Status = "fixed" if fixed else "inherited" if finding.now_in_base else "dismissed"
    return _ruled(finding, ACTIVE, status, ruling, last_ruled_diff=fingerprint)


def merge_into(finding: Finding, original: Finding, ruling: Ruling, fingerprint: str) -> Finding:
    ruling = ruling.model_copy(update={"duplicate_of": original.number, "basis": None})
    return _ruled(finding, ACTIVE, "duplicate", ruling, last_ruled_diff=fingerprint)


def revise(finding: Finding, title: str, body: str, priority: Priority) -> Finding:
    """Only before it is first confirmed."""
    assert finding.posted_in is None
    return finding.model_copy(update={"title": title, "body": body, "priority": priority})


def restate(finding: Finding, title: str, body: str, priority: Priority, basis: Basis, argument: str) -> Finding:
    """Rewords a posted finding, as when a push fixes part of it. The whole is kept, since that may be taken back."""
    whole = finding.whole
    kept = Revision(
        title=whole.title,
        body=whole.body,
        priority=whole.priority,
        last_confirmed_diff=whole.last_confirmed_diff,
        basis=basis,
        argument=argument or finding.lowered_because,
    )
    return finding.model_copy(update={"title": title, "body": body, "priority": priority, "revision": kept})


def escalate(finding: Finding, priority: Priority) -> Finding:
    """Raises a priority. A finding that has no thread is posted again."""
    if not priority.graver_than(finding.priority):
        return finding
    posted_in, revision = finding.posted_in if finding.threaded else None, finding.revision
    revision = revision and revision.model_copy(update={"priority": min(priority, revision.priority)})
    return finding.model_copy(update={"priority": priority, "posted_in": posted_in, "revision": revision})


def judge_proof(finding: Finding, unrelated: bool | None, *, may_set_aside: bool = True) -> Finding:
    """The lead's word on whether the output shows the fault. A suggestion that the proof shows wrong is dropped."""
    if (proof := finding.proof) is None:
        return finding
    if unrelated:
        proof = proof.model_copy(update={"unrelated" if may_set_aside else "doubted": True})
    elif unrelated is False and proof.trial and proof.trial.fails_on_both and not (proof.label or proof.not_run):
        proof = proof.model_copy(update={"agreed": True, "doubted": False, "has_reproduced": True})
    wrong = proof.tested(finding.suggestion) == "failed"
    return finding.model_copy(update={"proof": proof, "suggestion": None if wrong else finding.suggestion})


def anchor(finding: Finding, located: Finding) -> Finding:
    """Gives a refused finding the place that it lacked."""
    where = {"place", "side", "quote", "on_added_lines"}
    return finding.model_copy(update={name: getattr(located, name) for name in where})


# By a person


def dismiss(finding: Finding, ruling: Ruling) -> Finding:
    """A person's dismissal can take the place of the lead's, since theirs holds for longer."""
    allowed: tuple[Status, ...] = (*ACTIVE, "deferred")
    return _ruled(finding, allowed if finding.settled_by_people else (*allowed, "dismissed"), "dismissed", ruling)


def defer(finding: Finding, ruling: Ruling) -> Finding:
    return _ruled(finding, ACTIVE, "deferred", ruling)


def reopen(finding: Finding, ruling: Ruling, fingerprint: str) -> Finding:
    if not finding.anchored:
        raise Refused(f"{finding.id} was never tied to any code, so it cannot be opened.")
    return _opened(finding, ("proposed", *CLOSED), ruling, fingerprint)


# By the program


def agree(finding: Finding, other: Finding) -> Finding:
    """Counts another finding of the same fault, and takes from it what this one lacks while nobody has seen it."""
    changes: dict[str, object] = {"agents": list(dict.fromkeys([*finding.agents, *other.agents]))}
    if finding.status == "proposed":
        changes["confidence"] = max(finding.confidence, other.confidence)
    if finding.posted_in is None:
        changes["evidence"] = finding.evidence or other.evidence
        changes["linked_evidence"] = finding.linked_evidence or other.linked_evidence
        if finding.suggestion is None and finding.place == other.place:
            changes["suggestion"] = other.suggestion
        # A suggestion goes with the proof that tested it.
        if finding.proof and finding.proof.label:
            changes["suggestion"] = finding.suggestion
        elif other.proof and other.proof.label:
            changes["proof"] = other.proof
            changes["suggestion"] = (finding.place == other.place and other.suggestion) or finding.suggestion
        else:
            changes["proof"] = finding.proof or other.proof
    return finding.model_copy(update=changes)


def prove(finding: Finding, proof: Proof) -> Finding:
    """Until the finding is posted, the lead may set the proof aside, so its suggestion waits for the ruling."""
    proved = finding.model_copy(update={"proof": proof})
    return judge_proof(proved, None) if finding.posted_in else proved


def move(finding: Finding, place: Place) -> Finding:
    """Follows the code to a new commit. If its lines now read otherwise, the suggestion and the ruling are stale."""
    suggestion = finding.suggestion if place.code == finding.quote else None
    moved = finding.model_copy(update={"place": place, "suggestion": suggestion})
    return moved if place.code == finding.place.code else require_new_ruling(moved)


def require_new_ruling(finding: Finding) -> Finding:
    """Has the lead rule on an open finding again, even if the hunks are the same."""
    return finding.model_copy(update={"last_ruled_diff": ""}) if finding.status == "open" else finding


def reconsider(finding: Finding) -> Finding:
    """Returns a dismissed or duplicate finding to `proposed`, for the lead to rule on again."""
    assert finding.ruling
    ruling = finding.ruling.model_copy(update={"duplicate_of": None})
    return _ruled(finding, ("dismissed", "duplicate"), "proposed", ruling)


def mark_in_base(finding: Finding, *, in_base: bool) -> Finding:
    """Notes whether the base branch has its lines too, and has the lead rule on it again if that has changed."""
    marked = finding.model_copy(update={"now_in_base": in_base})
    return marked if marked == finding else require_new_ruling(marked)


def inherit(finding: Finding, head: str, reason: str) -> Finding:
    """The base branch now has the faulty lines too. Only for a minor finding: the lead rules on a serious one."""
    return _ruled(finding, ("open",), "inherited", Ruling(authority="program", by=PROGRAM, reason=reason, sha=head))


def bring_back(finding: Finding, head: str, reason: str, undid_reason: str = "") -> Finding:
    """What closed the finding no longer holds. It counts again, and awaits the lead."""
    basis = finding.ruling and finding.ruling.basis
    was = basis.was if basis else "open" if finding.status == "inherited" or finding.posted_in else "proposed"
    ruling = Ruling(
        authority="program", by=PROGRAM, reason=reason, sha=head, undid=finding.status, undid_reason=undid_reason
    )
    return _ruled(finding, CLOSED, was, ruling, last_ruled_diff="")


def restore_posted_wording(finding: Finding) -> Finding:
    """What the lead's rewording rested on no longer holds, so the finding is as it was posted."""
    assert finding.revision
    whole = finding.revision.model_dump(include={"title", "body", "last_confirmed_diff"})
    whole["priority"] = min(finding.priority, finding.revision.priority)
    whole["revision"] = finding.revision.model_copy(update={"basis": None})
    return require_new_ruling(finding.model_copy(update=whole))


def post(finding: Finding, round_id: int, *, threaded: bool) -> Finding:
    return finding.model_copy(update={"posted_in": round_id, "threaded": threaded})


def unpost(finding: Finding) -> Finding:
    """It was closed before its review reached GitHub, so nobody has seen it."""
    return finding.model_copy(update={"posted_in": None, "threaded": False})


def is_as_ruled(finding: Finding, *commits: str) -> bool:
    """Its lines are in one of these commits, and read as they did at its ruling."""
    code_then = finding.ruling.code if finding.ruling else finding.quote
    return finding.place.sha in commits and finding.place.code == code_then


def _opened(finding: Finding, allowed: tuple[Status, ...], ruling: Ruling, fingerprint: str) -> Finding:
    return _ruled(finding, allowed, "open", ruling, last_ruled_diff=fingerprint, last_confirmed_diff=fingerprint)


def _ruled(finding: Finding, allowed: tuple[Status, ...], status: Status, ruling: Ruling, **more: str) -> Finding:
    if finding.status not in allowed:
        raise Refused(f"{finding.id} is already {'a duplicate' if finding.status == 'duplicate' else finding.status}.")
    ruling = ruling.model_copy(update={"code": finding.place.code})
    return finding.model_copy(update={"status": status, "ruling": ruling, **more})
