"""The scores, and their Markdown tables."""

from collections import Counter
from collections.abc import Iterable, Sequence

from bench.compare.results import REVIEWERS, Judgement, Review

FINDING_ROWS = (
    "Serious defects found",
    "Serious defects missed",
    "Minor defects found",
    "Findings of intended behaviour",
    "False findings",
    "False p0 or p1",
    "Cases blocked",
    "Cases blocked with no serious defect",
)
COST_ROWS = "Incomplete reviews", "Model calls", "Bill"
CASE_COLUMNS = {"Serious": "Serious defects found", "False": "False findings", "Blocked": "Cases blocked"}


def score(reviewer: str, judgement: Judgement) -> dict[str, int]:
    """A defect counts once, however often it was reported. A p0 blocks, and any serious defect justifies that."""
    found, missed, priorities = Counter[str](), Counter[str](), dict[str, list[str]]()
    for defect in judgement.defects:
        pooled = (judgement.findings[number - 1] for number in defect.findings)
        own = [finding.priority for author, finding in pooled if author == reviewer]
        (found if own else missed)[defect.kind] += 1
        priorities.setdefault(defect.kind, []).extend(own)
    false, blocked = priorities.get("false", []), any("p0" in each for each in priorities.values())
    return {
        "Serious defects found": found["serious"],
        "Serious defects missed": missed["serious"],
        "Minor defects found": found["minor"],
        "Findings of intended behaviour": len(priorities.get("intended", [])),
        "False findings": len(false),
        "False p0 or p1": false.count("p0") + false.count("p1"),
        "Cases blocked": int(blocked),
        "Cases blocked with no serious defect": int(blocked and "serious" not in priorities),
    }


def cost(review: Review) -> dict[str, int]:
    return {
        "Incomplete reviews": int(bool(review.incomplete)),
        "Model calls": sum(usage.calls for usage in review.usage),
        "Bill": round(sum(usage.bill for usage in review.usage)),
    }


def report(reviews: dict[str, dict[str, Review]], judgements: dict[str, Judgement]) -> str:
    """Totals and a row for each case, by its name. With no judgements, only what the reviews cost."""
    scores = {
        case: [cost(pair[r]) | (score(r, judgements[case]) if judgements else {}) for r in REVIEWERS]
        for case, pair in reviews.items()
    }
    names = (*FINDING_ROWS, *COST_ROWS) if judgements else COST_ROWS
    totals = {name: [sum(pair[side][name] for pair in scores.values()) for side in (0, 1)] for name in names}
    ours, theirs = totals["Bill"]
    rows = [[name, *(f"{n:,}" for n in pair)] for name, pair in totals.items()]
    rows.append(["Ratio of the bills", f"{ours / theirs:.2f}", "1.00"])
    columns = (CASE_COLUMNS if judgements else {}) | {"Calls": "Model calls", "Bill": "Bill"}
    cases = [[case, *(f"{a[n]:,} / {b[n]:,}" for n in columns.values())] for case, (a, b) in scores.items()]
    parts = [
        _table([f"Cases: {len(reviews)}", *REVIEWERS.values()], rows),
        _table(["Case (Quorum / plain agent)", *columns], cases),
    ]
    if judgements:
        defects = [defect for judgement in judgements.values() for defect in judgement.defects]
        parts.append(f"Model-labelled. The judge ran {sum(d.ran for d in defects)} of {len(defects)} defects.")
    return "\n\n".join(parts)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
