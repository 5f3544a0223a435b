"""Which stored readings, rulings and overrides still count. This is decided anew each time, whatever has happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from app.review.core import transitions
from app.review.storage.findings import Basis, Finding, Priority
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.readings import StoredHunk
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.storage.verdict import Override
from app.review.text.wording import to_space
from app.store.tokens import person_behind


def valid_readers(hunks: Sequence[StoredHunk], rules: Rules) -> dict[str, set[str]]:
    """By hunk key. A reading counts if its prompt had all the rules for that file, and none that these rules lack.

    A hunk that was taken back needs no rules for its file, which may have left the change.
    """
    allowed = set(rules.digests.values())

    @cache
    def is_valid(path: str, lost: bool, *told: str) -> bool:
        return (rules.general_digests if lost else rules.digests_for(path)) <= set(told) <= allowed

    return {
        hunk.key: {reader for reader, told in hunk.readings.items() if is_valid(hunk.path, hunk.lost, *told)}
        for hunk in hunks
    }


@dataclass(frozen=True)
class Validity:
    """What rulings are held against."""

    space: Space
    rules: Rules | None  # this and `change` are None until the head has been prepared
    change: PreparedChange | None
    lessons: frozenset[int]
    second_person: bool
    authors: frozenset[str]  # as `person_behind` gives them

    def finding(self, finding: Finding) -> Finding:
        """The finding without whatever ruling on it is void."""
        before = finding
        if finding.revision and finding.revision.basis and self._is_rewording_void(finding):
            finding = transitions.restore_posted_wording(finding)
        # Whoever cleared the remainder has not cleared the whole.
        lost_its_fix = finding.priority.serious and before.revision and not self._holds(before.revision.basis)
        was_cleared = finding.settled_by_people or finding.status == "duplicate"
        grew = was_cleared and (lost_its_fix or finding.priority.graver_than(before.priority))
        if cause := "fix_changed" if grew else self._why_closing_is_void(finding):
            may_still_hold = cause == "fix_changed" and not grew
            earlier = finding.ruling.reason if finding.ruling and may_still_hold else ""
            return transitions.bring_back(finding, self.space.head_sha, to_space(cause), earlier)
        return transitions.require_new_ruling(finding) if self._had_other_rules(finding) else finding

    def override(self, override: Override | None) -> Override | None:
        return None if override and self._is_barred(override.by) else override

    def _is_rewording_void(self, finding: Finding) -> bool:
        assert finding.revision
        lowered_p0 = finding.revision.priority == Priority.P0 != finding.priority
        barred = self.second_person and lowered_p0 and finding.posted_in is not None
        return barred or self._had_other_rules(finding) or not self._holds(finding.revision.basis)

    def _why_closing_is_void(self, finding: Finding) -> str | None:
        """The name of a sentence in space.j2."""
        if finding.active or (ruling := finding.ruling) is None:
            return None
        is_p0 = finding.priority == Priority.P0
        if ruling.authority == "person":
            return "author_cleared" if is_p0 and self._is_barred(ruling.by) else None
        if ruling.authority == "program":
            return "program_closed" if finding.priority.serious else None
        if self._had_other_rules(finding) or not self.lessons.issuperset(ruling.lessons):
            return "other_rules"
        # The author may have talked the lead into it, here or on a branch that asks for no second person.
        is_settled = finding.status == "duplicate" or (finding.status == "fixed" and self._is_this_base(ruling.base))
        was_open_to_argument = finding.posted_in is not None or ruling.round_id is None
        if self.second_person and is_p0 and was_open_to_argument and not is_settled:
            return "lead_withdrew"
        return None if self._holds(ruling.basis) else "fix_changed"

    def _is_barred(self, actor: str) -> bool:
        return self.second_person and person_behind(actor) in self.authors

    def _is_this_base(self, base: str | None) -> bool:
        return base in (None, self.space.base_ref)

    def _had_other_rules(self, finding: Finding) -> bool:
        return self.rules is not None and not set(finding.ruled_under).issubset(self.rules.digests.values())

    def _holds(self, basis: Basis | None) -> bool:
        if not (basis and self.rules and self.change):
            return True
        return (
            self.change.all_keys.issuperset(basis.present)
            and self.change.all_edits.isdisjoint(basis.absent)
            and basis.merge_base in (None, self.rules.merge_base)
            and basis.fingerprint in (None, self.change.fingerprint)
        )
