"""Rounds, as stored."""

from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel

from app.review.storage import spaces
from app.review.storage.assignments import Assignment
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.storage.verdict import Conclusion, Halt, MissingWork, Override, VerdictName
from app.review.workspace.levels import highest
from app.review.workspace.settings import Level
from app.review.workspace.workspaces import LOCAL
from app.store import tracing
from app.store.database import Tx, lock, notify
from app.store.queue.jobs import Obsolete
from app.store.rows import fetch_all, fetch_json, fetch_one

Status = Literal["queued", "running", "concluded", "cancelled", "skipped"]


class Request(BaseModel):
    by: str | None = None  # None if nobody asked, and then the filters on authors, branches and labels apply
    level: Level | None = None
    full: bool = False


class Round(BaseModel):
    id: int
    workspace_id: int
    space_id: int
    ordinal: int
    head_sha: str
    base_ref: str
    request: Request
    merge_base: str | None  # None until it is known
    status: Status
    assignments: list[Assignment]  # asked for beyond the level's panel
    halt: Halt | None
    note: str  # why it was cancelled or skipped
    missing: list[MissingWork]
    verdict: VerdictName | None
    conclusion: Conclusion | None
    override: Override | None
    check_id: int | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    cause: dict[str, Any] = {}  # for logs and traces, when it has had to wait for its turn

    @property
    def open(self) -> bool:
        return self.ended_at is None

    def is_at(self, space: Space) -> bool:
        same_commits = self.head_sha == space.head_sha and self.merge_base in (None, space.merge_base)
        return same_commits and self.base_ref == space.base_ref


QUEUE_TOPIC = "rounds"  # notified when a round is queued or ends
MOST_AT_ONE_HEAD = 1000
COLUMNS = ", ".join(Round.model_fields)


async def find(tx: Tx, round_id: int) -> Round | None:
    return await fetch_one(tx, Round, f"SELECT {COLUMNS} FROM rounds WHERE id = $1", round_id)


async def get(tx: Tx, round_id: int) -> Round:
    [round] = await fetch_all(tx, Round, f"SELECT {COLUMNS} FROM rounds WHERE id = $1", round_id)
    return round


async def lock_open(tx: Tx, round_id: int) -> tuple[Space, Round]:
    """Locks the round's space. Raises Obsolete if the round has ended or is gone."""
    if round := await find(tx, round_id):
        space = await spaces.locked(tx, round.space_id)
        if (round := await get(tx, round_id)).open:
            return space, round
    raise Obsolete


async def of(tx: Tx, space_id: int, limit: int = 100) -> list[Round]:
    """The newest first."""
    query = f"SELECT {COLUMNS} FROM rounds WHERE space_id = $1 ORDER BY id DESC LIMIT $2"
    return await fetch_all(tx, Round, query, space_id, limit)


async def latest(tx: Tx, space_id: int) -> Round | None:
    return next(iter(await of(tx, space_id, 1)), None)


async def current(tx: Tx, space: Space) -> Round | None:
    """The latest round, if it is at the present head and base."""
    last = await latest(tx, space.id)
    return last if last and last.is_at(space) else None


async def last_at(tx: Tx, repository_id: int, head_sha: str) -> list[Round]:
    """Each pull request's last round at a commit, whether or not it is still there."""
    query = f"""SELECT DISTINCT ON (space_id) {COLUMNS} FROM rounds WHERE head_sha = $2
                AND space_id IN (SELECT space_id FROM review_space_associations WHERE repository_id = $1 AND number > 0)
                ORDER BY space_id, id DESC"""
    return await fetch_all(tx, Round, query, repository_id, head_sha)


async def last_of_space_at(tx: Tx, space_id: int, head_sha: str) -> Round:
    query = f"SELECT {COLUMNS} FROM rounds WHERE space_id = $1 AND head_sha = $2 ORDER BY id DESC LIMIT 1"
    [round] = await fetch_all(tx, Round, query, space_id, head_sha)
    return round


async def at_this_head(tx: Tx, space: Space) -> list[Round]:
    """The rounds since the pull request last moved, the newest first."""
    return list(takewhile(lambda round: round.is_at(space), await of(tx, space.id, MOST_AT_ONE_HEAD)))


