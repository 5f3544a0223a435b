"""Taking figures, and printing them as Markdown."""

import math
import time
from collections.abc import Awaitable, Iterable, Sequence

STALL_TARGET = "< 50"


class Table:
    """Each row is printed as soon as it is measured."""

    def __init__(self, *headings: str) -> None:
        self.row(*headings)
        print("|---" * len(headings) + "|", flush=True)

    def row(self, *cells: str | float) -> None:
        print("|", " | ".join(map(shown, cells)), "|", flush=True)


def shown(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 10 else f"{cell:.2f}"


def percentile(values: Iterable[float], share: float) -> float:
    ordered: Sequence[float] = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


async def timed(work: Awaitable[object]) -> float:
    """Milliseconds."""
    began = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began)
