"""The handler of the `RunTask` job."""

from app.engine import run_logs
from app.pipelines import runs
from app.review.round import lifecycle
from app.review.services import ReviewServices
from app.review.storage import findings, readings, rounds, spaces, tasks
from app.review.storage.tasks import RunTask
from app.review.storage.verdict import Halt
from app.review.tasks import comment, prepare, review, script, verify
from app.review.tasks.work import PreparedWork, Work
from app.review.text.wording import to_space
from app.store.database import INTERRUPTIONS
from app.store.errors import Refused
from app.store.queue.jobs import Obsolete

HANDLERS = {"review": review.run, "verify": verify.run, "script": script.run, "comment": comment.run}


async def run_task(reviews: ReviewServices, job: RunTask) -> None:
    work = await _load(reviews, job)
    try:
        await (HANDLERS[work.task.kind](work) if isinstance(work, PreparedWork) else prepare.run(work))
    except Refused as error:
        await _fail(work, str(error), error)


async def give_up(reviews: ReviewServices, job: RunTask, error: Exception) -> None:
    work = await _load(reviews, job)
    cause = to_space("gave_up", error=error) if work.task.has_agent else str(error) or type(error).__name__
    try:
        await _fail(work, cause, error)
    except (Obsolete, *INTERRUPTIONS):
        raise
    except Exception:  # noqa: BLE001 - what follows the task fails too, and the round has to end all the same
        async with work.locked() as tx:
            await lifecycle.halt(tx, work.space, work.round.id, Halt(cause=to_space("gave_up", error=error)))


async def _load(reviews: ReviewServices, job: RunTask) -> Work:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if (task := await tasks.find(tx, job.task_id)) is None or task.state != "running":
            raise Obsolete
        round = await rounds.get(tx, task.round_id)
        space = await spaces.get(tx, round.space_id)
        if task.kind == "prepare":
            return Work(reviews, space, round, task)
        rules, prepared = await rounds.rules(tx, round.id), await rounds.prepared(tx, round.id)
        assert rules and prepared
        here = await runs.on(tx, *await rounds.ids_at_this_head(tx, space))
        run = next((run for run in here if run.node_at(task.step)), None)
        return PreparedWork(
            reviews,
            space,
            round,
            task,
            rules,
            prepared,
            run,
            context=await tasks.context(tx, task),
            findings=await findings.of(tx, space.id),
            siblings=await tasks.of(tx, round.id),
            taken_back=await readings.lost(tx, space.id),
        )


async def _fail(work: Work, cause: str, error: Exception) -> None:
    async with work.locked() as tx:
        if work.task.run_id:
            await run_logs.fail(tx, work.task.run_id, cause)
        await work.end(tx, "failed", error=cause, detail=getattr(error, "detail", "").rstrip())
