"""Parts and the seats on them, as stored. A seat is one agent's run on one dossier."""

from typing import Any, Literal

from pydantic import BaseModel

from app.engine import run_logs
from app.engine.entries import StopReason
from app.engine.tools import Submission
from app.review.records.duties import Duty, digest
from app.review.records.inventory import HunkLines
from app.review.text.wording import to_space
from app.store.database import Tx
from app.store.queue.jobs import Job, enqueue

State = Literal["waiting", "seated", "done", "split"]


class TakeSeat(Job):
    workspace_id: int
    run_id: int


class Dossier(BaseModel):
    text: str
    shown: dict[str, set[int]] = {}  # by path, the lines at head that the text holds


class Assignment(BaseModel):
    round_id: int
    part_id: int
    step: str
    kind: Literal["reviewer", "lead", "second"]
    duty: Duty
    assignment: str
    hunks: list[str]
    docket: list[int] = []
    concurrency: int


class Seat(Assignment):
    run_id: int
    state: State
    status: run_logs.Status
    detail: str
    output: dict[str, Any] | None
    model: str | None
    stop_reason: StopReason | None

    @property
    def busy(self) -> bool:
        return self.state in ("waiting", "seated")

    @property
    def summary(self) -> str:
        return str((self.output or {}).get("summary", "")).strip()

    @property
    def unread(self) -> list[str]:
        """The files that it says it did not read."""
        return list((self.output or {}).get("unread", []))

    @property
    def succeeded(self) -> bool:
        """It submitted of its own accord, and a reviewer had something to say of what it read."""
        return self.stop_reason == "submitted" and (bool(self.summary) or self.kind != "reviewer")

    @property
    def failed(self) -> bool:
        return self.state == "done" and not self.succeeded

    @property
    def cause(self) -> str:
        """Of whatever it left undone."""
        return self.detail or to_space("left_unread" if self.summary else "no_summary")


class Submitted(BaseModel):
    """What a reviewer said of the hunks that it was given."""

    run_id: int
    output: Submission
    hunks: dict[str, HunkLines | None]  # by key, where each was then; None if it had been taken back
    same_description: bool  # the pull request's is still the one that it read


COLUMNS = ", ".join(Assignment.model_fields)
SEATS = """SELECT seats.*, status, detail, output, model, stop_reason
           FROM seats JOIN agent_run_logs ON agent_run_logs.id = run_id"""


async def of(tx: Tx, round_id: int) -> list[Seat]:
    return [Seat(**row) for row in await tx.fetch(f"{SEATS} WHERE round_id = $1 ORDER BY run_id", round_id)]


async def busy(tx: Tx, round_id: int) -> list[tuple[str, Duty]]:
    """The step and the duty of each seat that is still at work."""
    query = "SELECT step, duty FROM seats WHERE round_id = $1 AND state IN ('waiting', 'seated')"
    return [(step, Duty(**duty)) for step, duty in await tx.fetch(query, round_id)]


async def find(tx: Tx, run_id: int) -> Seat | None:
    row = await tx.fetchrow(f"{SEATS} WHERE run_id = $1", run_id)
    return Seat(**row) if row else None


async def add(tx: Tx, seat: Assignment) -> None:
    run_id = await run_logs.create(tx, agent=seat.duty.agent, account=seat.round_id)
    query = f"INSERT INTO seats (run_id, {COLUMNS}) SELECT $1, {COLUMNS} FROM jsonb_populate_record(NULL::seats, $2)"
    await tx.execute(query, run_id, seat)


async def release(tx: Tx, round_id: int) -> None:
    """On each part one seat goes first, and the others once the provider has the dossier in its cache."""
    rows = await tx.fetch(
        """UPDATE seats SET state = 'seated' WHERE state = 'waiting' AND run_id IN (
               SELECT run_id FROM (
                   SELECT run_id, CASE WHEN cached THEN concurrency ELSE 1 END AS room,
                          row_number() OVER (PARTITION BY part_id ORDER BY state = 'waiting', run_id) AS turn
                   FROM seats JOIN parts ON parts.id = part_id
                   WHERE seats.round_id = $1 AND state IN ('waiting', 'seated')) busy
               WHERE turn <= room)
           RETURNING workspace_id, run_id""",
        round_id,
    )
    for row in rows:
        await enqueue(tx, TakeSeat(**row))


async def leave(tx: Tx, run_ids: list[int], state: State = "done") -> None:
    await tx.execute("UPDATE seats SET state = $2 WHERE run_id = ANY($1)", run_ids, state)


async def part(tx: Tx, round_id: int, keys: list[str], dossier: Dossier) -> int:
    """Seats that are to read the same hunks share the dossier that was stored first."""
    query = """INSERT INTO parts (round_id, digest, dossier, shown) VALUES ($1, $2, $3, $4)
               ON CONFLICT (round_id, digest) DO UPDATE SET digest = $2 RETURNING id"""
    part_id: int = await tx.fetchval(query, round_id, digest(keys), dossier.text, dossier.shown)
    return part_id


async def dossier(tx: Tx, part_id: int) -> Dossier:
    [row] = await tx.fetch("SELECT dossier AS text, shown FROM parts WHERE id = $1", part_id)
    return Dossier(**row)


async def mark_cached(tx: Tx, part_id: int) -> None:
    await tx.execute("UPDATE parts SET cached = true WHERE id = $1 AND NOT cached", part_id)


async def submitted(tx: Tx, space_id: int, round_id: int, description: str) -> list[Submitted]:
    """By the panel's first pass, up to this round. The engineer's come first, and of those the newest round's."""
    rows = await tx.fetch(
        """WITH earlier AS MATERIALIZED (
               SELECT id AS round_id, (inventory -> 'lines')::jsonb AS lines,
                      ground ->> 'description' IS NOT DISTINCT FROM $3 AS same_description
               FROM rounds WHERE space_id = $1 AND id <= $2)
           SELECT run_id, output, same_description,
                  (SELECT coalesce(jsonb_object_agg(key, lines -> key), '{}') FROM unnest(hunks) key) AS hunks
           FROM earlier JOIN seats USING (round_id) JOIN agent_run_logs ON agent_run_logs.id = run_id
           WHERE kind = 'reviewer' AND stop_reason = 'submitted' AND duty ->> 'reason' IS NULL
             AND duty ->> 'second_pass' IS DISTINCT FROM 'true'
           ORDER BY agent <> 'engineer', duty ->> 'brief' IS NOT NULL, round_id DESC,
                    output -> 'unread' IS NOT NULL, run_id""",
        space_id,
        round_id,
        description,
    )
    return [Submitted(**row) for row in rows]
