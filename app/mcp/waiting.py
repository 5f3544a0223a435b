"""Waits for the lead's answer, or for the verdict of the head that GitHub has and of no other. It changes nothing."""

import math
import time
from typing import Any

from app.github.admin.access import TRUSTED_SECONDS
from app.github.host import Where
from app.mcp.calls import Caller
from app.mcp.schemas import ReviewStatus, Wait
from app.review.storage import questions, rounds, spaces
from app.review.storage.spaces import Space
from app.review.views import overview
from app.review.workspace.agents import LEAD
from app.store.database import Tx

ASK_AGAIN_SECONDS = 2.0


async def wait_for_verdict(caller: Caller, given: Wait) -> ReviewStatus:
    """Wait for the review of the pull request's head, and get its verdict with the open findings, worst first.

    After a push, pass head_sha. Only the status `concluded` has a verdict: on `queued` or `running`, call again, and
    otherwise see `reason`. `ship` is clean, `hold` has a p1, `block` has a p0, and `incomplete` lists what is missing.
    """
    space, began = await caller.space(given.space_id), time.monotonic()
    deadline = began + given.timeout_seconds
    api = caller.services.github.installation(space.workspace_id)
    pull: dict[str, Any] = {}
    etag, ask = None, True
    with caller.services.db.watch(spaces.topic(space.id)) as changed:
        async for _ in changed:
            if ask and not space.is_local:  # an unchanged answer costs no quota
                newer, etag = await api.get_if_changed(f"{Where.of(space).path}/pulls/{space.number}", etag)
                pull = newer or pull
            async with caller.tx() as tx:
                result, final = await _review_status(tx, await spaces.get(tx, space.id), pull, given.head_sha)
            if final or time.monotonic() >= deadline:
                if ask or space.is_local:
                    break
                ask, changed.patience = True, 0  # there may have been a push during the wait
                continue
            ask = result.status not in ("queued", "running")  # a change on GitHub may come with no webhook
            changed.patience = min(deadline - time.monotonic(), ASK_AGAIN_SECONDS if ask else math.inf)
    if time.monotonic() - began > TRUSTED_SECONDS:
        await caller.check("space_id", space.id)
    return result


async def wait_for_answer(caller: Caller, space_id: int, finding: int, seconds: float) -> str | None:
    """Returns what the lead said to the finding's last dispute, or None if the time runs out."""
    deadline = time.monotonic() + seconds
    with caller.services.db.watch(spaces.topic(space_id)) as changed:
        async for _ in changed:
            async with caller.tx() as tx:
                if (disputes := await questions.disputes(tx, space_id, finding)) and disputes[-1].answered:
                    said = await spaces.messages(tx, space_id)
                    return next((m.text for m in reversed(said) if (m.author, m.finding) == (LEAD, finding)), "")
            changed.patience = deadline - time.monotonic()
            if changed.patience <= 0:
                break
    return None


async def _review_status(tx: Tx, space: Space, pull: dict[str, Any], expected: str | None) -> tuple[ReviewStatus, bool]:
    """Returns the status of the head's review, and whether it is final, so that waiting longer is of no use."""
    if space.is_local:  # an upload is not on GitHub, and its head is what was sent last
        pull = {"head": {"sha": space.head_sha}, "base": {"ref": space.base_ref}, "state": space.state}
    head, closed, draft = pull["head"]["sha"], pull["state"] != "open", pull.get("draft", False)
    if not head.startswith(expected or ""):
        reason = f"GitHub shows the pull request at {head}, not at head_sha {expected}. Was it pushed to its branch?"
        if space.is_local:
            reason = f"The change that was last sent for {space.head_ref} has another head."
        return ReviewStatus(status="other_head", head_sha=head, reason=reason), closed or space.is_local
    caught_up = (space.head_sha, space.base_ref) == (head, pull["base"]["ref"])
    if not (round := await rounds.current(tx, space) if caught_up else None):
        skipped = caught_up and space.last_trigger_key == space.trigger_key  # by every template
        what = "is closed" if closed else "is a draft" if draft else "has no review at this head"
        reason = f"The pull request {what}." + ("" if closed else " start_review begins one.")
        return ReviewStatus(status="not_started", head_sha=head, reason=reason), closed or skipped or draft
    if round.status != "concluded":
        reason = round.note or f"The review is {round.status}."
        return ReviewStatus(status=round.status, head_sha=head, reason=reason), not round.open
    found = await overview.load(tx, round.id)
    facts = found.local_result() if space.is_local else found.facts() | ReviewStatus.page(found.open)
    return ReviewStatus(status="concluded", **facts), True
