"""Starts and cancels rounds as a pull request changes. Call all of these with the space locked."""

from collections.abc import Sequence
from typing import Any

from app.pipelines import runs, templates
from app.pipelines.graph import Trigger
from app.pipelines.templates import Template
from app.review import loading
from app.review.reconcile import reconcile
from app.review.storage import findings, posts, round_log, rounds, spaces, tasks
from app.review.storage.rounds import Request, Round, Status
from app.review.storage.spaces import ReviewSpaceAssociation, Space
from app.review.storage.verdict import Halt
from app.review.text.wording import to_space
from app.store import tracing
from app.store.database import Tx, notify
from app.store.queue.jobs import Job, enqueue


class SpaceClosed(Job):
    workspace_id: int
    space_id: int


async def update_pull(
    tx: Tx, pull: ReviewSpaceAssociation, ticket: int, *, quietly: bool = False, merge_base: str | None = None
) -> Space:
    """Stores what GitHub says of a pull request, and starts or cancels rounds to match.

    Updates may come in any order and any number of times. With `quietly`, a new head gets no review.
    """
    before = await spaces.ensure(tx, pull)
    space = await spaces.store_pull(tx, before.id, pull, ticket)
    base_moved = False
    if (space.head_sha, space.base_ref) != (before.head_sha, before.base_ref):
        space = await spaces.update(
            tx, space.id, merge_base=None, event=None if space.last_trigger_key is None else spaces.UPDATED
        )
    elif merge_base and (pull.head_sha, pull.base_ref) == (space.head_sha, space.base_ref):
        base_moved = space.merge_base not in (None, merge_base)
        space = await spaces.update(tx, space.id, merge_base=merge_base)

    last = await rounds.latest(tx, space.id)
    if base_moved and last and not (last.open or last.merge_base):  # or its override would hold for the new diff
        last = await rounds.update(tx, last.id, merge_base=before.merge_base)
    if last and last.open and (space.state != "open" or not last.is_at(space)):
        await cancel_round(tx, space, last.id, to_space("superseded", space=space))
    if (before.head_sha, before.state) != (space.head_sha, space.state):
        await posts.show_shared(tx, space, before.head_sha)
    described_anew = (before.title, before.body) != (space.title, space.body)
    if described_anew and space.state == "open" and last and last.verdict and last.is_at(space):
        # Both may say that the description leaves something out.
        await posts.show_check(tx, space, last)
        await posts.show_summary(tx, space, await rounds.rules(tx, last.id))
    if before.pushers != space.pushers:  # GitHub may list a push some time after its webhook
        await reconcile(tx, space)
    retargeted = before.base_ref != space.base_ref and last and last.head_sha == space.head_sha
    if space.state != "open":
        if before.state != space.state:
            await _close(tx, space)
    elif base_moved or (retargeted and not space.is_local):
        # The commit has a check for another diff, which must not stand even on a draft.
        await _start_for_other_diff(tx, space)
    elif space.draft:
        if space.last_trigger_key not in (None, space.trigger_key):
            await spaces.update(tx, space.id, last_trigger_key="")
    else:
        await _start_if_due(tx, before, space, last, quietly=quietly)
    return await spaces.get(tx, space.id)


async def start_templates(tx: Tx, space: Space, request: Request, *, any_event: bool = True) -> Round | None:
    """Starts each template that listens for this head's event, or with `any_event` for another that it could have had.

    If none starts there is no check, unless a listening template is disabled or this commit already had a check.
    """
    await spaces.update(tx, space.id, last_trigger_key=space.trigger_key)
    stored = await templates.every(tx)
    listening = await loading.due_templates(tx, space, stored)
    if any_event:
        others = [template for template in stored if all(template is not each for each, _ in listening)]
        listening += templates.listening(others, space.events, space.payload)
    if fired := await _drop_disabled(tx, space, listening):
        return await start(tx, space, fired, request)
    checked_before = any(round.head_sha == space.head_sha for round in await rounds.of(tx, space.id))
    if (listening or checked_before) and not request.by and not await rounds.current(tx, space):
        cause = to_space("no_template", disabled=[template.name for template, _ in listening])
        await halt(tx, space, (await open_round(tx, space, request)).id, Halt(cause=cause, cure="enable_template"))
    return None


