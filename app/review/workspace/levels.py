"""What each review level means: who reads, and the lowest priority that gets a comment."""

from collections.abc import Iterable

# Each has the reviewers of those before it.
PANELS = {
    "light": ["engineer"],
    "auto": ["engineer"],
    "balanced": ["qa", "architect", "engineer"],
    "thorough": ["qa", "architect", "engineer", "security", "performance"],
}
LOWEST_INLINE = {"auto": "p2", "light": "p1", "balanced": "p2", "thorough": "p3"}


def highest(*levels: str) -> str:
    return max(levels, key=list(PANELS).index)


def heeds_signals(*levels: str) -> bool:
    """`auto` calls in security for a signal, which `balanced` does not make up for. At `thorough` it reads anyway."""
    return "auto" in levels and "thorough" not in levels


def falls_short(asked: str, configured: Iterable[str]) -> bool:
    """It asks for less than is owed somewhere, and for more nowhere."""
    others = set(configured) - {asked}
    adds = (highest(asked, level) == asked or heeds_signals(asked, level) > heeds_signals(level) for level in others)
    return bool(others) and not any(adds)
