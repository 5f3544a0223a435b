"""What a file's hunks do: which definitions they change or remove, and which calls they start or stop."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from app.source.diff.hunks import Hunk, Row
from app.source.related.names import Use, syllables, uses_in
from app.source.snapshot import Match
from app.source.symbols.outline import LONGEST_LINE, WORD, File, Scope, defined_name, is_comment, is_import

_CONSTRUCTORS = "__init__", "__construct", "constructor"
_CALL = re.compile(r"\b(\w++)\(")
_LONGEST_HEADER = 30  # lines


@dataclass(frozen=True)
class Changed:
    name: str
    how: Literal["removed", "signature", "body"]
    definition: Match  # for one that is removed, its old line, at the place where that was
    owner: str = ""  # the type that holds it

    @property
    def is_called(self) -> bool:
        """Otherwise it is a constant or a type, and any mention is a use."""
        return self.how == "signature" or bool(re.search(rf"\b{self.name} *[(<]", self.definition.text))


@dataclass(frozen=True)
class EditedFile:
    file: File  # at head, and empty if the change deletes it
    hunks: Sequence[Hunk]

    @cached_property
    def rows(self) -> list[Row]:
        """The changed lines of code."""
        rows = (hunk.rows[index] for hunk in self.hunks for index in hunk.span)
        code = (row for row in rows if row.text.strip() and len(row.text) <= LONGEST_LINE and not is_comment(row.text))
        return [row for row in code if row.head not in self.file.docstrings]

    @cached_property
    def functions(self) -> dict[Scope, list[Row]]:
        """The functions that were there before, each with its changed lines."""
        added = {row.head for row in self.rows if row.mark == "+"}
        found: dict[Scope, list[Row]] = {}
        for row in self.rows:
            scope = next((scope for scope in self.file.around(row.head) if not scope.is_type), None)
            # A removed row has the number of the line after it, which may open the next function.
            if scope and (row.mark == "+" or row.head > scope.start):
                is_new = self.file.heading(scope) in added and scope.name not in self._old_definitions
                if not is_new:
                    found.setdefault(scope, []).append(row)
        return found

    def changed(self) -> Iterator[Changed]:
        path, defined = self.file.path, {scope.name for scope in self.file.scopes}
        # A name can also come back in an import, or be given a value.
        starts = [row.text.partition("=")[0] for row in self.rows if row.mark == "+"]
        defined.update(word for start in starts if is_import(start) or "(" not in start for word in WORD.findall(start))
        new = {name: row for row in self.rows if row.mark == "+" and (name := defined_name(row.text))}
        for name, row in self._old_definitions.items():
            if name not in defined and name not in new and name not in _CONSTRUCTORS:
                yield Changed(name, "removed", Match(path, row.head, row.text), self.file.owner(row.head))
            elif name in new and name.isupper() and len(syllables(name)) > 1:
                yield Changed(name, "body", Match(path, new[name].head, new[name].text))
        for scope, rows in self.functions.items():
            line, owner = self.file.heading(scope), self.file.owner(scope.start)
            is_signature = any(line <= row.head <= self._end_of_parameters(line) for row in rows)
            if scope.name not in _CONSTRUCTORS:
                definition = Match(path, line, self.file.lines[line - 1])
                yield Changed(scope.name, "signature" if is_signature else "body", definition, owner)
            elif is_signature and owner:
                line = self.file.heading(next(each for each in self.file.around(line) if each.name == owner))
                yield Changed(owner, "signature", Match(path, line, self.file.lines[line - 1]))

    def calls(self, mark: str) -> list[Use]:
        """The calls that only the added lines make, or only the removed ones."""
        others = {use.name for use in self._calls["-" if mark == "+" else "+"]}
        return list({use.name: use for use in self._calls[mark] if use.name not in others}.values())

    @cached_property
    def earlier_calls(self) -> Counter[str]:
        """How often the file's unchanged lines call each name."""
        return Counter(_CALL.findall(self.file.text)) - Counter(use.name for use in self._calls["+"])

    @cached_property
    def _calls(self) -> dict[str, list[Use]]:
        calls: dict[str, list[Use]] = {"+": [], "-": []}
        for row in self.rows:
            calls[row.mark] += [use for use in uses_in(row.text, self.file, row.head) if use.is_call]
        return calls

    @cached_property
    def _old_definitions(self) -> dict[str, Row]:
        return {name: row for row in self.rows if row.mark == "-" and (name := defined_name(row.text))}

    def _end_of_parameters(self, line: int) -> int:
        depth = 0
        for number, text in enumerate(self.file.lines[line - 1 : line + _LONGEST_HEADER], line):
            depth += text.count("(") - text.count(")")
            if depth <= 0:
                return number
        return line
