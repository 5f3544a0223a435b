"""Seats reviewers on what they have not read, in parts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from app.review import agents, dossier, nodes, readings, rounds, seats, spaces
from app.review.ground import PANELS, Duty, Ground, Ledger
from app.review.preparation import Prepared
from app.review.reviews import Reviews
from app.review.seats import Assignment, Seat
from app.review.wording import to_model, to_space
from app.source.change import Hunk
from app.source.parts import size, split
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue import Obsolete


@dataclass(frozen=True)
class Part:
    keys: list[str]
    dossier: str


def duties_by_level(ground: Ground, ledger: Ledger) -> list[Duty]:
    """The panel of each file's level, and the repository file's extra reviewers."""
    levels = {file.path: ground.level(file.path) for file in ledger.files}
    duties = []
    for name in PANELS["thorough"]:
        paths = [path for path, level in levels.items() if name in PANELS[level]]
        if len(paths) == len(levels) and name in PANELS[ground.settings.level]:
            duties.append(Duty(agent=name))
        elif paths:
            duties.append(Duty(agent=name, paths=paths))
    for extra in ground.settings.reviewers:
        if agent := agents.match(ground.agents, extra.role):
            duties.append(Duty(agent=agent.name, scope=extra.scope, brief=extra.prompt_override))
    return duties


async def seat_reviewers(
    reviews: Reviews,
    at: Prepared,
    step: str,
    duties: Sequence[Duty],
    *,
    again: bool = False,
    concurrency: int | None = None,
    brief: str | None = None,
) -> None:
    """Does nothing for a step that has its seats. `brief` is the duties' own, with its placeholders filled."""
    if missing := [duty.agent for duty in duties if not at.ground.agent(duty.agent)]:
        raise Refused(f"There is no agent named {missing[0]}.")
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        seated, ledger = await seats.of(tx, at.round.id), await readings.of(tx, at.space.id)
    if any(seat.step == step for seat in seated):
        return
    due = [[r.key for r in ledger if (again or d.reader not in r.read_by) and d.covers(r.path)] for d in duties]
    plans = await _lay_out(reviews, at, due, dossier.PART_CHARACTERS)
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        await spaces.locked(tx, at.space.id)
        round, seated = await rounds.get(tx, at.round.id), await seats.of(tx, at.round.id)
        if not round.open:
            raise Obsolete
        if any(seat.step == step for seat in seated):
            return
        await rounds.add_duties(tx, round, list(duties))
        taken = {(seat.duty.reader, key) for seat in seated if seat.busy for key in seat.hunks}
        for duty, plan in zip(duties, plans, strict=True):
            parts = [part for part in plan if any((duty.reader, key) not in taken for key in part.keys)]
            if keys := [key for part in parts for key in part.keys]:
                taken |= {(duty.reader, key) for key in keys}
                await readings.erase(tx, at.space.id, keys, duty.reader)
                text = to_model("reviewer", duty=duty, brief=brief or duty.brief)
                await _seat(tx, parts, round.id, step, duty, text, concurrency or at.ground.settings.review_concurrency)
                agent = at.ground.agent(duty.agent)
                await spaces.say(
                    tx, at.space.id, to_space("joined", agent=agent, duty=duty, hunks=len(keys), parts=len(parts))
                )
        await seats.release(tx, round.id)


async def halves(reviews: Reviews, at: Prepared, seat: Seat) -> list[Part]:
    """Smaller parts for a seat whose dossier did not fit its model, or none if it cannot be divided."""
    [hunks] = await _hunks(reviews, at, [seat.hunks])
    [parts] = await _lay_out(reviews, at, [seat.hunks], size(hunks) * 6 // 10) if len(hunks) > 1 else [[]]
    return parts if len(parts) > 1 else []


async def reseat(tx: Tx, at: Prepared, seat: Seat, parts: Sequence[Part]) -> None:
    await seats.leave(tx, [seat.run_id], "split")
    await _seat(tx, parts, seat.round_id, seat.step, seat.duty, seat.assignment, seat.concurrency)
    await spaces.say(tx, at.space.id, to_space("split", seat=seat))


async def _seat(
    tx: Tx, parts: Sequence[Part], round_id: int, step: str, duty: Duty, text: str, concurrency: int
) -> None:
    for part in parts:
        assignment = Assignment(
            round_id=round_id,
            part_id=await seats.part(tx, round_id, part.keys, part.dossier),
            step=step,
            kind="reviewer",
            duty=duty,
            assignment=text,
            hunks=part.keys,
            concurrency=concurrency,
        )
        await seats.add(tx, assignment)


async def _hunks(reviews: Reviews, at: Prepared, wanted: Sequence[Sequence[str]]) -> list[list[Hunk]]:
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        lost = await readings.lost(tx, at.space.id)
    every = [*(await reviews.change(at.space, at.ground)).hunks, *lost]
    return [[hunk for hunk in every if hunk.key in keys] for keys in map(set, wanted)]


async def _lay_out(reviews: Reviews, at: Prepared, wanted: Sequence[Sequence[str]], limit: int) -> list[list[Part]]:
    """Each dossier is built once, however many seats are to read it."""
    if not any(wanted):
        return [[] for _ in wanted]
    change = await reviews.change(at.space, at.ground)
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        known = await nodes.of(tx, at.space.id)
    plans = [split(hunks, limit) for hunks in await _hunks(reviews, at, wanted)]
    distinct = {_keys(hunks): hunks for plan in plans for hunks in plan}
    built = await asyncio.gather(
        *(dossier.build(at.ground, change, h, at.ledger.alerts, known) for h in distinct.values())
    )
    parts = {keys: Part(list(keys), text) for keys, text in zip(distinct, built, strict=True)}
    return [[parts[_keys(hunks)] for hunks in plan] for plan in plans]


def _keys(hunks: Sequence[Hunk]) -> tuple[str, ...]:
    return tuple(hunk.key for hunk in hunks)
