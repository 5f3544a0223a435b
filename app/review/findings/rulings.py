"""The lead's rulings, and how any change to a finding is stored and told."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from app.engine.tools import Call, Tool, ToolError
from app.review.account import transitions
from app.review.findings import consensus
from app.review.findings.report_form import Body, Title
from app.review.records import nodes, posts, rounds, spaces
from app.review.records.ground import Ground
from app.review.records.inventory import Inventory
from app.review.records.nodes import Basis, InlinePriority, Priority, ReviewNode, Ruling
from app.review.records.spaces import Space
from app.review.text.wording import to_model, to_space
from app.source.secrets.masking import mask
from app.store.database import Tx

RULE_ON_REVIEW_NODE = "rule_on_review_node"
MAX_REASON_CHARACTERS = 2000
TENSES = {"confirmed": "confirm", "dismissed": "dismiss", "reject": "dismiss", "fix": "fixed"}


def _verb(given: object) -> str:
    word = str(given).strip().lower()
    return TENSES.get(word, word)


NodeId = Annotated[str, BeforeValidator(str)]


class Decision(BaseModel):
    node: NodeId
    ruling: Annotated[Literal["confirm", "dismiss", "duplicate", "fixed"], BeforeValidator(_verb)]
    reason: str = ""
    of: NodeId | None = None
    priority: InlinePriority | None = None
    title: Annotated[Title | None, BeforeValidator(lambda text: text or None)] = None
    body: Annotated[Body | None, BeforeValidator(lambda text: text or None)] = None
    distinct: bool | None = None
    path: str | None = None  # these two anchor a refused report
    quote: str | None = None


def rule_on_review_node(rule: Callable[[Decision, Call], Awaitable[str]]) -> Tool[Decision]:
    return Tool(RULE_ON_REVIEW_NODE, to_model("rule_on_review_node"), Decision, rule, writes=True)


def number_of(node_id: str) -> int:
    found = re.fullmatch(r"\W*f?(\d{1,9})\W*", node_id, re.IGNORECASE)
    return int(found[1]) if found else 0


async def store(tx: Tx, space: Space, before: ReviewNode, after: ReviewNode) -> None:
    """Under the space's lock. A thread is told when its finding is closed or comes back, once that has been ruled."""
    if after != before:
        await nodes.save(tx, after)
        if after.threaded and after.told_status != before.told_status:
            await posts.put(tx, space, posts.NoteThread(space_id=space.id, node=after))


