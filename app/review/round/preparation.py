"""The `ensure space` step: a round waits its turn, and the space is brought to its head."""

import asyncio
import json
from dataclasses import dataclass

from app.pipelines.runner import Suspended
from app.review.account import receipts
from app.review.findings import anchors, reports, rulings
from app.review.records import nodes, readings, rounds, spaces
from app.review.records.duties import digest
from app.review.records.ground import Ground
from app.review.records.inventory import ChangedFile, HunkLines, Inventory
from app.review.records.nodes import Place, ReviewNode
from app.review.records.readings import StoredHunk
from app.review.records.rounds import Round
from app.review.records.spaces import Space
from app.review.records.verdict import Halt
from app.review.round import clearing, grounding, lifecycle
from app.review.round.admission import admit
from app.review.round.filters import left_out
from app.review.round.following import NewHead
from app.review.round.services import ReviewServices
from app.review.round.signals import signal
from app.review.text.wording import to_space
from app.review.workspace import agents, repository_file
from app.source import globs
from app.source.checks import run_checks
from app.source.diff.change import Change
from app.source.diff.file_change import FileChange
from app.source.diff.hunks import Hunk
from app.source.snapshot import Snapshot
from app.store.database import Tx
from app.store.queue.jobs import Obsolete

MAX_FROM_CHECKS = 100  # in one round; one is enough to hold the change


@dataclass(frozen=True)
class Prepared:
    space: Space
    round: Round
    ground: Ground
    inventory: Inventory


@dataclass(frozen=True)
class Survey:
    """All that is worked out about a head before the space is locked."""

    ground: Ground
    change: Change
    inventory: Inventory
    hunks: list[StoredHunk]
    places: dict[int, Place]
    certain: list[ReviewNode]  # from the static checks


async def prepared(reviews: ReviewServices, workspace_id: int, round_id: int) -> Prepared:
    """Every step of a review begins here, and the first to come lays out the change."""
    has_asked_to_begin = False
    while True:
        async with reviews.db.workspace(workspace_id) as tx:
            round = await rounds.get(tx, round_id)
            space = await spaces.get(tx, round.space_id)
            ground, inventory = await rounds.ground(tx, round_id), await rounds.inventory(tx, round_id)
        if not round.open or not round.is_at(space):
            raise Obsolete
        if ground and inventory:
            return Prepared(space, round, ground, inventory)
        if round.status == "running":
            await _prepare(reviews, space, round)
        elif has_asked_to_begin:
            raise Suspended
        else:
            await admit(reviews)
            has_asked_to_begin = True


async def _prepare(reviews: ReviewServices, space: Space, round: Round) -> None:
    survey = await _survey(reviews, space, round)
    async with reviews.db.workspace(space.workspace_id) as tx:
        now, round = await rounds.lock_open(tx, round.id)
        base_moved_meanwhile = now.merge_base not in (space.merge_base, survey.ground.merge_base)
        if not (await rounds.inventory(tx, round.id) or base_moved_meanwhile):
            await spaces.set_merge_base(tx, space.id, survey.ground.merge_base)
            await _lay_out(tx, await spaces.get(tx, space.id), round, survey)


async def _survey(reviews: ReviewServices, space: Space, round: Round) -> Survey:
    ground = await grounding.rules(reviews, space, round.request)
    async with reviews.db.workspace(space.workspace_id) as tx:
        await rounds.set_rules(tx, round.id, ground)
        placed = [node for node in await nodes.of(tx, space.id) if node.anchored]
    change = await grounding.complete(reviews, space, ground)
    inventory, places = await asyncio.gather(_inventory(ground, change), anchors.follow(change, placed))
    certain = await reports.from_alerts(change, round, [alert for alert in inventory.alerts if alert.certain])
    return Survey(ground, change, inventory, await asyncio.to_thread(_hunks, ground, change), places, certain)


