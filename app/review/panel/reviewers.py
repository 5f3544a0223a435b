"""Seats reviewers on what they have not read, in parts."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from app.engine.loop import NEAR
from app.pipelines.runner import Suspended
from app.review.account.transitions import is_as_ruled
from app.review.panel import budgets
from app.review.records import nodes, readings, rounds, seats, spaces
from app.review.records.duties import Duty
from app.review.records.readings import StoredHunk
from app.review.records.seats import Assignment, Dossier, Seat
from app.review.round import dossier
from app.review.round.preparation import Prepared
from app.review.round.services import ReviewServices
from app.review.text.wording import to_model, to_space
from app.source.diff.hunks import Hunk
from app.source.diff.parts import size, split
from app.store.database import Tx
from app.store.errors import Refused

MAX_RECORDED = 50
TRIES = 2  # the seats that one step gives a reviewer on a hunk, if each submits without having read it


@dataclass(frozen=True)
class Part:
    keys: list[str]
    dossier: Dossier


@dataclass(frozen=True)
class Seating:
    """One step's reviewers. Each call seats only what nobody has read or is reading, so it is safe to repeat."""

    reviews: ReviewServices
    at: Prepared
    step: str
    concurrency: int | None = None
    brief: str | None = None  # the duties' own, with its placeholders filled

    async def read(self, duties: Sequence[Duty], *, again: bool = False) -> None:
        """Returns once each of these reviewers has read its hunks, whichever step has seated it.

        Raises Suspended while seats are at work, and Refused if they have failed.
        """
        if missing := [duty.agent for duty in duties if not self.at.ground.agent(duty.agent)]:
            raise Refused(f"There is no agent named {missing[0]}.")
        if again:
            await self._give_up_receipts(duties)
        while duties:
            async with self._locked() as tx:
                seated, hunks = await seats.of(tx, self.at.round.id), await readings.of(tx, self.at.space.id)
                taken = await self._taken(tx, seated)
            due = _unread(duties, hunks, taken)
            if not due or not await self._seat_in_parts(due):
                _require_read(duties, hunks, seated)
                return

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[Tx]:
        async with self.reviews.db.workspace(self.at.space.workspace_id) as tx:
            await rounds.lock_open(tx, self.at.round.id)
            yield tx

    async def _give_up_receipts(self, duties: Sequence[Duty]) -> None:
        async with self._locked() as tx:
            if any(seat.step == self.step for seat in await seats.of(tx, self.at.round.id)):
                return
            hunks = await readings.of(tx, self.at.space.id)
            for duty in duties:
                await readings.erase(tx, self.at.space.id, [h.key for h in hunks if duty.covers(h.path)], duty.reader)

    async def _taken(self, tx: Tx, seated: Sequence[Seat]) -> set[tuple[str, str]]:
        """By reader and hunk: what any seat is reading, and what this step has given up on."""
        being_read = {held for seat in seated if seat.busy for held in _held(seat)}
        done = [seat for seat in seated if seat.step == self.step and seat.state == "done"]
        given_up = {held for seat in done if seat.output is None for held in _held(seat)}
        if tries := Counter(held for seat in done if seat.output is not None for held in _held(seat)):
            spent, _ = await budgets.used(tx, self.at.space, self.at.round.id, self.at.ground.settings)
            given_up |= {held for held, count in tries.items() if count >= TRIES or spent >= NEAR}
        return being_read | given_up

    async def _seat_in_parts(self, due: Sequence[tuple[Duty, list[str]]]) -> bool:
        """Each part is seated as soon as its dossier is built. False if the change has none of these hunks."""
        every = await _hunks(self.reviews, self.at)
        sharing: dict[tuple[Hunk, ...], list[Duty]] = defaultdict(list)
        wanted, announcements = {key for _, keys in due for key in keys}, {}
        for duty, keys in due:
            plan = split(_among(every, keys), dossier.PART_CHARACTERS)
            agent = self.at.ground.agent(duty.agent)
            announcements[id(duty)] = to_space("joined", agent=agent, duty=duty, hunks=len(keys), parts=len(plan))
            for hunks in plan:
                sharing[tuple(hunks)].append(duty)
        for shared, duties in sharing.items():
            part = await _part(self.reviews, self.at, shared, wanted)
            async with self._locked() as tx:
                if not await self._still_due(tx, part, duties):
                    break  # another step has seated some of these hunks meanwhile, so the rest is divided anew
                part_id = await seats.part(tx, self.at.round.id, part.keys, part.dossier)
                for duty in duties:
                    await seats.add(tx, await self._assignment(tx, duty, part_id, part, shared))
                    if announcement := announcements.pop(id(duty), None):
                        await spaces.say(tx, self.at.space.id, announcement)
                await seats.release(tx, self.at.round.id)
        return bool(sharing)

    async def _still_due(self, tx: Tx, part: Part, duties: Sequence[Duty]) -> bool:
        read = await readings.readers_of(tx, self.at.space.id, part.keys)
        taken = await self._taken(tx, await seats.of(tx, self.at.round.id))
        return not any(duty.is_met_by(read) or (duty.reader, key) in taken for duty in duties for key in part.keys)

    async def _assignment(self, tx: Tx, duty: Duty, part_id: int, part: Part, hunks: Sequence[Hunk]) -> Assignment:
        ground, paths = self.at.ground, {hunk.path for hunk in hunks}
        known = [] if duty.second_pass else await nodes.of(tx, self.at.space.id)
        recorded = (n for n in known if n.stands or (n.answered and is_as_ruled(n, ground.head, ground.merge_base)))
        text = to_model(
            "reviewer",
            duty=duty,
            agent=ground.agent(duty.agent),
            brief=self.brief or duty.brief,
            is_follow_up=0 < self.at.inventory.unread < self.at.inventory.hunks,
            recorded=sorted(recorded, key=lambda node: node.place.path not in paths)[:MAX_RECORDED],
        )
        return Assignment(
            round_id=self.at.round.id,
            part_id=part_id,
            step=self.step,
            kind="reviewer",
            duty=duty,
            assignment=text,
            hunks=part.keys,
            concurrency=self.concurrency or ground.settings.review_concurrency,
        )


