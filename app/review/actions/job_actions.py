"""Retry for a job that gave up. Its round has ended meanwhile, so the work is taken up in a new one."""

from app.pipelines import runs
from app.review.actions import pipeline_actions, review_actions
from app.review.storage import rounds, spaces, tasks
from app.review.storage.tasks import RunTask
from app.store.database import Tx, enter_workspace
from app.store.queue import tables as queue_tables


async def retry_job(tx: Tx, workspace_id: int | None, job_id: int, actor: str) -> None:
    """With None for the workspace, in system mode, any job."""
    job = await queue_tables.retry(tx, workspace_id, job_id)
    is_task = job is not None and job["entrypoint"] == RunTask.__name__
    if not (job and is_task and (task := await tasks.find(tx, RunTask.model_validate_json(job["payload"]).task_id))):
        return
    round = await rounds.get(tx, task.round_id)
    await enter_workspace(tx, round.workspace_id)
    space = await spaces.locked(tx, round.space_id)
    current = await rounds.current(tx, space)
    if space.state == "open" and current and current.id == round.id and current.missing:
        failed = [run for run in await runs.on(tx, round.id) if not pipeline_actions.why_no_retry(run, space)]
        for run in failed:
            await pipeline_actions.retry(tx, actor, run.id)
        if not failed:
            await review_actions.review(tx, space.id, actor)
