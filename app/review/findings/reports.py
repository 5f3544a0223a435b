"""How a report becomes a finding: anchored by its quote, then merged with any earlier report of the same fault."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app.engine.tools import Call, Tool, ToolError
from app.review.account import transitions
from app.review.findings import anchors, consensus, suggestions
from app.review.findings.report_form import Citation, Report
from app.review.records import nodes, rounds
from app.review.records.nodes import Place, Priority, ReviewNode
from app.review.records.proof import Proof
from app.review.records.rounds import Round
from app.review.records.seats import Seat
from app.review.text.wording import to_model
from app.source.diff.change import Change
from app.source.linters import Alert
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.store.database import Database, Tx
from app.store.errors import Refused
from app.store.queue.jobs import Obsolete

ADD_REVIEW_NODE = "add_review_node"
MAX_EVIDENCE = 6
MAX_QUOTED_LINES, MAX_CITED_LINES = 100, 20


@dataclass(frozen=True)
class Anchored:
    """A report as a finding, with what had to be left out of it."""

    node: ReviewNode
    why_no_suggestion: str | None = None
    lost_evidence: list[str] = field(default_factory=list)  # the paths of quotes that were not found


async def anchored(change: Change, round: Round | None, report: Report, agent: str) -> Anchored:
    """Raises ToolError if the quote is not where the report says. With no round, the caller gives it one later."""
    place, side = await anchors.find(change, report.path, report.quote, report.side, report.line)
    if place.end - place.start >= MAX_QUOTED_LINES:
        raise ToolError(to_model("quote_too_long", limit=MAX_QUOTED_LINES))
    cited, lost = [], []
    for each in report.evidence[:MAX_EVIDENCE]:
        try:
            cited.append(await _cited(change, each))
        except ToolError:
            lost.append(each.path)
    suggestion = refusal = None
    if report.suggestion:
        try:
            suggestion = await suggestions.fitted(change, place, report.quote, report.suggestion)
        except suggestions.Unfit as unfit:
            refusal = str(unfit)
    node = ReviewNode(
        **report.model_dump(include={"priority", "confidence", "kind"}),
        space_id=round.space_id if round else 0,
        round_id=round.id if round else 0,
        title=" ".join(mask(report.title).split()),
        body=mask(report.body).strip(),
        side="base" if side == "base" else "head",
        place=place,
        quote=place.code,
        on_added_lines=on_added_lines(change, place),
        suggestion=suggestion,
        evidence=[each for each in cited if each != place],
        proof=Proof(script=mask(report.proof)) if report.proof else None,
        agents=[agent],
    )
    return Anchored(node, refusal, lost)


async def _cited(change: Change, citation: Citation) -> Place:
    if citation.quote:
        return (await anchors.find(change, citation.path, citation.quote, None, citation.line))[0]
    text = (await anchors.read(change, citation.path, "head"))[1]
    first = citation.line or 0
    last = min(max(citation.end or first, first), first + MAX_CITED_LINES - 1)
    quote = "\n".join(text.split("\n")[first - 1 : last]) if first else ""
    if not quote.strip():
        raise ToolError("There is no code on those lines.")
    return (await anchors.find(change, citation.path, quote, None, first))[0]


def on_added_lines(change: Change, place: Place) -> bool:
    file = change.by_path.get(place.path)
    added = (line for hunk in file.hunks for line in hunk.added) if file and place.sha == change.head else ()
    return any(place.start <= line <= place.end for line in added)


async def from_alerts(
    change: Change, round: Round, alerts: Sequence[Alert], priority: Priority = Priority.P1
) -> list[ReviewNode]:
    """An alert in a file whose lines cannot be shown has no quote."""
    texts = await Snapshot(change.git_dir, change.head).read_many({alert.path for alert in alerts}) if alerts else {}
    found = []
    for alert in alerts:
        lines = texts[alert.path].removesuffix("\n").split("\n") if alert.path in texts else []
        last = len(lines) or max(alert.line, alert.end_line)
        start = max(1, min(alert.line, last))
        end = max(start, min(alert.end_line, last, start + MAX_QUOTED_LINES))
        code = "\n".join(line.removesuffix("\r")[:2000] for line in lines[start - 1 : end])
        place = Place(path=alert.path, sha=change.head, start=start, end=end, code=code)
        found.append(
            ReviewNode(
                space_id=round.space_id,
                round_id=round.id,
                title=alert.title,
                body=alert.message,
                priority=priority,
                confidence=1,
                kind=alert.rule,
                place=place,
                quote=code,
                on_added_lines=on_added_lines(change, place),
                agents=[alert.tool],
            )
        )
    return found


async def record(tx: Tx, report: ReviewNode) -> ReviewNode:
    """Under the space's lock. Gives the finding that the report became or joined, and is safe to repeat."""
    if node := consensus.already_reported(report, await nodes.around(tx, report, [])):
        await nodes.save(tx, node := transitions.agree(node, report))
        return node
    return await nodes.insert(tx, report, await rounds.fingerprint(tx, report.space_id))


async def record_from_tools(tx: Tx, reports: Sequence[ReviewNode]) -> list[ReviewNode]:
    """A tool says the same in each round, so the lead is not paid to dismiss it again while its code is the same."""
    known = await nodes.of(tx, reports[0].space_id) if reports else []
    dismissed = [node for node in known if node.status in ("dismissed", "duplicate")]

    def was_answered(report: ReviewNode) -> bool:
        earlier = (consensus.original(node, known) for node in dismissed if consensus.same_fault(report, node))
        return any(not node.stands and consensus.can_stand_for(node, report) for node in earlier)

    return [await record(tx, report) for report in reports if not was_answered(report)]


def add_review_node(db: Database, change: Change, round: Round | None, seat: Seat | None) -> Tool[Report]:
    async def add(report: Report, call: Call) -> str:
        assert round and seat  # the engine refuses a tool that is not the seat's
        found = await anchored(change, round, report, seat.duty.agent)
        place = found.node.place
        if seat.duty.scope and not seat.duty.covers(change.by_path.get(place.path, place).path):
            raise ToolError(to_model("out_of_scope", path=place.path, scope=seat.duty.scope))
        try:
            async with db.workspace(round.workspace_id) as tx:
                await rounds.lock_open(tx, round.id)
                node = await record(tx, found.node.model_copy(update={"run_id": call.run_id, "turn": call.turn}))
        except (Refused, Obsolete) as error:
            raise ToolError(str(error) or "The round has ended.") from None
        return to_model("recorded", node=node, found=found)

    return Tool(ADD_REVIEW_NODE, to_model("add_review_node"), Report, add, writes=True)
