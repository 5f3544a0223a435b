"""One seat's run on the turn engine, and what follows from how it ended."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from app.engine import run_logs
from app.engine.task import AgentTask
from app.engine.tools import Call, Submission, ToolError
from app.pipelines import runs as pipeline_runs
from app.pipelines.graph import Panel
from app.pipelines.runs import RunEnded
from app.review.findings import refused, reports, rulings
from app.review.findings.report_form import Report
from app.review.findings.rulings import Decision
from app.review.panel import lead, reviewers, specialists
from app.review.panel.agent_tasks import TaskMaker
from app.review.proofs import equipment
from app.review.proofs.prover import Prover
from app.review.records import nodes, readings, rounds, seats, spaces
from app.review.records.nodes import Ruling
from app.review.records.seats import Dossier, Seat, TakeSeat
from app.review.round.preparation import Prepared, prepared
from app.review.round.services import ReviewServices
from app.review.text.wording import to_model, to_space
from app.source.diff.change import Change
from app.source.secrets.masking import mask
from app.store.database import Tx
from app.store.queue.jobs import Obsolete, enqueue

TIME_SHARE = {"reviewer": 0.7, "lead": 0.3, "second": 0.2}  # of the review's timeout


async def take_seat(reviews: ReviewServices, job: TakeSeat) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if (seat := await seats.find(tx, job.run_id)) is None or seat.state != "seated":
            return
        dossier = await seats.dossier(tx, seat.part_id)
    at = await prepared(reviews, job.workspace_id, seat.round_id)
    log = await reviews.engine.run(await _task(reviews, at, seat, dossier))
    overflowed = log.stop_reason == "overflow"
    parts = await reviewers.halves(reviews, at, seat) if overflowed and seat.kind == "reviewer" else []
    async with reviews.db.workspace(job.workspace_id) as tx:
        seat = await _still_seated(tx, seat.run_id)
        if parts:
            await reviewers.reseat(tx, at, seat, parts)
        elif overflowed and seat.kind == "lead" and await _shares_a_part(tx, seat):
            await seats.leave(tx, [seat.run_id], "split")  # it is seated again, on another part or on none
        else:
            await _leave(tx, at, seat)
        await _next(tx, job.workspace_id, seat)


async def give_up(reviews: ReviewServices, job: TakeSeat, error: Exception) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        seat = await _still_seated(tx, job.run_id)
        await run_logs.fail(tx, job.run_id, to_space("gave_up", error=error))
        await seats.leave(tx, [seat.run_id])
        await _next(tx, job.workspace_id, seat)


async def _still_seated(tx: Tx, run_id: int) -> Seat:
    if seat := await seats.find(tx, run_id):
        await spaces.locked(tx, (await rounds.get(tx, seat.round_id)).space_id)
    if (seat := await seats.find(tx, run_id)) is None or seat.state != "seated":
        raise Obsolete
    return seat


async def _shares_a_part(tx: Tx, lead: Seat) -> bool:
    return any(seat.hunks for seat in await seats.of(tx, lead.round_id) if seat.part_id == lead.part_id)


async def _leave(tx: Tx, at: Prepared, seat: Seat) -> None:
    await seats.leave(tx, [seat.run_id])
    if seat.kind == "reviewer" and seat.succeeded:
        paths = {hunk.key: hunk.path for hunk in await readings.of(tx, at.space.id)} if seat.unread else {}
        read = [key for key in seat.hunks if not _named(paths.get(key, ""), seat.unread)]
        await readings.record(tx, at.space.id, read, seat.duty.reader)
    if await _may_add(tx, at, seat):
        await refused.keep(tx, at.round, seat)
    if seat.succeeded:
        await spaces.say(tx, at.space.id, mask(seat.summary), author=seat.duty.agent)
    if not seat.succeeded or seat.unread:
        await spaces.say(tx, at.space.id, to_space("seat_failed", seat=seat, cause=seat.cause))


async def _may_add(tx: Tx, at: Prepared, seat: Seat) -> bool:
    return not seat.docket or lead.may_add([n for n in await nodes.of(tx, at.space.id) if n.number in seat.docket])


def _named(path: str, names: Sequence[str]) -> bool:
    """As a model would name a file: by its path, its folder or a glob, perhaps with lines or words after it."""
    words = {word.strip("`'\"(),") for name in names for word in (name, *re.split(r"[\s:]+", name))} - {""}
    patterns = {word.removeprefix("./").strip("/") for word in words} | {word.removeprefix("b/") for word in words}
    return path in patterns or any(fnmatchcase(f"/{path}/", f"*/{pattern}/*") for pattern in patterns)


async def _next(tx: Tx, workspace_id: int, seat: Seat) -> None:
    await seats.release(tx, seat.round_id)
    busy = await seats.busy(tx, seat.round_id)
    # Another step may be waiting for this reviewer.
    if all(step != seat.step for step, _ in busy) or all(duty.reader != seat.duty.reader for _, duty in busy):
        await pipeline_runs.wake(tx, seat.round_id)
    # A seat can outlive the runs: the closing lead has none, and a step can fail after seating some.
    if not busy and all(run.ended_at for run in await pipeline_runs.on(tx, seat.round_id)):
        await enqueue(tx, RunEnded(workspace_id=workspace_id, subject=seat.round_id))


async def _task(reviews: ReviewServices, at: Prepared, seat: Seat, dossier: Dossier) -> AgentTask:
    db, space, change = reviews.db, at.space, await reviews.change(at.space, at.ground)

    async def on_first_token() -> None:
        async with db.workspace(space.workspace_id) as tx:
            await spaces.locked(tx, space.id)
            await seats.mark_cached(tx, seat.part_id)
            await seats.release(tx, seat.round_id)

    async def check_rulings(_: Submission) -> None:
        async with db.workspace(space.workspace_id) as tx:
            docket = [node for node in await nodes.of(tx, space.id) if node.number in seat.docket]
        if unruled := [node for node in docket if node.awaits_ruling(at.inventory.fingerprint)]:
            raise ToolError(to_model("unruled", nodes=unruled))

    async def check_unread(submission: Submission) -> None:
        """An entry that names no file must not pass for nothing unread."""
        if not submission.unread:
            return
        async with db.workspace(space.workspace_id) as tx:
            taken_back = await readings.lost(tx, space.id)
        paths = [file.path for file in change.files] + [hunk.path for hunk in taken_back]
        if unknown := [name for name in submission.unread if not any(_named(path, [name]) for path in paths)]:
            raise ToolError(to_model("unknown_unread", names=unknown))

    if seat.docket:
        async with db.workspace(space.workspace_id) as tx:
            may = [rulings.RULE_ON_REVIEW_NODE, *([reports.ADD_REVIEW_NODE] if await _may_add(tx, at, seat) else [])]
    elif await _may_ask_specialist(reviews, at, seat):
        may = [reports.ADD_REVIEW_NODE, specialists.ASK_SPECIALIST]
    else:
        may = [reports.ADD_REVIEW_NODE]
    maker = TaskMaker(reviews, space, at.ground, change, partial(_rule, reviews, at, change, seat), at.round, seat)
    task = maker.task(
        run_id=seat.run_id,
        account=seat.round_id,
        agent=seat.duty.agent,
        dossier=dossier,
        assignment=seat.assignment,
        may=may,
        seconds=reviews.store.settings.review_timeout_seconds * TIME_SHARE[seat.kind],
    )
    task = await equipment.for_seat(Prover(reviews, space, at.ground), task, at.round, seat.docket)
    return replace(task, on_first_token=on_first_token, before_submit=check_rulings if seat.docket else check_unread)


async def _may_ask_specialist(reviews: ReviewServices, at: Prepared, seat: Seat) -> bool:
    """Only the level's own panel may, since no other step goes on to seat the specialist, who would be owed."""
    if seat.duty.reason or seat.duty in at.round.duties:
        return False
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        runs = await pipeline_runs.on(tx, seat.round_id)
    return any(run.key(node.id) == seat.step for run in runs for node in run.graph.nodes if isinstance(node, Panel))


async def _rule(
    reviews: ReviewServices, at: Prepared, change: Change, seat: Seat, decision: Decision, call: Call
) -> str:
    if (number := rulings.number_of(decision.node)) not in seat.docket:
        raise ToolError(to_model("not_on_docket", docket=seat.docket))
    ruling = Ruling(
        by=seat.duty.agent,
        reason=mask(decision.reason).strip()[: rulings.MAX_REASON_CHARACTERS],
        sha=change.head,
        round_id=seat.round_id,
        run_id=call.run_id,
        turn=call.turn,
    )
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        node = await nodes.get(tx, at.space.id, number)
    located = None
    if not node.anchored and decision.ruling == "confirm":
        claim = node.model_dump(include={"title", "priority"}) | {"body": node.body or node.title}
        report = Report(path=decision.path or node.place.path, quote=decision.quote or node.quote, **claim)
        located = (await reports.anchored(change, at.round, report, seat.duty.agent)).node
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        await _still_seated(tx, seat.run_id)
        hearing = rulings.Hearing(tx, at.space, at.ground, at.inventory)
        return await hearing.rule(await nodes.get(tx, at.space.id, number), decision, ruling, located)
