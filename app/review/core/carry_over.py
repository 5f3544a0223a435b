"""Carries readings over to the hunks of a new head. Whether they are still valid is decided in `validity`."""

from collections.abc import Sequence

from app.review.storage.readings import LOST, StoredHunk


def carried_over(
    now: Sequence[StoredHunk], before: Sequence[StoredHunk], merged: Sequence[StoredHunk]
) -> list[StoredHunk]:
    """The new head's hunks with their readings, and the hunks that were taken back.

    A reading is of a key, which covers the hunk's surroundings. `merged` has hunks of merged pull requests.
    """
    own = {hunk.key: hunk.readings for hunk in before if hunk.readings}
    lent = {hunk.key: hunk.readings for hunk in merged if hunk.readings}
    hunks = [hunk.model_copy(update={"readings": lent.get(hunk.key, {}) | own.get(hunk.key, {})}) for hunk in now]
    newly_lent = any(hunk.readings and hunk.key not in own for hunk in hunks)
    return [*hunks, *_taken_back(now, [*(merged if newly_lent else []), *before])] if now else []


def _taken_back(now: Sequence[StoredHunk], before: Sequence[StoredHunk]) -> list[StoredHunk]:
    """The rest of a change may have relied on a hunk that was read and has gone, so its removal is read too.

    That is not needed if half its lines live on in a new hunk, which is read anyway.
    """
    keys, edits, old_keys = {hunk.key for hunk in now}, {hunk.edit for hunk in now}, {hunk.key for hunk in before}
    gone = [hunk for hunk in before if hunk.key not in keys and hunk.edit not in edits and (hunk.lost or hunk.readings)]
    new_lines = {line for hunk in now if gone and hunk.key not in old_keys for line in _lines(hunk)}
    losses = {}
    for hunk in gone:
        if 2 * len(_lines(hunk) & new_lines) < len(_lines(hunk)):
            loss = hunk if hunk.lost else hunk.model_copy(update={"key": LOST + hunk.key, "readings": {}})
            losses[loss.key] = loss
    return list(losses.values())


def _lines(hunk: StoredHunk) -> set[str]:
    return {code for line in hunk.text.split("\n") if (code := line[1:].strip())}
