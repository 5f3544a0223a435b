"""What the lead is shown of its findings, so that most rulings take one call."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from app.review.records import rounds
from app.review.records.nodes import ReviewNode
from app.review.records.seats import Dossier
from app.review.round.preparation import Prepared
from app.review.round.services import ReviewServices
from app.source.diff.change import Change
from app.source.snapshot import Snapshot
from app.source.symbols.excerpts import enclosing, numbered
from app.source.symbols.outline import File
from app.store.database import Tx

CODE_LINES = 30  # around one place
CODE_CHARACTERS = 24_000  # for one docket


@dataclass(frozen=True)
class Docket:
    to_prove: list[ReviewNode]
    carried: list[ReviewNode]  # proved before, so the lead is asked only whether this push has fixed them
    code: dict[str, str]  # by path


async def build(
    reviews: ReviewServices, at: Prepared, heard: Sequence[ReviewNode], dossier: Dossier, push: set[str]
) -> Docket:
    """`push` has the keys of the hunks that were read in this round, if the dossier shows them all."""
    async with reviews.db.workspace(at.space.workspace_id) as tx:
        carried = await _proved_before(tx, at, heard, push) if push else []
    to_prove = [node for node in heard if node not in carried]
    return Docket(to_prove, carried, await _code_around(await reviews.change(at.space, at.ground), to_prove, dossier))


async def _proved_before(tx: Tx, at: Prepared, heard: Sequence[ReviewNode], push: set[str]) -> list[ReviewNode]:
    """The open findings whose own lines are as when they were confirmed, if the push is all that is new since."""
    commits = at.ground.head, at.ground.merge_base
    in_place = [node for node in heard if node.status == "open" and node.judged and node.place.sha in commits]
    covered = set()
    for fingerprint in {node.judged for node in in_place}:
        then = await rounds.inventory_with(tx, at.space.id, fingerprint)
        same_base = await rounds.merge_bases_with(tx, at.space.id, fingerprint) == {at.ground.merge_base}
        if then and same_base and push >= at.inventory.edits.keys() - then.edits.keys():
            covered.add(fingerprint)
    return [node for node in in_place if node.judged in covered]


async def _code_around(change: Change, docket: Sequence[ReviewNode], dossier: Dossier) -> dict[str, str]:
    """By path, the findings' evidence, and the code around that and around them which the dossier does not show."""
    places = [place for node in docket for place in (node.place, *node.evidence) if place.sha == change.head]
    cited = [place for node in docket for place in node.evidence]
    texts = await Snapshot(change.git_dir, change.head).read_many({place.path for place in places}) if places else {}

    def write(file: File) -> str:
        here = [place for place in places if place.path == file.path and place.start]
        around = {number for place in here for number in enclosing(file, place.start, place.end, CODE_LINES)}
        evidence = {number for place in here if place in cited for number in range(place.start, place.end + 1)}
        return numbered(file.lines, around - (dossier.shown.get(file.path, set()) - evidence))

    code, room = {}, CODE_CHARACTERS
    for path in dict.fromkeys(place.path for place in places):
        if 0 < len(text := await asyncio.to_thread(write, File(path, texts.get(path, "")))) <= room:
            code[path], room = text, room - len(text)
    return code
