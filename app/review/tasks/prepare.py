"""The prepare task: reads the base's rules and the change, and carries readings and findings over to the new head."""

import asyncio
from typing import Any

from app.review import loading
from app.review.core import carry_over, validity
from app.review.core.filters import left_out
from app.review.core.signals import signal
from app.review.findings import anchors, recording
from app.review.findings.following import NewHead
from app.review.round import lifecycle, rule_edits, rules_loader
from app.review.storage import branch_rules, findings, lessons, posts, readings, rounds, spaces
from app.review.storage.assignments import digest
from app.review.storage.findings import Finding
from app.review.storage.prepared_change import ChangedFile, HunkLines, PreparedChange
from app.review.storage.readings import StoredHunk
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.storage.verdict import Halt
from app.review.tasks.work import Work
from app.review.text.wording import to_space
from app.review.workspace import agents, repository_file, settings
from app.review.workspace.repository_file import ACCOUNT_PATH
from app.source.checks import run_checks
from app.source.diff.change import Change
from app.source.diff.file_change import FileChange
from app.source.diff.hunks import Hunk
from app.source.snapshot import Snapshot
from app.store.database import Tx
from app.store.queue.jobs import Later
from app.store.watching import first_of

MAX_FROM_CHECKS = 100  # in one round; one is enough to hold the change


async def run(work: Work) -> None:
    rules = await rules_loader.read_with_discussion(work.reviews, work.space, work.round.request)
    async with work.tx() as tx:
        await rounds.keep_rules(tx, work.round.id, rules)
        placed = [finding for finding in await findings.of(tx, work.space.id) if finding.anchored]
        taught = await lessons.of(tx, work.space.repository_id)
        earlier = await readings.of(tx, work.space.id, with_aside=True) if work.space.is_local else []
        layers = await settings.stored_layers(tx, work.space.repository_id)
    change = await first_of(rules_loader.complete(work.reviews, work.space, rules, taught), work.until_stopped())
    reading = asyncio.gather(_describe(work.space, rules, change, layers), anchors.follow(change, placed))
    prepared, places = await first_of(reading, work.until_stopped())
    if prepared.new_file_faults is not None or ACCOUNT_PATH in change.by_path:
        rules.stored_digest = branch_rules.digest_of(layers)
    certain = await recording.from_alerts(change, work.round, [alert for alert in prepared.alerts if alert.certain])
    paths = {hunk.path for hunk in earlier}
    files = [await Snapshot(change.git_dir, sha).read_many(paths) for sha in (change.base, change.head) if paths]

    async with work.locked() as tx:
        if (await spaces.get(tx, work.space.id)).merge_base not in (work.space.merge_base, rules.merge_base):
            raise Later(0)  # the base branch has moved meanwhile
        space = await spaces.update(tx, work.space.id, merge_base=rules.merge_base)
        round = await rounds.update(tx, work.round.id, merge_base=rules.merge_base, rules=rules)
        known = await findings.of(tx, space.id)
        new_head = NewHead(change, rules, places, await rounds.last_prepared(tx, space.id), round.request.full)
        followed = new_head.findings(known)
        if reason := await _why_skipped(tx, space, round, rules, prepared, followed):
            return await lifecycle.cancel_round(tx, space, round.id, reason, "skipped")

        prepared.unread = await _store_hunks(tx, space, round, rules, change, files)
        override = await rounds.override_for(tx, round, prepared.fingerprint) or round.override
        await rounds.update(tx, round.id, prepared=prepared, override=override)
        for before, after in zip(known, followed, strict=True):
            await posts.save_finding(tx, space, before, after)
        for finding in certain[:MAX_FROM_CHECKS]:
            await recording.record(tx, finding, from_tool=True)
        if prepared.unmatched:
            await spaces.say(tx, space.id, to_space("unmatched", roles=prepared.unmatched))
        if await _waits_to_be_asked(tx, round, rules):
            not_asked = Halt(cause=to_space("not_asked", when=rules.settings.review_on))
            return await lifecycle.halt(tx, space, round.id, not_asked)
        return await work.end(tx)


