"""Waits for the verdict of the head that GitHub has, and never gives that of another. It changes nothing."""

import asyncio
import math
from typing import Any

from app.github.host import Where
from app.mcp.calls import Caller
from app.mcp.shapes import Standing, Wait
from app.review.round import lifecycle
from app.review.storage import rounds, spaces
from app.review.storage.spaces import Space
from app.review.views import local_result, overview
from app.store.database import Tx

ASK_AGAIN_SECONDS = 2.0


async def wait_for_verdict(caller: Caller, given: Wait) -> Standing:
    """Wait for the review of the pull request's head, and get its verdict with the open findings, worst first.

    After a push, pass head_sha. Only the status `concluded` has a verdict: on `queued` or `running`, call again, and
    otherwise see `reason`. `ship` is clean, `hold` has a p1, `block` has a p0, and `incomplete` lists what is missing.
    """
    if (space := await caller.space(given.space_id)).is_local:
        return await _wait_for_upload(caller, space.id, given)
    loop = asyncio.get_running_loop()
    api, deadline = caller.services.github.installation(space.workspace_id), loop.time() + given.timeout_seconds
    pull: dict[str, Any] = {}
    etag, ask = None, True
    with caller.services.db.watch(spaces.topic(space.id)) as changed:
        async for _ in changed:
            if ask:  # an unchanged answer costs no quota
                newer, etag = await api.get_if_changed(f"{Where.of(space).path}/pulls/{space.number}", etag)
                pull = newer or pull
            async with caller.tx() as tx:
                space = await spaces.get(tx, space.id)
                standing, final = await _standing(tx, space, pull, given.head_sha)
            if final or loop.time() >= deadline:
                if ask:
                    break
                ask, changed.patience = True, 0  # there may have been a push during the wait
                continue
            ask = standing.status not in ("queued", "running")  # GitHub's news may come with no webhook
            changed.patience = min(deadline - loop.time(), ASK_AGAIN_SECONDS if ask else math.inf)
    return standing


async def _wait_for_upload(caller: Caller, space_id: int, given: Wait) -> Standing:
    """The head is what was sent last, so GitHub is not asked."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + given.timeout_seconds
    with caller.services.db.watch(spaces.topic(space_id)) as changed:
        async for _ in changed:
            async with caller.tx() as tx:
                space = await spaces.get(tx, space_id)
                if not space.head_sha.startswith(given.head_sha or ""):
                    reason = f"The change that was last sent for {space.head_ref} has another head."
                    return Standing(status="other_head", head_sha=space.head_sha, reason=reason)
                pull = {"head": {"sha": space.head_sha}, "base": {"ref": space.base_ref}, "state": space.state}
                standing, final = await _standing(tx, space, pull, None)
            changed.patience = deadline - loop.time()
            if final or changed.patience <= 0:
                break
    return standing


async def _standing(tx: Tx, space: Space, pull: dict[str, Any], expected: str | None) -> tuple[Standing, bool]:
    """And whether waiting longer is of no use."""
    head, closed, draft = pull["head"]["sha"], pull["state"] != "open", pull.get("draft", False)
    if not head.startswith(expected or ""):
        reason = f"GitHub shows the pull request at {head}, not at head_sha {expected}. Was it pushed to its branch?"
        return Standing(status="other_head", head_sha=head, reason=reason), closed
    caught_up = (space.head_sha, space.base_ref) == (head, pull["base"]["ref"])
    if not (round := await rounds.current(tx, space) if caught_up else None):
        passed_over = caught_up and space.announced == lifecycle.signature(space)  # by every template
        what = "is closed" if closed else "is a draft" if draft else "has no review at this head"
        reason = f"The pull request {what}." + ("" if closed else " start_review begins one.")
        return Standing(status="not_started", head_sha=head, reason=reason), closed or passed_over or draft
    if round.status != "concluded":
        reason = round.note or f"The review is {round.status}."
        return Standing(status=round.status, head_sha=head, reason=reason), not round.open
    found = await overview.load(tx, round.id)
    facts = local_result.of(found) if space.is_local else found.facts() | Standing.page(found.open)
    return Standing(status="concluded", **facts), True
