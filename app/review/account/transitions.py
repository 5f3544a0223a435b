"""Every way in which a finding can change. Each gives the new finding, and docs/architecture.md has the diagram."""

from app.review.records.inventory import Inventory
from app.review.records.nodes import Basis, Place, Priority, ReviewNode, Revision, Ruling, Status
from app.review.records.proof import Proof
from app.store.errors import Refused

PROGRAM = "Quorum"


# By the lead


def confirm(node: ReviewNode, ruling: Ruling, fingerprint: str) -> ReviewNode:
    """The ruling that people have seen stays, as does a person's reopening."""
    if node.status == "open" and node.ruling and not node.ruled_by("program") and (node.posted_in or node.reopened):
        ruling = node.ruling
    return _ruled(node, ("proposed", "open"), "open", ruling, judged=fingerprint, stood_in=fingerprint)


def reject(node: ReviewNode, ruling: Ruling, fingerprint: str) -> ReviewNode:
    """A report that was wrong, or a finding that the lead withdraws."""
    return _ruled(node, ("proposed", "open"), "dismissed", ruling, judged=fingerprint)


def find_fixed(node: ReviewNode, ruling: Ruling, fingerprint: str) -> ReviewNode:
    return _ruled(node, ("proposed", "open"), "fixed", ruling, judged=fingerprint)


def merge_into(node: ReviewNode, original: ReviewNode, ruling: Ruling, fingerprint: str) -> ReviewNode:
    ruling = ruling.model_copy(update={"duplicate_of": original.number, "basis": None})
    return _ruled(node, ("proposed", "open"), "duplicate", ruling, judged=fingerprint)


def revise(node: ReviewNode, title: str, body: str, priority: Priority) -> ReviewNode:
    """Only before it is first confirmed."""
    assert node.posted_in is None
    return node.model_copy(update={"title": title, "body": body, "priority": priority})


def restate(node: ReviewNode, title: str, body: str, priority: Priority, basis: Basis) -> ReviewNode:
    """Rewords a posted finding, as when a push fixes part of it. The whole is kept, since that may be taken back."""
    whole = node.revision if node.revision and node.revision.basis else node
    kept = Revision(title=whole.title, body=whole.body, priority=whole.priority, stood_in=whole.stood_in, basis=basis)
    return node.model_copy(update={"title": title, "body": body, "priority": priority, "revision": kept})


def escalate(node: ReviewNode, priority: Priority, *, was_folded: bool) -> ReviewNode:
    """Raises a priority. A finding that was only folded in the check is now due a comment."""
    if not priority.graver_than(node.priority):
        return node
    return node.model_copy(update={"priority": priority, "posted_in": None if was_folded else node.posted_in})


def set_proof_aside(node: ReviewNode) -> ReviewNode:
    """It fails for another reason than the finding's."""
    return node.model_copy(update={"proof": node.proof and node.proof.model_copy(update={"unrelated": True})})


def anchor(node: ReviewNode, located: ReviewNode) -> ReviewNode:
    """Gives a refused report the place that it lacked."""
    where = {"place", "side", "quote", "on_added_lines"}
    return node.model_copy(update={name: getattr(located, name) for name in where})


# By a person


def dismiss(node: ReviewNode, ruling: Ruling) -> ReviewNode:
    """A person's dismissal can take the place of the lead's, since theirs holds for longer."""
    allowed: tuple[Status, ...] = ("proposed", "open", "deferred")
    return _ruled(node, allowed if node.settled_by_people else (*allowed, "dismissed"), "dismissed", ruling)


def defer(node: ReviewNode, ruling: Ruling) -> ReviewNode:
    return _ruled(node, ("proposed", "open"), "deferred", ruling)


def reopen(node: ReviewNode, ruling: Ruling, fingerprint: str) -> ReviewNode:
    if not node.anchored:
        raise Refused(f"{node.id} was never tied to any code, so it cannot be opened.")
    allowed: tuple[Status, ...] = ("proposed", "fixed", "dismissed", "deferred", "duplicate", "inherited")
    return _ruled(node, allowed, "open", ruling, judged=fingerprint, stood_in=fingerprint)


# By the program


def agree(node: ReviewNode, report: ReviewNode) -> ReviewNode:
    """Counts another report of the same fault, and takes from it what the finding lacks while nobody has seen it."""
    changes: dict[str, object] = {"agents": list(dict.fromkeys([*node.agents, *report.agents]))}
    if node.status == "proposed":
        changes["confidence"] = max(node.confidence, report.confidence)
    if node.posted_in is None:
        changes["evidence"] = node.evidence or report.evidence
        if node.suggestion is None and node.place == report.place:
            changes["suggestion"] = report.suggestion
        # A suggestion goes with the proof that tested it.
        if node.proof and node.proof.reproduced:
            changes["suggestion"] = node.suggestion
        elif report.proof and report.proof.reproduced:
            changes |= {"proof": report.proof, "suggestion": report.suggestion if node.place == report.place else None}
        else:
            changes["proof"] = node.proof or report.proof
    return node.model_copy(update=changes)