async def ids_at_this_head(tx: Tx, space: Space) -> list[int]:
    """Without those that were skipped."""
    return [round.id for round in await at_this_head(tx, space) if round.status != "skipped"]


async def create(tx: Tx, space: Space, request: Request) -> Round:
    """A level, a reviewer or an override that was asked for at this head holds for each later round at it.

    A specialist that a reviewer asked for stays with the pull request, as that reviewer's readings do.
    """
    last = await latest(tx, space.id)
    assignments, override = [assignment for assignment in last.assignments if assignment.asked_by] if last else [], None
    if last and last.is_at(space):
        assignments, override = last.assignments, last.override
        if earlier := last.request.level:
            request = request.model_copy(update={"level": highest(earlier, request.level or earlier)})
    await tx.execute(
        """UPDATE review_nodes SET as_raised = jsonb_build_object(
               'title', title, 'body', body, 'priority', priority,
               'place', place, 'suggestion', suggestion, 'proof', proof)
           WHERE space_id = $1 AND round_id = $2""",
        space.id,
        last and last.id,
    )
    [row] = await tx.fetch(
        f"""INSERT INTO rounds (space_id, head_sha, base_ref, request, assignments, override, status, cause, merge_base,
                                ordinal)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, (SELECT count(*) + 1 FROM rounds WHERE space_id = $1))
            RETURNING {COLUMNS}""",
        space.id,
        space.head_sha,
        space.base_ref,
        request,
        assignments,
        override,
        "running" if space.workspace_id == LOCAL else "queued",
        tracing.cause(),
        space.merge_base,
    )
    await notify(tx, QUEUE_TOPIC)
    return Round(**row)


async def admit(tx: Tx, at_once: int) -> list[Round]:
    """In system mode. Rounds that someone asked for go first. Then workspaces take turns, and authors within each.

    Those that fill the limit may be stuck at a rate limit. So past it, each workspace can run one round that was asked
    for and one that was not, and its outside authors have such a pair of their own.
    """
    await lock(tx, "admission")
    query = f"""WITH by_author AS (
                    SELECT id, rounds.workspace_id, status, outside, request ->> 'by' IS NULL AS unasked,
                           row_number() OVER (
                               PARTITION BY rounds.workspace_id, author ORDER BY status = 'queued', id) AS nth
                    FROM rounds JOIN review_space_associations USING (space_id)
                    WHERE ended_at IS NULL AND rounds.workspace_id <> {LOCAL}),
                open AS (
                    SELECT id, status, unasked, row_number() OVER (
                        PARTITION BY workspace_id, unasked, outside ORDER BY status = 'queued', nth, id) AS turn
                    FROM by_author)
                UPDATE rounds SET status = 'running', started_at = now() WHERE status = 'queued' AND id IN (
                    SELECT id FROM open WHERE turn = 1 UNION (
                        SELECT id FROM open WHERE status = 'queued' ORDER BY unasked, turn, id
                        LIMIT greatest(0, $1 - (SELECT count(*) FROM open WHERE status = 'running'))))
                RETURNING {COLUMNS}"""
    return await fetch_all(tx, Round, query, at_once)


async def rules(tx: Tx, round_id: int) -> Rules | None:
    return await fetch_json(tx, Rules, "SELECT rules FROM rounds WHERE id = $1", round_id)


async def prepared(tx: Tx, round_id: int) -> PreparedChange | None:
    return await fetch_json(tx, PreparedChange, "SELECT prepared FROM rounds WHERE id = $1", round_id)


async def last_prepared(tx: Tx, space_id: int) -> Round | None:
    """The round whose hunks the space has now."""
    query = f"SELECT {COLUMNS} FROM rounds WHERE space_id = $1 AND prepared IS NOT NULL ORDER BY id DESC LIMIT 1"
    return await fetch_one(tx, Round, query, space_id)


async def fingerprint(tx: Tx, space_id: int) -> str:
    """Of the change as it was last prepared."""
    query = "SELECT prepared ->> 'fingerprint' FROM rounds WHERE space_id = $1 AND prepared IS NOT NULL"
    return str(await tx.fetchval(f"{query} ORDER BY id DESC LIMIT 1", space_id) or "")