@dataclass(frozen=True)
class Hearing:
    """The lead at work on the findings of one round."""

    tx: Tx
    space: Space
    ground: Ground
    inventory: Inventory

    async def rule(self, before: ReviewNode, decision: Decision, ruling: Ruling, located: ReviewNode | None) -> str:
        """`located` is where the lead has found a refused report. Gives what the lead is told."""
        if not (ruling.reason or decision.ruling == "confirm" or (decision.ruling == "duplicate" and decision.of)):
            raise ToolError(to_model("needs_reason"))
        node = before
        if node.status == "duplicate" or (node.status == "dismissed" and not node.answered):
            node = transitions.reconsider(node)  # the lead may correct itself
        if not node.stands:
            return to_model("ruled", node=node)
        if located and not node.anchored:
            node = transitions.anchor(node, located)
        if decision.ruling == "confirm" or node.posted_in is None:
            node = await self._reworded(node, decision)
        after = await self._outcome(node, decision, ruling)
        await store(self.tx, self.space, before, after)
        is_whole_again = after.revision and not after.revision.basis
        if after.threaded and after.status == "open" and (is_whole_again or after.wording != before.wording):
            await posts.put(self.tx, self.space, posts.Restate(space_id=self.space.id, node=after, head_sha=ruling.sha))
        return to_model("ruled", node=after)

    async def _reworded(self, node: ReviewNode, decision: Decision) -> ReviewNode:
        title, body = " ".join(mask(decision.title or node.title).split()), mask(decision.body or node.body)
        priority = decision.priority or node.priority
        if priority > node.priority and not self._may_lower(node):
            priority = node.priority
        if node.status == "proposed" and node.posted_in is None:
            return transitions.revise(node, title, body, priority)
        node = self._escalated(node, priority)
        # On the same code, other words alone are not worth a reply.
        is_news = priority != node.priority or node.stood_in != self.inventory.fingerprint or not node.posted_in
        if not is_news or (title, body, priority) == node.wording:
            return node
        since = node.revision.stood_in if node.revision and node.revision.basis else node.stood_in
        return transitions.restate(node, title, body, priority, await self._basis(node, since, fixed=False))

    def _may_lower(self, node: ReviewNode) -> bool:
        """Lowering can make a check pass, so it is bound as withdrawing is."""
        still_fails = node.posted_in is not None and node.proof is not None and node.proof.still_fails(self.ground.head)
        return not (self._stands_until_fixed(node) or still_fails)

    async def _basis(self, node: ReviewNode, since: str, *, fixed: bool) -> Basis:
        then: Inventory | None = self.inventory
        if since != self.inventory.fingerprint:
            then = await rounds.inventory_with(self.tx, self.space.id, since)
        return transitions.basis_of(node, then, self.inventory, self.ground.merge_base, fixed=fixed)

    async def _outcome(self, node: ReviewNode, decision: Decision, ruling: Ruling) -> ReviewNode:
        stood_here = node.ruling is not None and node.ruling.sha == ruling.sha and not node.ruled_by("program")
        if self._stands_until_fixed(node) and (decision.ruling != "fixed" or stood_here):
            return transitions.confirm(node, ruling, self.inventory.fingerprint)
        if decision.ruling in ("fixed", "dismiss"):
            return await self._closed(node, ruling, fixed=decision.ruling == "fixed")
        named = [number_of(name) for name in ([decision.of] if decision.of else re.findall(r"\bF\d+\b", ruling.reason))]
        known, original = await nodes.around(self.tx, node, named), None
        if decision.ruling == "duplicate":
            original = _original(node, named, known)
        elif node.status == "proposed" and not decision.distinct:
            original = consensus.said_before(node, known)
        if original and consensus.can_stand_for(original, node):
            await nodes.save(self.tx, self._escalated(transitions.agree(original, node), node.priority))
            return transitions.merge_into(node, original, ruling, self.inventory.fingerprint)
        if not node.anchored:
            raise ToolError(to_model("needs_anchor", node=node))
        return transitions.confirm(node, ruling, self.inventory.fingerprint)

    def _stands_until_fixed(self, node: ReviewNode) -> bool:
        """A maintainer has reopened it, or the author could otherwise talk the lead out of it, as with a lesson."""
        is_posted_p0 = node.status == "open" and node.priority == Priority.P0 and node.posted_in is not None
        return node.reopened or (self.ground.settings.second_person and is_posted_p0)

    async def _closed(self, node: ReviewNode, ruling: Ruling, *, fixed: bool) -> ReviewNode:
        # Nothing can have fixed what was found in this round, and a dismissal may get a second opinion.
        fixed = fixed and node.round_id != ruling.round_id
        ruling = ruling.model_copy(update={"basis": await self._basis(node, node.stood_in, fixed=fixed)})
        cited = {int(lesson) for lesson in re.findall(r"\bL(\d{1,18})\b", ruling.reason)} & self.ground.lessons.keys()
        if cited and not fixed:
            held_back = to_space("held_back", node=node, lesson=min(cited))
            await spaces.say(self.tx, self.space.id, held_back, node=node.number)
        await self._part_from_duplicates(node, ruling)
        close = transitions.find_fixed if fixed else transitions.reject
        return close(node, ruling, self.inventory.fingerprint)

    def _escalated(self, node: ReviewNode, priority: Priority) -> ReviewNode:
        was_folded = node.status == "open" and not node.threaded and self.ground.is_minor(node)
        return transitions.escalate(node, priority, was_folded=was_folded)

    async def _part_from_duplicates(self, node: ReviewNode, closing: Ruling) -> None:
        """A report cannot go away with an older finding, nor at the word of a lead who never saw it."""
        for other in await nodes.of(self.tx, node.space_id):
            merging = other.ruling
            if not merging or merging.duplicate_of != node.number or other.round_id != closing.round_id:
                continue
            if node.status == "open" or merging.run_id != closing.run_id:
                await nodes.save(self.tx, transitions.reconsider(other))


def _original(node: ReviewNode, named: Sequence[int], known: Sequence[ReviewNode]) -> ReviewNode:
    """Leads of different parts may each call theirs a duplicate of the other's, and one of the two must stand."""
    for candidate in (other for other in known if not named or other.number in named):
        first = consensus.original(candidate, known)
        if first.number != node.number and first.status != "fixed" and not (node.posted_in and not first.posted_in):
            return first
    raise ToolError(to_model("no_original"))
