"""What the lead is shown beside its findings, so that most rulings take one call."""

import asyncio
import re
from collections.abc import Sequence

from app.engine import run_logs
from app.review.records.nodes import ReviewNode
from app.review.records.seats import Dossier
from app.source.change import Change
from app.source.excerpts import enclosing, numbered
from app.source.git import SourceError
from app.source.outline import WORD, File
from app.source.related.names import syllables
from app.source.snapshot import Match, Snapshot
from app.store.database import Tx

CODE_LINES = 30  # around one place
CODE_CHARACTERS = 24_000  # for one docket
MOST_NAMES, MOST_MENTIONS = 8, 8  # for one docket, and of one name
MOST_HITS = 1000


async def code_around(change: Change, docket: Sequence[ReviewNode], shown: Dossier) -> dict[str, str]:
    """By path, the findings' evidence, and the code around that and around them which the dossier does not show."""
    places = [place for node in docket for place in (node.place, *node.evidence) if place.sha == change.head]
    cited = [place for node in docket for place in node.evidence]
    texts = await Snapshot(change.git_dir, change.head).read_many({place.path for place in places}) if places else {}

    def write(file: File) -> str:
        here = [place for place in places if place.path == file.path and place.start]
        around = {number for place in here for number in enclosing(file, place.start, place.end, CODE_LINES)}
        evidence = {number for place in here if place in cited for number in range(place.start, place.end + 1)}
        return numbered(file.lines, around - (shown.shown.get(file.path, set()) - evidence))

    code, room = {}, CODE_CHARACTERS
    for path in dict.fromkeys(place.path for place in places):
        if 0 < len(text := await asyncio.to_thread(write, File(path, texts.get(path, "")))) <= room:
            code[path], room = text, room - len(text)
    return code


async def names_searched(tx: Tx, docket: Sequence[ReviewNode]) -> list[str]:
    """Those in the findings that their reviewers searched for. A claim that nothing uses a name rests on that."""
    searched: set[str] = set()
    for run_id in {node.run_id for node in docket if node.run_id}:
        calls = (call for entry in await run_logs.transcript(tx, run_id) for call in entry.calls)
        patterns = (re.sub(r"\\\\\w", " ", call.arguments) for call in calls if call.name == "search")  # without \b
        searched.update(WORD.findall(" ".join(patterns)))
    named = (word for node in docket for word in WORD.findall(f"{node.title} {node.body}"))
    return [name for name in dict.fromkeys(named) if name in searched and len(syllables(name)) > 1][:MOST_NAMES]


async def mentions(change: Change, names: Sequence[str]) -> dict[str, list[Match]]:
    """Of the names that are rare at head, all the lines that have them."""
    try:
        found = await Snapshot(change.git_dir, change.head).search(names, word=True, limit=MOST_HITS)
    except SourceError:
        return {}  # the lead can search for itself
    by_name = {name: [match for match in found if name in WORD.findall(match.text)] for name in names}
    return {name: lines for name, lines in by_name.items() if len(lines) <= MOST_MENTIONS and len(found) < MOST_HITS}
