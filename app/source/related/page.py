"""Gathers related code within a budget, and shows no line twice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from app.source.diff.hunks import Hunk
from app.source.related.edits import EditedFile
from app.source.symbols.excerpts import clipped, enclosing
from app.source.symbols.outline import WORD, File

WIDTH = 200
_CONTEXT_SHARE = 0.6  # of the budget
_WHOLE_FUNCTION, _PART_OF_FUNCTION = 150, 40  # lines


class Page:
    def __init__(self, hunks: Iterable[Hunk], budget: int) -> None:
        self.room = budget
        self.context: defaultdict[str, dict[int, str]] = defaultdict(dict)  # lines for the diff, by path and number
        self._blocks: list[str] = []
        self.shown: defaultdict[str, set[int]] = defaultdict(set)
        for hunk in hunks:
            self.shown[hunk.path].update(range(hunk.start, hunk.end + 1))

    @property
    def text(self) -> str:
        return "\n".join(self._blocks)

    def shows(self, path: str, line: int) -> bool:
        return line in self.shown[path]

    def add_context(self, edits: Sequence[EditedFile]) -> None:
        """Each changed function whole, the shortest first. Of one that does not fit, the lines near the change."""
        floor = self.room * (1 - _CONTEXT_SHARE)
        functions = [(edit.file, scope, rows) for edit in edits for scope, rows in edit.functions.items()]
        for file, scope, rows in sorted(functions, key=lambda each: each[1].end - each[1].start):
            whole = range(scope.start, scope.end + 1)
            places = {row.head for row in rows if self.room > floor}
            near = {number for line in places for number in enclosing(file, line, line, _PART_OF_FUNCTION)}
            for numbers in (whole, near, [file.heading(scope)]):
                lines = self._fresh(file, numbers)
                cost = sum(len(line) + 2 for line in lines.values())
                if len(lines) <= _WHOLE_FUNCTION and self.room - cost >= floor:
                    self.room -= cost
                    self.context[file.path] |= lines
                    self.shown[file.path].update(lines)
                    break

    def add(self, file: File, numbers: Iterable[int], why: str) -> bool:
        """Whether there was room. `@@ N` numbers the next line, as in the diff, which costs less than numbering all."""
        lines = self._fresh(file, numbers)
        if not any(map(WORD.search, lines.values())):
            return True
        block = [f"## {file.path}: {why}"]
        for number, line in lines.items():
            block += [line] if number - 1 in lines else [f"@@ {number}", line]
        if fits := self.say("\n".join(block)):
            self.shown[file.path].update(lines)
        return fits

    def say(self, text: str) -> bool:
        if fits := len(text) < self.room:
            self.room -= len(text) + 1
            self._blocks.append(text)
        return fits

    def _fresh(self, file: File, numbers: Iterable[int]) -> dict[int, str]:
        wanted = sorted(set(numbers) - self.shown[file.path])
        return {number: clipped(file.lines[number - 1], WIDTH) for number in wanted if 0 < number <= len(file.lines)}
