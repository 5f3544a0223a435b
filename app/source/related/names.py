"""Which definition a name means where it is used. No types are known here, so in any doubt the answer is none."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from app.source.snapshot import Match
from app.source.symbols.outline import File, defined_name, family_of, is_statement, is_test, without_prose

_NAME = re.compile(
    r"(?:\b(?P<receiver>\w++)[?!]?(?:\.|->|::)|(?P<chained>\.|->|::)|(?<![\w$]))"
    r"(?P<name>[^\W\d]\w{2,99}+)(?P<call>(?:<[\w, ]*>)?\()?"
)
_OWN = "self", "Self", "this", "cls", "static"
_CALLS_METHODS_BARE = "c", "csharp", "java", "ruby", "swift", "dart"
_EVERYDAY = "is", "as", "to", "into", "get", "set", "has"  # as in the standard libraries' `is_file` and `getName`
_NAMED_BY_FOLDER = "__init__", "index", "lib", "main", "mod"


@dataclass(frozen=True)
class Use:
    name: str
    receiver: str  # the word before its dot: empty if there is no dot, and "?" after an expression
    is_call: bool
    file: File
    line: int

    @property
    def is_own(self) -> bool:
        """Whether it may be a call on the object whose method it stands in."""
        return self.receiver in _OWN or (not self.receiver and family_of(self.file.path) in _CALLS_METHODS_BARE)


def uses_in(text: str, file: File, line: int) -> Iterator[Use]:
    defined = defined_name(text)
    for found in _NAME.finditer(without_prose(text)):
        if found["name"] != defined and not is_statement(found["name"]):
            receiver = found["receiver"] or ("?" if found["chained"] else "")
            yield Use(found["name"], receiver, bool(found["call"]), file, line)


def meant(use: Use, definitions: Sequence[Match]) -> list[Match]:
    """The definition, with its overloads in the same file."""
    candidates = [match for match in definitions if _is_within_reach(use, match)]
    candidates = [match for match in candidates if not _is_prototype(match)] or candidates
    here = [match for match in candidates if match.path == use.file.path]
    if here and (use.is_own or not use.receiver):
        owner = use.file.owner(use.line)
        return [match for match in here if use.file.owner(match.line) in (owner, "")] or here * (len(here) == 1)
    homes = {match.path for match in candidates}
    likely = {path for path in homes if _is_module(use.receiver, path)}
    likely = likely or {path for path in homes if _is_likely(use, path, has_rivals=len(homes) > 1)}
    found = [match for match in candidates if match.path in likely and not _may_be_for_a_library(use, match)]
    if len(likely) != 1 or len({_indent(match) for match in found}) > 1:
        return []
    has_overloads = family_of(use.file.path) in _CALLS_METHODS_BARE
    return found if len(found) == 1 or has_overloads else []


def is_private(definition: Match) -> bool:
    keyword = "static" if definition.path.endswith((".c", ".cc", ".cpp", ".m")) else "private"
    return keyword in definition.text.partition("(")[0].split()


def syllables(text: str) -> list[str]:
    """`parse_url` and `ParseURL` both have two. A name with more is less likely to mean two things."""
    return [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", text)]


def _is_within_reach(use: Use, definition: Match) -> bool:
    if family_of(definition.path) != family_of(use.file.path):
        return False
    if definition.path != use.file.path and (is_private(definition) or is_test(definition.path)):
        return False
    if _indent(definition) or definition.text.startswith("func (") or f"::{use.name}(" in definition.text:
        return bool(use.receiver) or use.is_own
    return not use.receiver or _is_module(use.receiver, definition.path)


def _is_likely(use: Use, path: str, has_rivals: bool) -> bool:
    family, length = family_of(path), len(syllables(use.name))
    is_beside = PurePosixPath(path).parent == PurePosixPath(use.file.path).parent
    if family == "go" and (not use.receiver or use.name[0].islower()):
        return is_beside
    is_known = path == use.file.path or _module(path) in use.file.spellings
    if use.receiver and not use.is_own:
        receiver, stem = syllables(use.receiver), syllables(PurePosixPath(path).stem)
        alike = 1 if length > 1 else 2  # syllables at the end, as in `cashTill.open()` and MainCashTill.cs
        resembles = len(receiver) >= alike and receiver[-alike:] == stem[-alike:]
        is_distinct = length > 2 or (length == 2 and is_known and syllables(use.name)[0] not in _EVERYDAY)
        return (is_known and resembles) or (is_distinct and not has_rivals)
    if not use.is_own and (sources := _imported_from(use)):
        folders = {_spelling(folder) for folder in PurePosixPath(path).parent.parts}
        return _module(path) in sources or (not has_rivals and not sources.isdisjoint(folders))
    if use.is_own and is_known and path != use.file.path:
        return True
    return not has_rivals and length > 1


def _imported_from(use: Use) -> set[str]:
    """The other words of the statement that imports the name, which tell where it comes from."""
    for statement in use.file.imports:
        if use.name in (words := re.findall(r"[\w-]+", statement)):
            words.remove(use.name)
            return set(map(_spelling, words))
    return set()


def _may_be_for_a_library(use: Use, definition: Match) -> bool:
    """A Rust method without `pub` is private, or else it is one type's share in a trait that many may have."""
    is_elsewhere = definition.path != use.file.path and not use.is_own
    return is_elsewhere and definition.path.endswith(".rs") and bool(re.match(r"\s+(async )?fn ", definition.text))


def _is_module(receiver: str, path: str) -> bool:
    """`Cart::total()` and `cart.total()` both name cart.py or Cart.php."""
    return _spelling(receiver) == _module(path)


@lru_cache(maxsize=2048)
def _module(path: str) -> str:
    """The name by which other files know this one, in the form of `File.spellings`."""
    file = PurePosixPath(path)
    folders = [folder for folder in file.parent.parts if folder != "src"]
    by_folder = folders and (file.stem in _NAMED_BY_FOLDER or file.suffix == ".go")
    return _spelling(folders[-1] if by_folder else file.stem) or path


def _spelling(word: str) -> str:
    return re.sub("[_-]", "", word).lower()


def _is_prototype(definition: Match) -> bool:
    return definition.path.endswith(".h") or (definition.text.rstrip().endswith(";") and "=" not in definition.text)


def _indent(definition: Match) -> int:
    return len(definition.text) - len(definition.text.lstrip())