def _held(seat: Seat) -> list[tuple[str, str]]:
    return [(seat.duty.reader, key) for key in seat.hunks]


def _require_read(duties: Sequence[Duty], hunks: Sequence[StoredHunk], seated: Sequence[Seat]) -> None:
    """When nothing is left to seat, what is still unread is either being read or has failed."""
    unread = {(duty.reader, key) for duty, keys in _unread(duties, hunks, set()) for key in keys}
    holders = [seat for seat in seated if unread.intersection(_held(seat))]
    if any(seat.busy for seat in holders):
        raise Suspended
    if unread:
        raise Refused(holders[-1].cause if holders else to_space("not_run"))


def _unread(
    duties: Sequence[Duty], hunks: Sequence[StoredHunk], taken: set[tuple[str, str]]
) -> list[tuple[Duty, list[str]]]:
    """Each duty with the keys that it has yet to read and that are not taken. Two with one reader share none."""
    due, taken = [], set(taken)
    for duty in duties:
        unread = (hunk for hunk in hunks if not duty.is_met_by(hunk.read_by) and duty.covers(hunk.path))
        if keys := [hunk.key for hunk in unread if (duty.reader, hunk.key) not in taken]:
            taken |= {(duty.reader, key) for key in keys}
            due.append((duty, keys))
    return due


async def halves(reviews: ReviewServices, at: Prepared, seat: Seat) -> list[Part]:
    """Smaller parts for a seat whose dossier did not fit its model, or none if it cannot be divided."""
    hunks = _among(await _hunks(reviews, at), seat.hunks)
    plan = split(hunks, size(hunks) * 6 // 10)
    return [await _part(reviews, at, each, set(seat.hunks)) for each in plan] if len(plan) > 1 else []


async def reseat(tx: Tx, at: Prepared, seat: Seat, parts: Sequence[Part]) -> None:
    await seats.leave(tx, [seat.run_id], "split")
    for part in parts:
        part_id = await seats.part(tx, seat.round_id, part.keys, part.dossier)
        await seats.add(tx, seat.model_copy(update={"part_id": part_id, "hunks": part.keys}))
    await spaces.say(tx, at.space.id, to_space("split", seat=seat))


async def _hunks(reviews: ReviewServices, at: Prepared) -> list[Hunk]:
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        lost = await readings.lost(tx, at.space.id)
    return [*(await reviews.change(at.space, at.ground)).hunks, *lost]


def _among(hunks: Sequence[Hunk], keys: Sequence[str]) -> list[Hunk]:
    """A round that was laid out by version 0.1.0 knows its hunks by their edits."""
    wanted = set(keys)
    return [hunk for hunk in hunks if hunk.key in wanted or hunk.edit in wanted]


async def _part(reviews: ReviewServices, at: Prepared, hunks: Sequence[Hunk], stored: set[str]) -> Part:
    built = await dossier.build(at.ground, await reviews.change(at.space, at.ground), hunks, at.inventory.alerts)
    return Part([hunk.key if hunk.key in stored else hunk.edit for hunk in hunks], built)
