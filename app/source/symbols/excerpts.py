"""Excerpts of a file, as they are shown to a model."""

from collections.abc import Iterable, Sequence

from app.source.symbols.outline import File

WIDEST_LINE = 1000
_OUTSIDE_A_FUNCTION = 10  # lines on each side


def enclosing(file: File, first: int, last: int, most: int) -> list[int]:
    """The lines of the function that holds these. Of one with over `most`, its first line and the nearest ones."""
    functions = [scope for scope in file.around(first) if not scope.is_type]
    spare = max(most - (last - first + 1), 0)
    if not functions:
        margin = min(spare // 2, _OUTSIDE_A_FUNCTION)
        start, end = max(first - margin, 1), min(last + margin, len(file.lines))
        return list(range(start, end + 1)[:most])
    function = next((scope for scope in functions if scope.end - scope.start < most), functions[-1])
    end = min(max(function.end, last), len(file.lines))
    start = max(function.start, min(first - spare // 2, end - most + 1))
    return sorted({function.start, *range(start, end + 1)[:most]})


def numbered(lines: Sequence[str], numbers: Iterable[int], width: int = WIDEST_LINE) -> str:
    """The lines with their numbers. A gap shows as three dots, and a line that is cut ends in an ellipsis."""
    shown, previous = [], None
    for number in sorted(set(numbers)):
        if previous and number > previous + 1:
            shown.append("...")
        shown.append(f"{number}:{clipped(lines[number - 1], width)}")
        previous = number
    return "\n".join(shown)


def clipped(line: str, width: int) -> str:
    line = line.rstrip()
    return line if len(line) <= width else f"{line[:width]}…"