async def prepared_with(tx: Tx, space_id: int, fingerprint: str) -> PreparedChange | None:
    query = "SELECT prepared FROM rounds WHERE space_id = $1 AND prepared ->> 'fingerprint' = $2 LIMIT 1"
    return await fetch_json(tx, PreparedChange, query, space_id, fingerprint)


async def merge_bases_with(tx: Tx, space_id: int, fingerprint: str) -> set[str]:
    query = "SELECT merge_base FROM rounds WHERE space_id = $1 AND prepared ->> 'fingerprint' = $2"
    return {row["merge_base"] for row in await tx.fetch(query, space_id, fingerprint)}


async def override_for(tx: Tx, round: Round, diff: str) -> Override | None:
    query = """SELECT override FROM rounds WHERE space_id = $1 AND base_ref = $2 AND override ->> 'diff' = $3
               ORDER BY id DESC LIMIT 1"""
    return await fetch_json(tx, Override, query, round.space_id, round.base_ref, diff)


async def any_finished(tx: Tx, space_id: int) -> bool:
    query = "SELECT true FROM rounds WHERE space_id = $1 AND status = 'concluded' AND halt IS NULL LIMIT 1"
    return bool(await tx.fetchval(query, space_id))


async def last_outcomes(tx: Tx, space_id: int, event: str) -> dict[tuple[str, str], str]:
    """By template and node, the status of the last run for this event that went through the node."""
    query = """SELECT DISTINCT ON (template, node) template, node, run.status
               FROM pipeline_runs run JOIN rounds ON rounds.id = round_id JOIN pipeline_steps step ON run_id = run.id
               WHERE space_id = $1 AND event = $2 AND step.status = 'done' ORDER BY template, node, run.id DESC"""
    return {(template, node): status for template, node, status in await tx.fetch(query, space_id, event)}


async def first_payload(tx: Tx, space_id: int) -> dict[str, Any]:
    """The pull request as its first pipeline run saw it. Empty if it has had none."""
    query = """SELECT payload FROM pipeline_runs run JOIN rounds ON rounds.id = round_id
               WHERE space_id = $1 AND event NOT IN ('manual', 'schedule') ORDER BY run.id LIMIT 1"""
    return dict(await tx.fetchval(query, space_id) or {})


async def update(tx: Tx, round_id: int, **values: object) -> Round:
    changes = ", ".join(f"{column} = ${number}" for number, column in enumerate(values, 2))
    [row] = await tx.fetch(f"UPDATE rounds SET {changes} WHERE id = $1 RETURNING {COLUMNS}", round_id, *values.values())
    return Round(**row)


async def keep_rules(tx: Tx, round_id: int, rules: Rules) -> None:
    """They are worth knowing even if the change is never prepared."""
    await tx.execute("UPDATE rounds SET rules = $2 WHERE id = $1 AND prepared IS NULL", round_id, rules)


async def add_assignments(tx: Tx, round: Round, assignments: list[Assignment]) -> None:
    added = [assignment for assignment in assignments if assignment not in round.assignments]
    await tx.execute("UPDATE rounds SET assignments = assignments || $2 WHERE id = $1", round.id, added)


async def end(tx: Tx, round_id: int, status: Status, *, note: str = "", halt: Halt | None = None) -> None:
    await tx.execute(
        """UPDATE rounds SET status = $2, note = $3, halt = $4, ended_at = coalesce(ended_at, now()),
                             conclusion = nullif($2, 'concluded') WHERE id = $1""",
        round_id,
        status,
        note,
        halt,
    )
    await notify(tx, QUEUE_TOPIC)


async def charged_to_author(tx: Tx, author: str) -> list[int]:
    """The rounds and questions of the last day on an outside author's pull requests."""
    rows = await tx.fetch(
        """SELECT id FROM (SELECT id, space_id, created_at FROM rounds
                           UNION ALL SELECT id, space_id, created_at FROM questions) charged
           WHERE created_at > now() - interval '1 day'
             AND space_id IN (SELECT space_id FROM review_space_associations WHERE outside AND author = $1)""",
        author,
    )
    return [row["id"] for row in rows]
