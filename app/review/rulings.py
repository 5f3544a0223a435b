"""What a ruling does to a finding, whether the lead gives it or a person."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from app.engine.tools import Call, Tool, ToolError
from app.review import consensus, nodes, posts, spaces
from app.review.ground import Ground
from app.review.nodes import Priority, ReviewNode, Ruling, Status
from app.review.spaces import Space
from app.review.wording import to_model, to_space
from app.source.secrets import mask
from app.store.database import Tx
from app.store.layers import AnyCase

MAX_REASON_CHARACTERS = 2000
STATUS: dict[str, Status] = {"confirm": "open", "dismiss": "dismissed", "duplicate": "duplicate", "fixed": "fixed"}

NodeId = Annotated[str, BeforeValidator(str)]


class Decision(BaseModel):
    node: NodeId
    ruling: Annotated[Literal["confirm", "dismiss", "duplicate", "fixed"], AnyCase]
    reason: str
    of: NodeId | None = None
    priority: Priority | None = None
    body: Annotated[str, Field(max_length=2000)] | None = None
    distinct: bool | None = None


def rule_on_review_node(rule: Callable[[Decision, Call], Awaitable[str]]) -> Tool[Decision]:
    return Tool("rule_on_review_node", to_model("rule_on_review_node"), Decision, rule, writes=True)


def number_of(node_id: str) -> int:
    found = re.fullmatch(r"\W*f?(\d{1,9})\W*", node_id, re.IGNORECASE)
    return int(found[1]) if found else 0


async def settle(tx: Tx, space: Space, node: ReviewNode, status: Status, ruling: Ruling, fingerprint: str) -> None:
    """Under the space's lock. A thread that people have seen is told when its finding is closed or comes back."""
    changed = status != node.status
    if changed or node.ruling is None or node.posted_in is None:
        node.ruling = ruling
    node.status, node.judged = status, fingerprint
    await nodes.save(tx, node)
    if changed and node.threaded:
        await posts.put(tx, space, posts.NoteThread(space_id=space.id, node=node))


async def by_lead(
    tx: Tx, space: Space, ground: Ground, fingerprint: str, docket: Sequence[int], decision: Decision, ruling: Ruling
) -> str:
    if (number := number_of(decision.node)) not in docket:
        raise ToolError(to_model("not_on_docket", docket=docket))
    if not ruling.reason and decision.ruling != "confirm":
        raise ToolError("Give the reason.")
    node, status, original = await nodes.get(tx, space.id, number), STATUS[decision.ruling], None
    named = [number_of(name) for name in ([decision.of] if decision.of else re.findall(r"\bF\d+\b", decision.reason))]
    known = await nodes.around(tx, node, named)
    if node.settled_by_people:
        return f"A maintainer has dismissed {node.id} meanwhile."
    if status == "duplicate":
        original = _original(node, named, known)
    elif status == "open" and node.status == "proposed" and not decision.distinct:
        original = consensus.said_before(node, known)
    if node.posted_in is None:
        node.priority, node.body = decision.priority or node.priority, mask(decision.body or "").strip() or node.body
    if original:
        status, ruling.duplicate_of = "duplicate", original.number
        consensus.absorb(original, node)
        original.priority = min(original.priority, node.priority)
        await nodes.save(tx, original)
    cited = {int(lesson) for lesson in re.findall(r"\bL(\d{1,18})\b", ruling.reason)} & ground.lessons.keys()
    if status == "dismissed" and node.status != status and cited:
        await spaces.say(tx, space.id, to_space("held_back", node=node, lesson=min(cited)), node=node.number)
    await settle(tx, space, node, status, ruling, fingerprint)
    return f"{node.id} is {f'a duplicate of {original.id}' if original else status}."


def _original(node: ReviewNode, named: Sequence[int], known: Sequence[ReviewNode]) -> ReviewNode:
    """Leads of different parts may each call theirs a duplicate of the other's, and one of the two must stand."""
    for candidate in (other for other in known if not named or other.number in named):
        first = consensus.original(candidate, known)
        if first.number != node.number and first.status != "fixed" and not (node.posted_in and not first.posted_in):
            return first
    raise ToolError(to_model("no_original"))
