"""A back-test's figures, from its reviews."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

Review = dict[str, Any]
Z = 1.96  # for an interval of 95%


def is_scored(review: Review) -> bool:
    """Whether the review counts towards the figures. An incomplete one does, unless no model answered at all."""
    return review["verdict"] is not None and (review["verdict"] != "incomplete" or review["calls"] > 0)


def is_finished(review: Review) -> bool:
    return review["verdict"] not in (None, "incomplete") and all(defect["ruling"] for defect in review["defects"])


def line(review: Review) -> str:
    rulings = [
        (defect["ruling"] or f"not judged. {defect['reason']}").replace("_", " ") for defect in review["defects"]
    ]
    outcome = ", ".join(rulings) if rulings and is_scored(review) else review["reason"]
    return f"{review['head'][:12]} {review['model']} {review['level']}: {outcome}"


def interval(caught: int, of: int) -> tuple[float, float]:
    """Returns Wilson's interval, which holds for few cases and for rates near 0 or 1."""
    if not of:
        return 0, 1
    middle, margin = caught + Z**2 / 2, Z * (caught * (of - caught) / of + Z**2 / 4) ** 0.5
    return max(0, (middle - margin) / (of + Z**2)), min(1, (middle + margin) / (of + Z**2))


def summary(reviews: Sequence[Review], merges_per_month: float) -> list[dict[str, Any]]:
    """Returns a row of figures for each model and level."""
    variants = defaultdict(list)
    for review in reviews:
        variants[review["model"], review["asked_level"]].append(review)
    not_defects = _not_defects(reviews)
    rows = []
    for (model, level), own in variants.items():
        judged = [(_key(review, defect), defect["ruling"]) for review in own for defect in review["defects"]]
        rulings = [ruling for key, ruling in judged if ruling and key not in not_defects]
        merges = [review for review in own if not review["defects"] and is_scored(review)]
        price = fmean(review["dollars"] for review in merges) if merges else None
        regressions = [review["dollars"] for review in own if review["defects"] and is_scored(review)]
        caught = rulings.count("caught")
        rows.append(
            {
                "model": model,
                "level": level or " or ".join(sorted({review["level"] for review in own})),
                "caught": caught,
                "defects": len(rulings),
                "not_defects": sum(key in not_defects for key, _ in judged),
                "catch_rate": caught / len(rulings) if rulings else None,
                "interval": interval(caught, len(rulings)),
                "dollars_per_regression": fmean(regressions) if regressions else None,
                "merges": len(merges),
                "comments_per_pull_request": fmean(review["comments"] for review in merges) if merges else None,
                "dollars_per_pull_request": price,
                "dollars_per_month": None if price is None else price * merges_per_month,
                "priced": all(review["priced"] for review in own),
            }
        )
    return rows


def _not_defects(reviews: Sequence[Review]) -> set[tuple[str, ...]]:
    """Finds what no review caught and at least half the rulings call no defect. Every row leaves these out."""
    rulings = defaultdict(list)
    for review in reviews:
        for defect in review["defects"]:
            rulings[_key(review, defect)].append(defect["ruling"])
    return {
        key
        for key, given in rulings.items()
        if "caught" not in given and given.count("not_a_defect") >= max(1, given.count("missed"))
    }


def _key(review: Review, defect: dict[str, Any]) -> tuple[str, ...]:
    return review["base"], review["head"], defect["fixed_by"], defect["description"]
