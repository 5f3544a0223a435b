"""Stores a decision of the lead."""

from app.engine.tools import Call
from app.review.core import rulings
from app.review.core.forms import Decision
from app.review.storage import findings, posts, rounds, spaces
from app.review.storage.findings import Finding, Ruling
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.text.wording import to_model, to_space
from app.review.workspace.agents import LEAD
from app.store.database import Tx


async def apply(
    tx: Tx,
    space: Space,
    rules: Rules,
    change: PreparedChange,
    finding: Finding,
    decision: Decision,
    call: Call,
    round_id: int | None,
) -> str:
    """Call it with the space locked. Returns what the lead is told, and raises ToolError."""
    ruling = Ruling(
        by=LEAD,
        reason=decision.reason,
        sha=rules.head,
        base=space.base_ref,
        round_id=round_id,
        run_id=call.run_id,
        turn=call.turn,
    )
    diffs = {finding.last_confirmed_diff, finding.whole.last_confirmed_diff} - {change.fingerprint}
    earlier = {diff: then for diff in diffs if (then := await rounds.prepared_with(tx, space.id, diff))}
    related = await findings.around(tx, finding, decision.named)
    after, *others = rulings.rule(finding, decision, ruling, rulings.Circumstances(rules, change, earlier, related))
    await posts.save_finding(tx, space, finding, after)
    for other in others:
        await posts.save_finding(tx, space, next(each for each in related if each.number == other.number), other)
    if after.ruling and after.ruling.lessons and finding.active:
        held_back = to_space("held_back", finding=after, lesson=after.ruling.lessons[0])
        await spaces.say(tx, space.id, held_back, finding=after.number)
    return to_model("ruled", finding=after, decision=decision, head=rules.head)
