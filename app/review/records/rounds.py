"""Rounds, as stored."""

from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel

from app.review.records import spaces
from app.review.records.duties import Duty
from app.review.records.ground import Ground
from app.review.records.inventory import Inventory
from app.review.records.spaces import Space
from app.review.records.verdict import Conclusion, Gap, Halt, Override, VerdictName
from app.review.workspace.settings import Level
from app.review.workspace.workspaces import LOCAL
from app.store import tracing
from app.store.database import Tx, lock
from app.store.queue.jobs import Obsolete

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
    duties: list[Duty]  # asked for beyond the level's panel
    halt: Halt | None
    note: str  # why it was cancelled or skipped
    gaps: list[Gap]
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


MOST_AT_ONE_HEAD = 1000
COLUMNS = ", ".join(Round.model_fields)


async def find(tx: Tx, round_id: int) -> Round | None:
    row = await tx.fetchrow(f"SELECT {COLUMNS} FROM rounds WHERE id = $1", round_id)
    return Round(**row) if row else None


async def get(tx: Tx, round_id: int) -> Round:
    found = await find(tx, round_id)
    assert found
    return found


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
    return [Round(**row) for row in await tx.fetch(query, space_id, limit)]


async def latest(tx: Tx, space_id: int) -> Round | None:
    return next(iter(await of(tx, space_id, 1)), None)


async def current(tx: Tx, space: Space) -> Round | None:
    """The round that speaks for the present head."""
    last = await latest(tx, space.id)
    return last if last and last.is_at(space) else None


async def last_at(tx: Tx, repository_id: int, head_sha: str) -> list[Round]:
    """Each pull request's last round at a commit, whether or not it is still there."""
    query = f"""SELECT DISTINCT ON (space_id) {COLUMNS} FROM rounds WHERE head_sha = $2
                AND space_id IN (SELECT space_id FROM review_space_associations WHERE repository_id = $1 AND number > 0)
                ORDER BY space_id, id DESC"""
    rows = await tx.fetch(query, repository_id, head_sha)
    return [Round(**row) for row in rows]


async def last_of_space_at(tx: Tx, space_id: int, head_sha: str) -> Round:
    query = f"SELECT {COLUMNS} FROM rounds WHERE space_id = $1 AND head_sha = $2 ORDER BY id DESC LIMIT 1"
    row = await tx.fetchrow(query, space_id, head_sha)
    assert row
    return Round(**row)


async def at_this_head(tx: Tx, space: Space) -> list[Round]:
    """The rounds since the pull request last moved, the newest first."""
    return list(takewhile(lambda round: round.is_at(space), await of(tx, space.id, MOST_AT_ONE_HEAD)))


async def create(tx: Tx, space: Space, request: Request) -> Round:
    """A level, a reviewer or an override that was asked for at this head holds for each later round at it.

    A specialist that a reviewer asked for stays with the pull request, as that reviewer's receipts do.
    """
    last = await latest(tx, space.id)
    duties, override = [duty for duty in last.duties if duty.asked_by] if last else [], None
    if last and last.is_at(space):
        override = last.override
        if not request.level:
            request, duties = request.model_copy(update={"level": last.request.level}), last.duties
    row = await tx.fetchrow(
        f"""INSERT INTO rounds (space_id, head_sha, base_ref, request, duties, override, status, cause, merge_base,
                                ordinal)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, (SELECT count(*) + 1 FROM rounds WHERE space_id = $1))
            RETURNING {COLUMNS}""",
        space.id,
        space.head_sha,
        space.base_ref,
        request,
        duties,
        override,
        "running" if space.workspace_id == LOCAL else "queued",
        tracing.cause(),
        space.merge_base,
    )
    assert row
    return Round(**row)


async def admit(tx: Tx, at_once: int) -> list[Round]:
    """In system mode. Rounds that someone asked for go first, then those of the workspace with the fewest running.

    Each workspace can run one of either sort over the limit, since those that fill it may be stuck at a rate limit.
    """
    await lock(tx, "admission")
    rows = await tx.fetch(
        f"""WITH open AS (
                SELECT id, status, request ->> 'by' IS NULL AS unasked,
                       row_number() OVER (
                           PARTITION BY workspace_id, request ->> 'by' IS NULL ORDER BY status = 'queued', id) AS turn
                FROM rounds WHERE ended_at IS NULL AND workspace_id <> {LOCAL})
            UPDATE rounds SET status = 'running', started_at = now() WHERE status = 'queued' AND id IN (
                SELECT id FROM open WHERE turn = 1 UNION (
                    SELECT id FROM open WHERE status = 'queued' ORDER BY unasked, turn, id
                    LIMIT greatest(0, $1 - (SELECT count(*) FROM open WHERE status = 'running'))))
            RETURNING {COLUMNS}""",
        at_once,
    )
    return [Round(**row) for row in rows]


async def ground(tx: Tx, round_id: int) -> Ground | None:
    stored = await tx.fetchval("SELECT ground FROM rounds WHERE id = $1", round_id)
    return Ground(**stored) if stored else None


async def newest_ground(tx: Tx, space: Space) -> Ground | None:
    """Of any round in this repository against this space's base branch."""
    stored = await tx.fetchval(
        """SELECT ground FROM rounds JOIN review_space_associations USING (space_id)
           WHERE repository_id = $1 AND rounds.base_ref = $2 AND ground IS NOT NULL AND (number > 0 OR space_id = $3)
           ORDER BY rounds.id DESC LIMIT 1""",
        space.repository_id,
        space.base_ref,
        space.id,
    )
    return Ground(**stored) if stored else None


