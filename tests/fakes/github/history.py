"""One repository's git objects, and the questions that GitHub answers from them."""

import re
from dataclasses import dataclass, field
from functools import cache

from tests.fakes.github.objects import Objects

STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
MAX_PATCH_BYTES = 500_000
HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


@dataclass
class FileDiff:
    path: str
    status: str
    blob: str
    previous_path: str | None
    patch: str | None = None
    additions: int = 0
    deletions: int = 0
    lines: dict = field(default_factory=dict)  # where a comment can go: (side, number) to (hunk header, text)

    def read(self, patch):
        hunk = old = new = None
        for row in patch.split("\n"):
            if start := HUNK.match(row):
                hunk, old, new = row, int(start[1]), int(start[2])
            if row[:1] in (" ", "-"):
                self.lines["LEFT", old], old = (hunk, row[1:]), old + 1
            if row[:1] in (" ", "+"):
                self.lines["RIGHT", new], new = (hunk, row[1:]), new + 1
            self.additions += row[:1] == "+"
            self.deletions += row[:1] == "-"
        if len(patch.encode()) > MAX_PATCH_BYTES:
            self.lines = {}
        else:
            self.patch = patch


@dataclass
class Comparison:
    merge_base: str
    commits: list  # those that only the head has, oldest first
    behind: int
    files: dict


class History(Objects):
    def __init__(self, path):
        super().__init__(path)
        self.compare = cache(self._compare)

    def exists(self, sha):
        try:
            return bool(re.fullmatch("[0-9a-f]{40}", sha) and self.describe(sha))
        except LookupError:
            return False

    def merge(self, ours, theirs, message, squash=False):
        """Raises on a conflict."""
        tree = self.git("merge-tree", "--write-tree", ours, theirs)
        return self.commit_tree(tree, [ours] if squash else [ours, theirs], message)

    def _compare(self, base, head):
        if self.describe(head)["parents"] == [base]:
            merge_base, commits, behind = base, [head], 0
        else:
            merge_base = self.git("merge-base", base, head)
            apart = self.git("rev-list", "--left-right", "--topo-order", "--reverse", f"{base}...{head}").split()
            commits = [sha[1:] for sha in apart if sha[0] == ">"]
            behind = len(apart) - len(commits)
        listing, _, patches = self.git("diff-tree", "-r", "-M", "-p", "-z", "--raw", merge_base, head).partition("\0\0")
        fields, sections, files = iter(listing.split("\0")), iter(f"\n{patches}".split("\ndiff --git ")[1:]), {}
        for record in filter(None, fields):
            *_, old_blob, new_blob, letter = record.split()
            previous_path = next(fields) if letter[0] == "R" else None
            file = FileDiff(next(fields), STATUSES[letter[0]], old_blob if letter == "D" else new_blob, previous_path)
            for _ in range(2 if letter == "T" else 1):  # git shows a change of type as a removal and an addition
                if hunks := next(sections).partition("\n@@")[2]:
                    file.read(f"@@{hunks}")
            files[file.path] = file
        return Comparison(merge_base, commits, behind, files)