async def _lay_out(tx: Tx, space: Space, round: Round, survey: Survey) -> None:
    ground, inventory = survey.ground, survey.inventory
    previous = await rounds.last_laid_out(tx, space.id)
    retargeted = previous is not None and previous.base_ref != round.base_ref
    stored, known = await readings.of(tx, space.id, with_text=True), await nodes.of(tx, space.id)
    rules = {hunk.path: hunk.rules for hunk in survey.hunks}
    other_rules = retargeted and any(rules.get(hunk.path, hunk.rules) != hunk.rules for hunk in stored)
    new_head = NewHead(survey.change, inventory, survey.places, previous, round.request.full, other_rules)
    followed = new_head.findings(known)
    if retargeted and ground.settings.second_person:
        followed = [await clearing.without_the_authors_word(tx, space, node) for node in followed]

    # A skipped check passes, which would let a push or a label clear a serious finding.
    may_skip = not round.request.by and not any(node.stands and node.priority.serious for node in followed)
    if may_skip and (reason := left_out(ground.settings, space)):
        await rounds.set_merge_base(tx, round.id, ground.merge_base)
        return await lifecycle.call_off(tx, space, round.id, reason, "skipped")

    if round.request.full:
        hunks = survey.hunks
    else:
        merged = await readings.merged_before(tx, space.repository_id, list(inventory.all_edits))
        hunks = receipts.carried_over(survey.hunks, stored, merged, retargeted=retargeted)
    await readings.replace(tx, space.id, stored, hunks)
    inventory.unread = sum(not hunk.read_by for hunk in hunks)
    await rounds.set_ground(tx, round.id, ground, inventory)
    for before, after in zip(known, followed, strict=True):
        await rulings.store(tx, space, before, after)
    await reports.record_from_tools(tx, survey.certain[:MAX_FROM_CHECKS])
    if override := await rounds.override_for(tx, round, inventory.diff) or round.override:
        void = ground.settings.second_person and await clearing.is_author(tx, space, override.by)
        await rounds.set_override(tx, round.id, None if void else override)
    if inventory.unmatched:
        await spaces.say(tx, space.id, to_space("unmatched", roles=inventory.unmatched))
    if await _waits_to_be_asked(tx, round, ground):
        await lifecycle.halt(tx, space, round.id, Halt(cause=to_space("not_asked", when=ground.settings.review_on)))
    return None


async def _waits_to_be_asked(tx: Tx, round: Round, ground: Ground) -> bool:
    when = ground.settings.review_on
    if round.request.by or when == "every_push":
        return False
    return when == "request" or await rounds.any_finished(tx, round.space_id)


def _hunks(ground: Ground, change: Change) -> list[StoredHunk]:
    rules = {file.path: _rules(ground, file.path) for file in change.files if file.hunks}
    return [
        StoredHunk(key=hunk.key, edit=hunk.edit, path=hunk.path, rules=rules[hunk.path], read_by=[], text=hunk.text)
        for hunk in change.hunks
    ]


def _rules(ground: Ground, path: str) -> str:
    """A digest of all that the maintainers tell the reviewer of this file."""
    settings = ground.settings
    by_path = [text for glob, text in settings.path_instructions.items() if globs.matches(path, [glob])]
    return digest([json.dumps([settings.instructions, by_path, sorted(ground.rules_for(path).items())])])


def _lines(file: FileChange, hunk: Hunk) -> HunkLines:
    if file.form != "lines" or not hunk.rows:
        return HunkLines(file.path, 0, 0, 0)
    return HunkLines(file.path, hunk.start, min(hunk.rows[hunk.span.start].head, hunk.end), hunk.end)


async def _inventory(ground: Ground, change: Change) -> Inventory:
    head = Snapshot(change.git_dir, change.head)
    keys = [hunk.key for hunk in change.hunks]
    without_hunks = [f"{file.path} {file.blob} {file.note}" for file in change.files if not file.hunks]
    return Inventory(
        fingerprint=digest(keys),
        diff=digest([*keys, *without_hunks]),
        files=await asyncio.to_thread(
            lambda: [ChangedFile(**vars(file), signal=signal(file)) for file in change.files]
        ),
        hunks=len(keys),
        edits={hunk.key: hunk.edit for hunk in change.hunks},
        lines={hunk.key: _lines(file, hunk) for file in change.files for hunk in file.hunks},
        unread=0,
        alerts=await run_checks(change),
        new_file_faults=(await repository_file.read(head)).faults if repository_file.is_edited(change) else None,
        unmatched=[each.role for each in ground.settings.reviewers if not agents.match(ground.agents, each.role)],
    )