async def inventory(tx: Tx, round_id: int) -> Inventory | None:
    stored = await tx.fetchval("SELECT inventory FROM rounds WHERE id = $1", round_id)
    return Inventory(**stored) if stored else None


async def last_laid_out(tx: Tx, space_id: int) -> Round | None:
    """The round whose hunks the space has now."""
    query = f"SELECT {COLUMNS} FROM rounds WHERE space_id = $1 AND inventory IS NOT NULL ORDER BY id DESC LIMIT 1"
    row = await tx.fetchrow(query, space_id)
    return Round(**row) if row else None


async def fingerprint(tx: Tx, space_id: int) -> str:
    """Of the change as it was last laid out."""
    query = "SELECT inventory ->> 'fingerprint' FROM rounds WHERE space_id = $1 AND inventory IS NOT NULL"
    return str(await tx.fetchval(f"{query} ORDER BY id DESC LIMIT 1", space_id) or "")


async def inventory_with(tx: Tx, space_id: int, fingerprint: str) -> Inventory | None:
    query = "SELECT inventory FROM rounds WHERE space_id = $1 AND inventory ->> 'fingerprint' = $2 LIMIT 1"
    stored = await tx.fetchval(query, space_id, fingerprint)
    return Inventory(**stored) if stored else None


async def merge_bases_with(tx: Tx, space_id: int, fingerprint: str) -> set[str]:
    query = "SELECT merge_base FROM rounds WHERE space_id = $1 AND inventory ->> 'fingerprint' = $2"
    return {row["merge_base"] for row in await tx.fetch(query, space_id, fingerprint)}


async def override_for(tx: Tx, round: Round, diff: str) -> Override | None:
    query = """SELECT override FROM rounds WHERE space_id = $1 AND base_ref = $2 AND override ->> 'diff' = $3
               ORDER BY id DESC LIMIT 1"""
    stored = await tx.fetchval(query, round.space_id, round.base_ref, diff)
    return Override(**stored) if stored else None


async def any_finished(tx: Tx, space_id: int) -> bool:
    query = "SELECT true FROM rounds WHERE space_id = $1 AND status = 'concluded' AND halt IS NULL LIMIT 1"
    return bool(await tx.fetchval(query, space_id))


async def set_ground(tx: Tx, round_id: int, ground: Ground, inventory: Inventory) -> None:
    query = "UPDATE rounds SET ground = $2, inventory = $3, merge_base = $4 WHERE id = $1"
    await tx.execute(query, round_id, ground, inventory, ground.merge_base)


async def set_rules(tx: Tx, round_id: int, rules: Ground) -> None:
    """The start of its ground, which is worth knowing even if the change is never laid out."""
    await tx.execute("UPDATE rounds SET ground = $2 WHERE id = $1 AND ground IS NULL", round_id, rules)


async def set_merge_base(tx: Tx, round_id: int, merge_base: str) -> None:
    await tx.execute("UPDATE rounds SET merge_base = $2 WHERE id = $1", round_id, merge_base)


async def set_asker(tx: Tx, round_id: int, by: str) -> Round:
    await tx.execute("UPDATE rounds SET request = request || $2 WHERE id = $1", round_id, {"by": by})
    return await get(tx, round_id)


async def add_duties(tx: Tx, round: Round, duties: list[Duty]) -> None:
    added = [duty for duty in duties if duty not in round.duties]
    await tx.execute("UPDATE rounds SET duties = duties || $2 WHERE id = $1", round.id, added)


async def end(tx: Tx, round_id: int, status: Status, *, note: str = "", halt: Halt | None = None) -> None:
    await tx.execute(
        """UPDATE rounds SET status = $2, note = $3, halt = $4, ended_at = coalesce(ended_at, now()),
                             conclusion = nullif($2, 'concluded') WHERE id = $1""",
        round_id,
        status,
        note,
        halt,
    )


async def set_account(tx: Tx, round_id: int, gaps: list[Gap], verdict: VerdictName, conclusion: Conclusion) -> None:
    query = "UPDATE rounds SET gaps = $2, verdict = $3, conclusion = $4 WHERE id = $1"
    await tx.execute(query, round_id, gaps, verdict, conclusion)


async def set_override(tx: Tx, round_id: int, override: Override | None) -> None:
    await tx.execute("UPDATE rounds SET override = $2 WHERE id = $1", round_id, override)


async def set_check_id(tx: Tx, round_id: int, check_id: int) -> None:
    await tx.execute("UPDATE rounds SET check_id = $2 WHERE id = $1", round_id, check_id)


async def accounts_of_author(tx: Tx, author: str) -> list[int]:
    """The rounds and questions of the last day on an outside author's pull requests."""
    rows = await tx.fetch(
        """SELECT id FROM (SELECT id, space_id, created_at FROM rounds
                           UNION ALL SELECT id, space_id, created_at FROM questions) account
           WHERE created_at > now() - interval '1 day'
             AND space_id IN (SELECT space_id FROM review_space_associations WHERE outside AND author = $1)""",
        author,
    )
    return [row["id"] for row in rows]
