"""What a new head does to the findings that a pull request already has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.review.account import transitions
from app.review.findings.reports import on_added_lines
from app.review.records.inventory import Inventory
from app.review.records.nodes import Place, ReviewNode
from app.review.records.rounds import Round
from app.review.text.wording import to_space
from app.source.diff.change import Change


@dataclass(frozen=True)
class NewHead:
    change: Change
    inventory: Inventory
    places: Mapping[int, Place]  # where each finding's code is now, unless it has gone or not moved
    previous: Round | None  # that laid out the change before
    full: bool  # someone asked for everything to be looked at again
    other_rules: bool  # the pull request now goes into a branch whose rules differ

    def findings(self, known: Sequence[ReviewNode]) -> list[ReviewNode]:
        return [self._revisited(self._reworded(self._followed(node))) for node in known]

    def _followed(self, node: ReviewNode) -> ReviewNode:
        if node.number in self.places:
            node = transitions.move(node, self.places[node.number])
        just_left = {self.previous.head_sha, self.previous.merge_base} if self.previous else set()
        code_has_gone = node.place.sha in just_left - {self.change.head, self.change.base}
        return transitions.question(node) if self.full or code_has_gone else node

    def _reworded(self, node: ReviewNode) -> ReviewNode:
        basis = node.revision and node.revision.basis
        if basis and (self.other_rules or not transitions.still_holds(basis, self.inventory, self.change.base)):
            # A person who cleared the remainder has not cleared the whole.
            whole = transitions.make_whole(node)
            if node.settled_by_people and whole.priority.graver_than(node.priority):
                return transitions.bring_back(whole, self.change.head, to_space("fix_changed"))
            return whole
        return node

    def _revisited(self, node: ReviewNode) -> ReviewNode:
        head = self.change.head
        if node.status == "open" and self._is_now_the_bases(node):
            return transitions.inherit(node, head, to_space("inherited"))
        if node.status == "inherited" and on_added_lines(self.change, node.place):
            return transitions.bring_back(node, head, to_space("no_longer_inherited"))
        if node.status in ("fixed", "dismissed") and node.ruling and node.ruling.authority == "lead":
            if self.other_rules:
                return transitions.bring_back(node, head, to_space("other_rules"))
            basis = node.ruling.basis
            if basis and not transitions.still_holds(basis, self.inventory, self.change.base):
                return transitions.bring_back(node, head, to_space("fix_changed"))
        return node

    def _is_now_the_bases(self, node: ReviewNode) -> bool:
        """The change added the finding's lines, and now finds them there. Nor does it add any of the evidence."""
        unaltered = node.place.sha == self.change.head and node.place.code == node.quote
        base_moved = self.previous is not None and self.previous.merge_base != self.change.base
        file = self.change.by_path.get(node.place.path)
        if not (node.on_added_lines and unaltered and base_moved) or (file and (file.exempt or file.unreadable)):
            return False
        added = "\n".join(hunk.added_text for hunk in self.change.hunks)
        evidence_is_added = any(place.code.strip() and place.code.strip() in added for place in node.evidence)
        return not on_added_lines(self.change, node.place) and not evidence_is_added
