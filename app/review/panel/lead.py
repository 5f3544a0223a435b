"""Seats the lead on the findings that await a ruling, on the dossiers that the reviewers have already paid for."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from app.review.account import transitions
from app.review.findings import consensus
from app.review.panel import dockets
from app.review.panel.dockets import Docket
from app.review.records import nodes, readings, rounds, seats, spaces
from app.review.records.duties import Duty
from app.review.records.nodes import ReviewNode
from app.review.records.seats import Assignment, Dossier, Seat
from app.review.round import dossier
from app.review.round.preparation import Prepared
from app.review.round.services import ReviewServices
from app.review.text.wording import to_model, to_space
from app.review.workspace.agents import LEAD

DOCKET_SIZE = 40
OTHERS_SHOWN = 60


async def consolidate(reviews: ReviewServices, at: Prepared, step: str) -> bool:
    """True once no seat is at work and the lead has had every finding before it."""
    while True:
        async with reviews.db.workspace(at.space.workspace_id) as tx:
            await rounds.lock_open(tx, at.round.id)
            seated, known = await seats.of(tx, at.round.id), await nodes.of(tx, at.space.id)
            paths = {hunk.key: hunk.path for hunk in await readings.of(tx, at.space.id)}
        if any(seat.busy for seat in seated):
            return False
        due, second = _due(at, seated, known)
        if not due:
            return True
        # The code is read outside the lock, so the dockets are seated only if nothing has changed meanwhile.
        change, homes = await reviews.change(at.space, at.ground), _homes(due, seated, paths)
        bare = await dossier.build(at.ground, change, [], []) if None in homes else Dossier(text="")
        built = []
        for home, found in homes.items():
            async with reviews.db.workspace(at.space.workspace_id) as tx:
                shown = await seats.dossier(tx, home) if home else bare
            push = _push_in(home, seated)
            for start in range(0, len(found), DOCKET_SIZE):
                built.append((home, await dockets.build(reviews, at, found[start : start + DOCKET_SIZE], shown, push)))
        async with reviews.db.workspace(at.space.workspace_id) as tx:
            await rounds.lock_open(tx, at.round.id)
            if (await seats.of(tx, at.round.id), await nodes.of(tx, at.space.id)) != (seated, known):
                continue
            for home, docket in built:
                part_id = home or await seats.part(tx, at.round.id, [], bare)
                await seats.add(tx, _assignment(at, step, part_id, docket, known, second))
            if second:  # until it is given, the dismissal does not stand
                await nodes.save(tx, *map(transitions.reconsider, due))
            await spaces.say(tx, at.space.id, to_space("lead_joined", docket=len(due), second=second))
            await seats.release(tx, at.round.id)
            return False


def _due(at: Prepared, seated: Sequence[Seat], known: Sequence[ReviewNode]) -> tuple[list[ReviewNode], bool]:
    """And whether it is for a second opinion. A finding is heard twice in a round at most."""
    hearings = Counter(number for seat in seated if seat.state != "split" for number in seat.docket)
    heard_once = {number for number, count in hearings.items() if count == 1}
    # These were merged into a finding that has since been closed.
    parted = {node.number for node in known if node.ruling and node.ruling.round_id == at.round.id} & heard_once
    awaiting = (node for node in known if node.awaits_ruling(at.inventory.fingerprint))
    if due := [node for node in awaiting if node.number not in hearings or node.number in parted]:
        return due, False
    dismissed = (node for node in known if node.number in heard_once and node.status == "dismissed")
    doubted = (node for node in dismissed if node.priority.serious and not node.answered)
    return [node for node in doubted if at.ground.level(node.place.path) == "thorough"], True


def may_add(heard: Sequence[ReviewNode]) -> bool:
    """What a lead adds is checked by another, who adds nothing, so that they come to an end."""
    return not all(node.agents[0] == LEAD and node.posted_in is None for node in heard)


def _homes(
    due: Sequence[ReviewNode], seated: Sequence[Seat], paths: dict[str, str]
) -> dict[int | None, list[ReviewNode]]:
    """The largest part that holds all that a finding's reporter read, or else its file. None is a part with no diff."""
    too_large = {seat.part_id for seat in seated if seat.state == "split"}
    usable = (seat for seat in seated if seat.kind == "reviewer" and seat.succeeded and seat.part_id not in too_large)
    parts = {seat.part_id: set(seat.hunks) for seat in sorted(usable, key=lambda seat: -len(seat.hunks))}
    files = {part: {paths.get(key) for key in keys} for part, keys in parts.items()}
    read = {seat.run_id: set(seat.hunks) for seat in seated}
    homes = defaultdict(list)
    for node in due:
        by_reporter = (part for part, keys in parts.items() if node.run_id in read and read[node.run_id] <= keys)
        by_file = (part for part in parts if node.place.path in files[part])
        homes[next(iter([*by_reporter, *by_file, *parts]), None)].append(node)
    return homes


def _push_in(part_id: int | None, seated: Sequence[Seat]) -> set[str]:
    """The keys of all the hunks that were read in this round, or none unless this part has them all."""
    in_part = {key for seat in seated if seat.part_id == part_id for key in seat.hunks}
    return in_part if all(in_part.issuperset(seat.hunks) for seat in seated) else set()


def _assignment(
    at: Prepared, step: str, part_id: int, docket: Docket, known: Sequence[ReviewNode], second: bool
) -> Assignment:
    heard = [*docket.carried, *docket.to_prove]
    numbers, paths = sorted(node.number for node in heard), {node.place.path for node in heard}
    # Only earlier ones, so that of two leads who see the same fault, one keeps it.
    others = [
        node
        for node in known
        if node.number not in numbers and node.number < max(numbers)
        if node.stands or node.answered
    ]
    twins = {n.id: twin.id for n in heard if n.status != "open" and (twin := consensus.said_before(n, known))}
    nearest = sorted(others, key=lambda node: node.place.path not in paths)[:OTHERS_SHOWN]
    return Assignment(
        round_id=at.round.id,
        part_id=part_id,
        step=step,
        kind="second" if second else "lead",
        duty=Duty(agent=LEAD),
        assignment=to_model(
            "lead",
            agent=at.ground.agent(LEAD),
            docket=docket,
            others=nearest,
            twins=twins,
            head=at.ground.head,
            second=second,
            may_add=may_add(heard),
        ),
        hunks=[],
        docket=numbers,
        concurrency=at.ground.settings.review_concurrency,
    )
