"""What a new head does to the findings that a pull request already has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.review.core import batching, transitions
from app.review.findings.recording import on_added_lines
from app.review.storage.findings import Finding, Place
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.text.wording import to_space
from app.source.diff.change import Change


@dataclass(frozen=True)
class NewHead:
    change: Change
    rules: Rules
    places: Mapping[int, Place]  # where each finding's code is now, unless it has gone or not moved
    previous: Round | None  # that prepared the change before
    full: bool  # someone asked for everything to be looked at again

    def findings(self, known: Sequence[Finding]) -> list[Finding]:
        return [self._compared_with_base(self._followed(finding)) for finding in known]

    def _followed(self, finding: Finding) -> Finding:
        if finding.number in self.places:
            finding = transitions.move(finding, self.places[finding.number])
        if self._missed_second_opinion(finding):
            finding = transitions.reconsider(finding)
        just_left = {self.previous.head_sha, self.previous.merge_base} if self.previous else set()
        code_has_gone = finding.place.sha in just_left - {self.change.head, self.change.base}
        return transitions.require_new_ruling(finding) if self.full or code_has_gone else finding

    def _missed_second_opinion(self, finding: Finding) -> bool:
        """The round that dismissed it was cut short."""
        last = self.previous
        was_cut_short = last is not None and (last.status == "cancelled" or last.halt is not None)
        is_its_ruling = bool(last and finding.ruling and finding.ruling.round_id == last.id)
        return was_cut_short and is_its_ruling and batching.needs_second_opinion(finding, self.rules)

    def _compared_with_base(self, finding: Finding) -> Finding:
        head = self.change.head
        if finding.status == "open" and self._is_now_the_bases(finding):
            # Git may only have aligned the diff in another way, so the program closes nothing serious.
            if finding.priority.serious:
                return transitions.mark_in_base(finding, in_base=True)
            return transitions.inherit(finding, head, to_space("inherited"))
        if (finding.now_in_base or finding.status == "inherited") and on_added_lines(self.change, finding.place):
            finding = transitions.mark_in_base(finding, in_base=False)
            if finding.status == "inherited":
                return transitions.bring_back(finding, head, to_space("no_longer_inherited"))
        return finding

    def _is_now_the_bases(self, finding: Finding) -> bool:
        """The change added the finding's lines, and now finds them there. Nor does it add any of the evidence."""
        unaltered = finding.place.sha == self.change.head and finding.place.code == finding.quote
        base_moved = self.previous is not None and self.previous.merge_base != self.change.base
        file = self.change.by_path.get(finding.place.path)
        if not (finding.on_added_lines and unaltered and base_moved) or (file and (file.exempt or file.unreadable)):
            return False
        added = "\n".join(hunk.added_text for hunk in self.change.hunks)
        evidence_is_added = any(place.code.strip() and place.code.strip() in added for place in finding.evidence)
        return not on_added_lines(self.change, finding.place) and not evidence_is_added