async def _why_skipped(
    tx: Tx, space: Space, round: Round, rules: Rules, prepared: PreparedChange, known: list[Finding]
) -> str | None:
    """A skipped check passes, so a push or a label must not be able to clear a serious finding that way."""
    if round.request.by or not rules.file_known or not (reason := left_out(rules.settings, space)):
        return None
    if weakened := prepared.rule_edits.weakened:
        if rules.settings.second_person:
            return None
        reason = f"{to_space('weakens', weakened=weakened)} {reason}"
    if (present := await branch_rules.present(tx, space)) and present.differ_from(rules):
        return None  # a skipped round would not notice as it ends
    valid = await loading.validity(tx, space, present, rules, prepared)
    return None if any(each.active and each.priority.serious for each in map(valid.finding, known)) else reason


async def _store_hunks(
    tx: Tx, space: Space, round: Round, rules: Rules, change: Change, files: list[dict[str, str]]
) -> int:
    """Returns how many nobody has read."""
    stored = await readings.of(tx, space.id, with_text=True, with_aside=True)
    hunks = [StoredHunk(key=hunk.key, edit=hunk.edit, path=hunk.path, text=hunk.text) for hunk in change.hunks]
    before, aside = carry_over.set_aside(hunks, stored, files)
    if not round.request.full:
        edits = [hunk.edit for hunk in hunks]
        merged = await readings.merged_before(tx, space.repository_id, edits, rules.digests.values())
        readers = validity.valid_readers(merged, rules)
        hunks = carry_over.carried_over(hunks, before, [hunk for hunk in merged if readers[hunk.key]])
    await readings.replace(tx, space.id, stored, [*hunks, *aside])
    return sum(not readers for readers in validity.valid_readers(hunks, rules).values())


async def _waits_to_be_asked(tx: Tx, round: Round, rules: Rules) -> bool:
    when = rules.settings.review_on
    if round.request.by or when == "every_push":
        return False
    return when == "request" or await rounds.any_finished(tx, round.space_id)


async def _describe(space: Space, rules: Rules, change: Change, layers: dict[str, dict[str, Any]]) -> PreparedChange:
    head = Snapshot(change.git_dir, change.head)
    new_file = await repository_file.read(head, space.name) if repository_file.is_edited(change, space.name) else None
    keys = [hunk.key for hunk in change.hunks]
    without_hunks = [f"{file.path} {file.blob} {file.note}" for file in change.files if not file.hunks]
    alerts, files = await asyncio.gather(run_checks(change), asyncio.to_thread(list, map(_changed_file, change.files)))
    return PreparedChange(
        fingerprint=digest([*keys, *without_hunks]),
        files=files,
        hunks=len(keys),
        edits={hunk.key: hunk.edit for hunk in change.hunks},
        lines={hunk.key: _lines(file, hunk) for file in change.files for hunk in file.hunks},
        without_hunks=[digest([each]) for each in without_hunks],
        unread=0,
        alerts=alerts,
        new_file_faults=new_file.faults if new_file else None,
        rule_edits=await rule_edits.of(space, rules, change, layers, new_file),
        unmatched=[each.role for each in rules.settings.reviewers if not agents.match(rules.agents, each.role)],
    )


def _changed_file(file: FileChange) -> ChangedFile:
    return ChangedFile(**vars(file), comment_ranges=file.comment_ranges, signal=signal(file))


def _lines(file: FileChange, hunk: Hunk) -> HunkLines:
    if file.form != "lines" or not hunk.rows:
        return HunkLines(file.path, 0, 0, 0)
    return HunkLines(file.path, hunk.start, min(hunk.rows[hunk.span.start].head, hunk.end), hunk.end)
