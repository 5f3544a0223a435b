"""Finding the lines that a model quoted."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from app.source.formats.text import ELLIPSIS
from app.source.secrets.masking import BREAK, MASK

MAX_QUOTE_CHARS = 20_000
_MOST_REPEATS = 100_000
_DIFF_MARKUP = re.compile(r"@@( |$)|\\ [Nn]o newline|```")
_NUMBER = re.compile(r"^[+-]? *\d+(?:[:|→\t]| *[|│]|(?=[ +-])|$)")
_MARK = re.compile(r"\[redacted(?::[\w .-]{0,80}+)?\]")
_SIGN = re.compile(r"^ ?[+-]")


def locate(
    text: str, quote: str, hint: int | None = None, prefer: Sequence[tuple[int, int]] = ()
) -> tuple[int, int] | None:
    """The first and last line of the quote, counted from 1. White space does not matter.

    Among repeats, the one nearest to `hint` wins, or else one in a range of `prefer`, or else the first.
    """
    if len(quote) > MAX_QUOTE_CHARS:
        return None
    if found := _locate(text, quote, hint, prefer):
        return found
    # The mark for one credential can name another kind in a diff than in its file, and a model may shorten it.
    return _locate(_MARK.sub(MASK, text), _MARK.sub(MASK, quote), hint, prefer) if _MARK.search(quote) else None


def _locate(text: str, quote: str, hint: int | None, prefer: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    lines = [_without_space(line) for line in text.split("\n")]
    offsets, haystack = [0, *accumulate(map(len, lines))], "".join(lines)
    preferred = {line for start, end in prefer for line in range(start, min(end, len(lines)) + 1)}

    def rank(place: tuple[int, int, bool]) -> tuple[int, bool, bool]:
        first, last, whole = place
        distance = max(first - hint, hint - last, 0) if hint else 0
        return distance, preferred.isdisjoint(range(first, last + 1)), not whole

    for needle in dict.fromkeys(_without_space("".join(variant)) for variant in _variants(quote)):
        places = list(_places(haystack, offsets, needle)) if needle else []
        if places:
            return min(places, key=rank)[:2]
    return None


def _without_space(text: str) -> str:
    return "".join(text.split()).replace("\ufeff", "").replace(ELLIPSIS, "").replace(BREAK, "")


def _variants(quote: str) -> Iterator[list[str]]:
    """The quote as written, and then without the signs and line numbers of a diff, which could also be code."""
    yield [quote]
    lines = [line for line in quote.split("\n") if not _DIFF_MARKUP.match(line)]
    for variant in lines, [_NUMBER.sub("", line) for line in lines]:
        yield variant
        # A quote from a diff may hold both sides, and the text is only one of them.
        for other in "-+":
            yield [_SIGN.sub("", line) for line in variant if not line.startswith(other)]
        yield [_SIGN.sub("", line) for line in variant]
    yield [quote.strip().strip("`")]


def _places(haystack: str, offsets: list[int], needle: str) -> Iterator[tuple[int, int, bool]]:
    """First line, last line, and whether the quote fills them."""
    start = haystack.find(needle)
    for _ in range(_MOST_REPEATS // (1 + len(needle) // 100)):
        if start < 0:
            return
        end = start + len(needle)
        first, last = bisect_right(offsets, start), bisect_right(offsets, end - 1)
        yield first, last, offsets[first - 1] == start and offsets[last] == end
        start = haystack.find(needle, max(start + 1, offsets[first] if first == last else 0))
