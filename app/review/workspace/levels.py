"""What each review level means: who reads, and the lowest priority that gets a comment."""

from collections.abc import Iterable
from typing import NamedTuple


class Member(NamedTuple):
    agent: str
    quick: bool = False
    second_pass: bool = False


_BALANCED = [Member("qa"), Member("architect"), Member("engineer")]
# Each reads at least as much as those before it.
PANELS = {
    "light": [Member("engineer", quick=True)],
    "auto": [Member("engineer")],
    "balanced": _BALANCED,
    "thorough": [*_BALANCED, Member("engineer", second_pass=True), Member("security"), Member("performance")],
}
LOWEST_INLINE = {"auto": "p2", "light": "p1", "balanced": "p2", "thorough": "p3"}


def highest(*levels: str) -> str:
    return max(levels, key=list(PANELS).index)


def heeds_signals(*levels: str) -> bool:
    """`auto` calls in security for a signal, which `balanced` does not make up for. At `thorough` it reads anyway."""
    return "auto" in levels and "thorough" not in levels


def falls_short(asked: str, configured: Iterable[str]) -> bool:
    """It asks for less than is required somewhere, and for more nowhere."""
    others = set(configured) - {asked}
    adds = (highest(asked, level) == asked or heeds_signals(asked, level) > heeds_signals(level) for level in others)
    return bool(others) and not any(adds)