async def start(
    tx: Tx,
    space: Space,
    fired: Sequence[tuple[Template, Trigger]],
    request: Request,
    inputs: dict[str, Any] | None = None,
) -> Round:
    """Starts a pipeline run for each template, in the open round or a new one."""
    round = await open_round(tx, space, request)
    if space.paused_by and not round.request.by:
        await halt(tx, space, round.id, paused(space.paused_by))
    else:
        for template, trigger in fired:
            await runs.start(tx, template, trigger, (inputs or {}) | space.payload, round.id)
        await reconcile(tx, space)
    return round


def paused(by: str) -> Halt:
    return Halt(cause=to_space("paused", actor=by), cure="resume")


async def open_round(tx: Tx, space: Space, request: Request) -> Round:
    """A space has one open round at most, which further work joins."""
    if (round := await rounds.current(tx, space)) and round.open:
        tracing.note(round=round.id)
        if request.by and not round.request.by:
            await notify(tx, rounds.QUEUE_TOPIC)  # it goes ahead of those that nobody asked for
            return await rounds.update(tx, round.id, request=round.request.model_copy(update={"by": request.by}))
        return round
    round = await rounds.create(tx, space, request)
    tracing.note(round=round.id)
    round_log.began(space, round)
    await spaces.say(tx, space.id, to_space("opened", round=round))
    await posts.show_check(tx, space, round)
    return round


async def cancel_round(tx: Tx, space: Space, round_id: int, note: str, status: Status = "cancelled") -> None:
    """Ends a round with no verdict."""
    if (round := await rounds.get(tx, round_id)).open:
        await rounds.end(tx, round.id, status, note=note)
        await _stop_work(tx, round, note)
        round_log.ended(space, round, status, note)
        await spaces.say(tx, space.id, to_space("ended", round=round, status=status, note=note))
        await posts.show_check(tx, space, round)


async def halt(tx: Tx, space: Space, round_id: int, why: Halt) -> None:
    """Ends a round early, with the verdict that the completed work gives."""
    round = await rounds.get(tx, round_id)
    await rounds.end(tx, round.id, "concluded", halt=why)
    await _stop_work(tx, round, why.cause)
    await reconcile(tx, space)


async def _drop_disabled(
    tx: Tx, space: Space, listening: list[tuple[Template, Trigger]]
) -> list[tuple[Template, Trigger]]:
    """Returns the enabled ones. Each disabled one records the event, to catch up on it later."""
    for template, trigger in listening:
        if not template.enabled:
            await templates.note_missed(tx, template.name, trigger.event, space.id)
    return [(template, trigger) for template, trigger in listening if template.enabled]


async def _start_for_other_diff(tx: Tx, space: Space) -> None:
    if space.draft:
        await halt(tx, space, (await open_round(tx, space, Request())).id, Halt(cause=to_space("draft_moved")))
    else:
        await start_templates(tx, space, Request())


async def _start_if_due(tx: Tx, before: Space, space: Space, last: Round | None, *, quietly: bool) -> None:
    """A new label or title can bring back a pull request that was left out, and a label can fire a trigger."""
    left_out = last is None or not last.is_at(space) or last.status == "skipped"
    filtered_anew = (before.labels, before.title) != (space.labels, space.title)
    if space.last_trigger_key and filtered_anew and left_out:
        space = await spaces.update(tx, space.id, last_trigger_key="")  # so that it stays due even with `quietly`
    if space.last_trigger_key != space.trigger_key:
        if not quietly:
            await start_templates(tx, space, Request(), any_event=False)
    elif before.labels != space.labels:
        stored, here = await templates.every(tx), await runs.on(tx, *await rounds.ids_at_this_head(tx, space))
        now = templates.listening(stored, space.events, space.payload)
        now += templates.listening(stored, [space.opening_event], space.payload)
        anew = [each for each in now if not templates.admits(each[1].filters, before.payload)]
        anew = templates.distinct(anew, [(run.template, step) for run in here for step in run.graph.after(run.trigger)])
        if fired := await _drop_disabled(tx, space, anew):
            await start(tx, space, fired, Request(by=last.request.by if last else None))


async def _stop_work(tx: Tx, round: Round, cause: str) -> None:
    """Call it after changing the round's row, since admission also locks that before the tasks."""
    await tasks.stop(tx, round.id, cause)
    for run in await runs.on(tx, round.id):
        await runs.cancel(tx, run)


async def _close(tx: Tx, space: Space) -> None:
    if space.last_trigger_key:
        await spaces.update(tx, space.id, last_trigger_key="")
    if space.state == "merged":
        await findings.record_outcomes(tx, space.id)
    await enqueue(tx, SpaceClosed(workspace_id=space.workspace_id, space_id=space.id))
