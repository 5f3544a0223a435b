"""What a round found its change to consist of."""

from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from app.review.workspace.repository_file import Fault
from app.review.workspace.settings import Ignored
from app.source.linters import Alert


class ChangedFile(BaseModel):
    path: str
    old_path: str | None = None
    status: str = "modified"
    additions: int
    deletions: int
    exempt: str | None
    unreadable: str | None
    signal: str | None = None  # why a security reviewer should see it
    # By side, the first and last lines between which GitHub takes a comment. If unknown, GitHub is left to refuse.
    comment_ranges: dict[str, list[tuple[int, int]]] | None = None

    def commentable(self, side: str, start: int, end: int) -> tuple[int, int] | None:
        """The largest part of a range of lines that lies within one hunk of GitHub's diff."""
        ranges = [(start, end)] if self.comment_ranges is None else self.comment_ranges[side]
        overlaps = [(max(start, first), min(end, last)) for first, last in ranges if first <= end and start <= last]
        return max(overlaps, key=lambda overlap: overlap[1] - overlap[0], default=None)


class HunkLines(NamedTuple):
    """Where a hunk is at head. The numbers are 0 if it has no lines there."""

    path: str
    start: int  # with its context, as is `end`
    first: int  # that is changed
    end: int


class RuleEdits(BaseModel):
    """What a change would do to the rules."""

    weakened: list[str] = []  # each setting and file of rules that may get weaker
    digest: str = ""  # of the edits; an acceptance holds while it stays the same
    ignored: list[Ignored] = []  # new values that are locked
    account_file_faults: list[Fault] = []


class PreparedChange(BaseModel):
    fingerprint: str  # a digest of the hunks in their surroundings, and of the files that have none
    files: list[ChangedFile]
    hunks: int
    edits: dict[str, str] = {}  # each hunk's edit, by its key
    lines: dict[str, HunkLines] = {}  # likewise
    without_hunks: list[str] = []  # a digest for each such file
    unread: int  # by anyone, when the round began
    alerts: list[Alert]
    new_file_faults: list[Fault] | None  # None unless the change edits the repository file
    rule_edits: RuleEdits = RuleEdits()
    unmatched: list[str]  # roles in the repository file

    @cached_property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @cached_property
    def all_edits(self) -> frozenset[str]:
        return frozenset([*self.edits.values(), *self.without_hunks])

    @cached_property
    def all_keys(self) -> frozenset[str]:
        return frozenset([*self.edits, *self.without_hunks])
