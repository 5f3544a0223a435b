"""YAML that people wrote, read as bounded JSON data, with the line of each value and of each fault."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from app.store.errors import Refused

MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 5_000

Place = tuple[str | int, ...]

# YAML 1.1 would also read `no` as false, `1:30` as 90, `3.10` as 3.1 and `2030-01-01` as a date.
_LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]{0,17})(\.[0-9]*[1-9]|\.0)?")
_STAR = 'aliases are not supported; put a value that starts with * in quotes, as in "*.py"'
_DEEP = f"values are nested more than {MAX_DEPTH} deep"
_TAG = "tags are not supported; put a value that starts with ! in quotes"


class InvalidYaml(Refused):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def dump(value: object) -> str:
    """A text of several lines is written as a block."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=MAX_BYTES)


def load(text: str) -> Any:
    """None for a file with no content. Raises InvalidYaml."""
    return load_with_lines(text)[0]


def load_with_lines(
    text: str, max_bytes: int = MAX_BYTES, max_values: int = MAX_VALUES
) -> tuple[Any, dict[Place, int]]:
    """Also gives the line of each key and list entry, by the keys and indexes that lead to it."""
    if len(text.encode(errors="replace")) > max_bytes:
        raise InvalidYaml(1, f"the file is larger than {max_bytes:,} bytes")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff").replace("\xa0", " "))
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        cause = f"character U+{ord(found[0]):04X} is not allowed; save the file as UTF-8 text"
        raise InvalidYaml(text.count("\n", 0, found.start()) + 1, cause)
    text = re.sub(r"(?m)^[ \t]+$", "", text)
    events = yaml.parse(text, yaml.CSafeLoader)
    value = None
    lines: dict[Place, int] = {}
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent) and value is None:
                lines[()] = _line(event)
                value = _value(event, events, (), lines, max_values)
            elif isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                raise InvalidYaml(_line(event), "a second document starts here; remove the --- above it")
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    return value, lines


def _value(
    event: yaml.Event, events: Iterator[yaml.Event], place: Place, lines: dict[Place, int], max_values: int
) -> Any:
    if len(place) > MAX_DEPTH:
        raise InvalidYaml(_line(event), _DEEP)
    if len(lines) > max_values:
        raise InvalidYaml(_line(event), f"the file holds more than {max_values:,} values")
    _check(event)
    if isinstance(event, yaml.ScalarEvent):
        if event.style:
            return event.value
        if re.fullmatch("[“‘„].*[”’“]", event.value):
            raise InvalidYaml(_line(event), 'these quotes are curly; use straight ones, as in "*.py"')
        if re.match(r"-[^\d-]", event.value) and _line(event) > lines[place]:
            raise InvalidYaml(_line(event), "put a space after the - of a list entry")
        word = "null" if event.value in ("", "~") else event.value.lower()
        return json.loads(word) if _LITERAL.fullmatch(word) else event.value
    is_list = isinstance(event, yaml.SequenceStartEvent)
    entries: dict[str | int, Any] = {}
    while not isinstance(entry := next(events), yaml.CollectionEndEvent):
        key = len(entries) if is_list else _key(entry)
        if key in entries:
            raise InvalidYaml(_line(entry), f"{key!r} is already set on line {lines[*place, key]}")
        lines[*place, key] = _line(entry)
        entries[key] = _value(entry if is_list else next(events), events, (*place, key), lines, max_values)
    return list(entries.values()) if is_list else entries


def _key(event: yaml.Event) -> str:
    _check(event)
    if not isinstance(event, yaml.ScalarEvent):
        raise InvalidYaml(_line(event), "a key must be text; put one that starts with [ or { in quotes")
    return event.value


def _check(event: yaml.Event) -> None:
    if isinstance(event, yaml.AliasEvent):
        raise InvalidYaml(_line(event), _STAR)
    if getattr(event, "tag", None):
        raise InvalidYaml(_line(event), _TAG)
    if "\0" in getattr(event, "value", ""):
        raise InvalidYaml(_line(event), "character U+0000 is not allowed")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _explained(error: yaml.MarkedYAMLError, text: str) -> InvalidYaml:
    context, problem = error.context or "", error.problem or ""
    # The parser notices a missing colon, quote or bracket only on some later line.
    left_open = re.search("simple key|quoted scalar|flow (sequence|mapping)", context)
    mark = error.context_mark if left_open else error.problem_mark
    lines = text.rstrip("\n").split("\n")
    at = min(mark.line if mark else 0, len(lines) - 1)
    if re.match(r" *\t", lines[at]):
        cause = "a tab is used to indent; use spaces"
    elif lines[at].startswith("```"):
        cause = "this is a Markdown fence; remove the lines with ```"
    elif "nesting depth" in problem:
        cause = _DEEP
    elif "alias" in context:
        cause = _STAR
    elif re.search(r"\btag\b", context + " " + problem):
        cause = _TAG
    elif "simple key" in context:
        cause = "expected `key: value`, with a space after the colon"
    else:
        cause = f"{problem} {context}".strip() + "; check the indentation, and put a value with punctuation in quotes"
    return InvalidYaml(at + 1, cause)
