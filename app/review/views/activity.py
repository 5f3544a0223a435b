"""What has happened in a workspace, for reading: runs of agents and pipelines, failures, lessons and the audit log.

`scope` lists the repositories that the reader may see. A page of rows comes with the first row of the next.
"""

import json
from collections.abc import Sequence
from typing import Any

from asyncpg import Record

from app.review.storage.lessons import Lesson
from app.review.views.directory import CHARGED, PAGE_SIZE, VISIBLE
from app.store.database import Tx
from app.store.queue import tables as queue_tables

MOST_LIVE = 200
RUNS = f"""SELECT run.id, agent, parent_id, status, stop_reason, detail, output, model, calls, cost,
                  input_tokens, output_tokens, cache_read_tokens, started_at, ended_at,
                  run.charged_to, space_id, repository_id, number, title
           FROM agent_run_logs run JOIN {CHARGED} charged ON charged.id = run.charged_to
           JOIN review_space_associations USING (space_id)"""


async def live_runs(tx: Tx, scope: Sequence[int], viewer: str) -> list[Record]:
    query = f"""{RUNS} WHERE ended_at IS NULL AND repository_id = ANY($1) AND {VISIBLE}
                ORDER BY status = 'queued', run.id LIMIT {MOST_LIVE}"""
    return await tx.fetch(query, scope, viewer)


async def ended_runs(tx: Tx, scope: Sequence[int], viewer: str, offset: int) -> list[Record]:
    query = f"""{RUNS} WHERE run.workspace_id = current_workspace() AND ended_at IS NOT NULL AND repository_id = ANY($1)
                  AND {VISIBLE}
                ORDER BY run.created_at DESC, run.id DESC OFFSET $3 LIMIT {PAGE_SIZE + 1}"""
    return await tx.fetch(query, scope, viewer, offset)


async def runs_in(tx: Tx, space_id: int) -> list[Record]:
    return await tx.fetch(f"{RUNS} WHERE space_id = $1 ORDER BY run.id", space_id)


async def run(tx: Tx, run_id: int) -> Record | None:
    return await tx.fetchrow(f"{RUNS} WHERE run.id = $1", run_id)


def _pipeline_agents(run_id: str, space_id: str) -> str:
    """A step's key starts with its run and its node. A retried run has tasks in several rounds."""
    return f"""WITH RECURSIVE worked AS (
                   SELECT run_id AS id, run_id AS task, split_part(step, '/', 2) AS node FROM tasks
                   WHERE round_id IN (SELECT id FROM rounds WHERE space_id = {space_id})
                     AND run_id IS NOT NULL AND starts_with(step, {run_id} || '/')
                   UNION ALL SELECT sub.id, task, node FROM agent_run_logs sub JOIN worked ON parent_id = worked.id)"""


async def pipeline_runs(tx: Tx, scope: Sequence[int], viewer: str, template: str, offset: int) -> list[Record]:
    """The newest first, each with its pull request and its cost."""
    query = f"""SELECT page.*, ({_pipeline_agents("page.id", "page.space_id")}
                                SELECT sum(cost) FROM worked JOIN agent_run_logs USING (id)) AS cost
                FROM (SELECT run.id, template, event, run.status, run.created_at, run.ended_at,
                             space_id, repository_id, number, title
                      FROM pipeline_runs run JOIN rounds ON rounds.id = round_id
                      JOIN review_space_associations USING (space_id)
                      WHERE run.workspace_id = current_workspace() AND repository_id = ANY($1) AND {VISIBLE}
                        AND $3 IN ('', template)
                      ORDER BY run.id DESC OFFSET $4 LIMIT {PAGE_SIZE + 1}) page ORDER BY id DESC"""
    return await tx.fetch(query, scope, viewer, template, offset)


async def pipeline_tasks(tx: Tx, run_id: int, space_id: int) -> list[Record]:
    """Each with its node, and with what it and its sub-agents cost."""
    query = f"""{_pipeline_agents("$1::bigint", "$2")}
                SELECT task AS id, node, own.agent, own.status, sum(log.cost) AS cost
                FROM worked JOIN agent_run_logs log USING (id) JOIN agent_run_logs own ON own.id = task
                GROUP BY 1, 2, 3, 4 ORDER BY 1"""
    return await tx.fetch(query, run_id, space_id)


async def undelivered(tx: Tx, scope: Sequence[int], space_id: int | None = None) -> list[Record]:
    """Writes that have failed, for good or so far, each with its pull request if it has one."""
    return await tx.fetch(
        f"""SELECT id, write.repository_id, kind, status, attempts, error, created_at, space_id, number, title,
                   CASE kind WHEN 'OpenPullRequest' THEN payload END AS proposal
            FROM outbox write LEFT JOIN review_space_associations ON space_id = (payload ->> 'space_id')::bigint
            WHERE status <> 'sent' AND error IS NOT NULL AND write.repository_id = ANY($1)
              AND ($2::bigint IS NULL OR space_id = $2)
            ORDER BY id DESC LIMIT {PAGE_SIZE}""",
        scope,
        space_id,
    )


async def failed_jobs(tx: Tx, workspace_id: int | None) -> list[tuple[Record, Any]]:
    """The latest that gave up, each with the owner, name and number of its pull request if it has one."""
    jobs = await queue_tables.failed(tx, workspace_id)
    return [(job, await _pull_request_of(tx, json.loads(job["payload"]))) for job in jobs]


async def _pull_request_of(tx: Tx, payload: dict[str, Any]) -> Any:
    if "where" in payload and "number" in payload:  # it may not be stored yet
        return payload["where"] | {"number": payload["number"]}
    query = f"""SELECT owner, name, number FROM review_space_associations pull
                JOIN repositories ON (repositories.workspace_id, id) = (pull.workspace_id, repository_id)
                WHERE number > 0 AND space_id = coalesce($1, (SELECT space_id FROM {CHARGED} charged
                    WHERE id = coalesce($2, $3, (SELECT round_id FROM tasks WHERE id = $4))))"""
    return await tx.fetchrow(query, *map(payload.get, ("space_id", "round_id", "question_id", "task_id")))


async def lessons(tx: Tx, scope: Sequence[int], offset: int) -> list[Lesson]:
    query = f"""SELECT * FROM lessons WHERE repository_id IS NULL OR repository_id = ANY($1)
                ORDER BY id DESC OFFSET $2 LIMIT {PAGE_SIZE + 1}"""
    return [Lesson(**row) for row in await tx.fetch(query, scope, offset)]


async def audit_log(tx: Tx, scope: Sequence[int] | None, offset: int) -> list[Record]:
    """With no `scope`, it has the repositories that have left the installation too."""
    return await tx.fetch(
        f"""SELECT * FROM audit_log WHERE workspace_id = current_workspace()
              AND (repository_id IS NULL OR $1::bigint[] IS NULL OR repository_id = ANY($1))
            ORDER BY id DESC OFFSET $2 LIMIT {PAGE_SIZE + 1}""",
        scope,
        offset,
    )


async def operator_log(tx: Tx) -> list[Record]:
    return await tx.fetch("SELECT * FROM audit_log WHERE workspace_id IS NULL ORDER BY id DESC LIMIT 10")
