"""A serious finding that was refused, and that its reviewer did not send again, still goes before the lead."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from posixpath import basename
from typing import Any

from app.engine import run_logs
from app.engine.entries import Entry, ToolCall
from app.engine.run_logs import AgentRunLog
from app.engine.tools import sent_in
from app.review.core import duplicates
from app.review.core.forms import MAX_BODY, MAX_TITLE, one_line
from app.review.findings.recording import ADD_REVIEW_NODE
from app.review.storage import findings, rounds
from app.review.storage.findings import Finding, Place, Priority
from app.review.storage.rounds import Round
from app.review.text.wording import to_space
from app.source.secrets.masking import mask
from app.store.database import Tx

FIELD = re.compile(r"""["']?(path|title|body|quote|priority)["']?\s*:\s*(?:"((?:[^"\\]|\\.)*)|'([^']*)|(\w+))""")


async def keep(tx: Tx, round: Round, log: AgentRunLog) -> None:
    """Call it with the space locked, as the agent's task ends."""
    for turn, sent, priority in _dropped(await run_logs.transcript(tx, log.id)):
        finding = Finding(
            space_id=round.space_id,
            round_id=round.id,
            title=one_line(sent.get("title", ""))[:MAX_TITLE] or to_space("untitled"),
            body=mask(sent.get("body", ""))[:MAX_BODY],
            priority=priority,
            confidence=0.5,
            place=Place(path=mask(sent.get("path", ""))[:500], sha=round.head_sha, start=0, end=0),
            quote=mask(sent.get("quote", ""))[:MAX_BODY],
            agents=[log.agent],
            run_id=log.id,
            turn=turn,
        )
        await findings.insert(tx, finding, await rounds.fingerprint(tx, round.space_id))


def _dropped(transcript: Sequence[Entry]) -> Iterator[tuple[int, dict[str, str], Priority]]:
    calls = [
        (reply.turn, _salvaged(call), result.failed)
        for reply, answer in pairwise(transcript)
        for call, result in zip(reply.calls, answer.results, strict=False)
        if call.name == ADD_REVIEW_NODE
    ]
    for index, (turn, sent, failed) in enumerate(calls):
        later = (other for _, other, _ in calls[index + 1 :])
        accepted = (other for _, other, refused in calls[:index] if not refused)
        made_again = any(_repeats(other, sent) for other in (*later, *accepted))
        if failed and not made_again and (priority := _priority(sent)).serious:
            yield turn, sent, priority


def _repeats(other: dict[str, str], sent: dict[str, str]) -> bool:
    if _priority(sent).graver_than(_priority(other)):
        return False
    same_file = "path" not in sent or basename(sent["path"]) == basename(other.get("path", ""))
    same_quote = "quote" in sent and sent["quote"] == other.get("quote")
    same_title = "title" not in sent or duplicates.same_title(sent["title"], other.get("title", ""))
    return same_title and (same_file or same_quote)


def _priority(sent: dict[str, str]) -> Priority:
    """A finding whose priority cannot be made out may have been serious."""
    with suppress(ValueError):
        return Priority(sent.get("priority", ""))
    return Priority.P1


def _salvaged(call: ToolCall) -> dict[str, str]:
    """What can be made out of the arguments, even if they are broken JSON or were cut off."""
    try:
        sent: dict[str, Any] = sent_in(call)
    except (ValueError, RecursionError):
        sent = {name: "".join(spellings) for name, *spellings in reversed(FIELD.findall(call.arguments))}
    return {name: str(value) for name, value in sent.items()}