def prove(node: ReviewNode, proof: Proof) -> ReviewNode:
    """A suggestion with which the proof does not pass is not offered."""
    refuted = proof.trial and proof.trial.fixed and not proof.trial.fix_tested and proof.suggestion == node.suggestion
    return node.model_copy(update={"proof": proof, "suggestion": None if refuted else node.suggestion})


def move(node: ReviewNode, place: Place) -> ReviewNode:
    """Follows the code to a new commit. If its lines now read otherwise, the suggestion and the ruling are stale."""
    moved = node.model_copy(
        update={"place": place, "suggestion": node.suggestion if place.code == node.quote else None}
    )
    return moved if place.code == node.place.code else question(moved)


def question(node: ReviewNode) -> ReviewNode:
    """Has the lead rule on an open finding again, even if the hunks are the same."""
    return node.model_copy(update={"judged": ""}) if node.status == "open" else node


def reconsider(node: ReviewNode) -> ReviewNode:
    """Puts what the lead has set aside before it once more."""
    assert node.ruling
    return _ruled(node, ("dismissed", "duplicate"), "proposed", node.ruling.model_copy(update={"duplicate_of": None}))


def inherit(node: ReviewNode, head: str, reason: str) -> ReviewNode:
    """The base branch now has the faulty lines too, so they are no longer this change's."""
    return _ruled(node, ("open",), "inherited", Ruling(authority="program", by=PROGRAM, reason=reason, sha=head))


def bring_back(node: ReviewNode, head: str, reason: str) -> ReviewNode:
    """What closed the finding no longer holds. It counts again, and awaits the lead."""
    basis = node.ruling and node.ruling.basis
    was = basis.was if basis else "open" if node.status == "inherited" or node.posted_in else "proposed"
    ruling = Ruling(authority="program", by=PROGRAM, reason=reason, sha=head, undid=node.status)
    return _ruled(node, ("fixed", "dismissed", "deferred", "inherited"), was, ruling, judged="")


def make_whole(node: ReviewNode) -> ReviewNode:
    """What the lead's rewording rested on no longer holds, so the finding is as it was posted."""
    assert node.revision
    whole = node.revision.model_dump(include={"title", "body", "stood_in"})
    whole |= {"priority": min(node.priority, node.revision.priority)}
    return question(node.model_copy(update=whole | {"revision": node.revision.model_copy(update={"basis": None})}))


def post(node: ReviewNode, round_id: int, *, threaded: bool) -> ReviewNode:
    return node.model_copy(update={"posted_in": round_id, "threaded": threaded})


def unpost(node: ReviewNode) -> ReviewNode:
    """It was closed before its review reached GitHub, so nobody has seen it."""
    return node.model_copy(update={"posted_in": None, "threaded": False})


# When a closing holds


def basis_of(node: ReviewNode, then: Inventory | None, now: Inventory, merge_base: str, *, fixed: bool) -> Basis:
    """`then` is the change in which the finding last stood. Whatever differs since may be what mended it."""
    present = sorted(now.edits.keys() - (then.edits if then else {}))
    absent = sorted(then.all_edits - now.all_edits) if then else []
    by_the_base = fixed and not present and not absent
    was = "open" if node.status == "open" else "proposed"
    return Basis(was=was, present=present, absent=absent, merge_base=merge_base if by_the_base else None)


def still_holds(basis: Basis, now: Inventory, merge_base: str) -> bool:
    return (
        all(key in now.edits for key in basis.present)
        and now.all_edits.isdisjoint(basis.absent)
        and basis.merge_base in (None, merge_base)
    )


def answer_covers(node: ReviewNode, report: ReviewNode) -> bool:
    """Whether dismissing a finding also answered this report of it: not if it is graver, or the code has changed."""
    return not report.priority.graver_than(node.priority) and is_as_ruled(node, report.place.sha)


def is_as_ruled(node: ReviewNode, *commits: str) -> bool:
    """Its lines are in one of these commits, and read as they did at its ruling."""
    return node.place.sha in commits and node.place.code == (node.ruling.code if node.ruling else node.quote)


def _ruled(node: ReviewNode, allowed: tuple[Status, ...], status: Status, ruling: Ruling, **more: str) -> ReviewNode:
    if node.status not in allowed:
        raise Refused(f"{node.id} is already {'a duplicate' if node.status == 'duplicate' else node.status}.")
    ruling = ruling if ruling is node.ruling else ruling.model_copy(update={"code": node.place.code})
    return node.model_copy(update={"status": status, "ruling": ruling, **more})
