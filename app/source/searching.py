"""Searches for a pattern that may be either plain text or a regular expression."""

import re
from dataclasses import dataclass

from app.source.git.programs import Damaged, SourceError
from app.source.snapshot import Match, Snapshot

_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
_SELDOM_IN_CODE = re.compile(r"\\[bsSwd(.\[|]|\.[*+]|[^|\s]\|[^|\s=]|^\^|\(\?|\[\^|\[\w-\w")


@dataclass(frozen=True)
class Found:
    matches: list[Match]
    ignoring_case: bool = False
    regex_fault: str = ""  # why it could not be tried as a regular expression


async def find(snapshot: Snapshot, pattern: str, glob: str | None, limit: int, regex: bool | None = None) -> Found:
    """Tries the likelier of text and regular expression, then the other, and then the first ignoring case."""
    as_text = pattern, False
    # grep's users write `a\|b` for either.
    as_regex = pattern if re.search(r"(?<!\\)\||\\\|\\\||\s\\\|", pattern) else pattern.replace("\\|", "|"), True
    if regex or (regex is None and _SELDOM_IN_CODE.search(pattern)):
        attempts = [as_regex, as_text]
    else:
        # As a regular expression, `a || b` would match every line.
        attempts = [as_text, as_regex] if _SPECIAL.search(pattern) and "||" not in pattern else [as_text]
    fault = ""
    for (text, is_regex), ignore_case in [*((attempt, False) for attempt in attempts), (attempts[0], True)]:
        try:
            if matches := await snapshot.search([text], is_regex, ignore_case=ignore_case, glob=glob, limit=limit):
                return Found(matches, ignore_case)
        except SourceError as error:
            if isinstance(error, Damaged) or not is_regex:
                raise
            fault = str(error) if attempts[0] == as_regex else ""
    return Found([], regex_fault=fault)
