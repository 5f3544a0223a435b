"""Strict parsers for lock files and notebooks. What another program might read otherwise raises ValueError."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from app.store import yaml_text
from app.store.yaml_text import Place

MAX_LINES = 500_000  # of a lock file
_MAX_DEPTH, _LONGEST_LABEL = 100, 300
_WORD = r'(?:"[^"\\]*+"|[\w/.-][^\s:,"]*+)'
_YARN_LINE = re.compile(rf"((?:  )*+)({_WORD}(?:, {_WORD})*+)(?::| ({_WORD}))")


def load_lock_file(path: str, text: str) -> Any:
    if text.count("\n") > MAX_LINES:
        raise ValueError("too many lines")
    if path.endswith((".json", "composer.lock")):
        return load_json(text)
    if re.search("[\r\x85\xa0\u2028\u2029]", text := text.replace("\r\n", "\n")):
        raise ValueError("parsers differ on whether this character ends a line or a word")
    if path.endswith(".sum"):
        return _unique((key, value) for key, _, value in (line.rpartition(" ") for line in text.split("\n") if line))
    if path.endswith(".yaml") or "\n__metadata:\n" in text:
        return yaml_text.load_with_lines(text, max_bytes=4 * len(text), max_values=MAX_LINES)[0]
    import tomli

    return _load_yarn(text) if path.endswith("yarn.lock") else tomli.loads(text)


def load_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique)


def walk(node: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value in the order of the file, with the keys and indexes that lead to it."""
    if len(place) > _MAX_DEPTH:
        raise ValueError("values are nested too deep")
    yield place, node
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from walk(child, (*place, key))


def describe(place: Place, value: Any) -> str:
    """A value as JSON on one line, after its keys."""
    keys = [key if re.fullmatch(r"[\w@./-]+", key, re.ASCII) else json.dumps(key) for key in place if type(key) is str]
    if len(label := " ".join(keys)) > _LONGEST_LABEL:
        raise ValueError("the keys are too long to repeat for each value")
    return f"{label}: {json.dumps(value, default=str)}".removeprefix(": ")


def check_growth(shown: int, *texts: str) -> None:
    """Keys are repeated for each value, so a small file could cost as much to show as a huge one."""
    if shown > 3 * sum(map(len, texts)) + 20_000:
        raise ValueError("it is far longer as values than as text")


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(listed := list(pairs))) < len(listed):
        raise ValueError("a key is repeated")
    return found


def _load_yarn(text: str) -> dict[str, Any]:
    """Yarn 1 has a format of its own."""
    tables: list[dict[str, Any]] = [{}]  # those that hold the present line
    for line in re.finditer(r"(?m)^[^#\n].*", text):
        if not (found := _YARN_LINE.fullmatch(line[0])):
            raise ValueError("a line is neither a heading nor a field")
        depth, key = len(found[1]) // 2, found[2].replace('"', "")
        if depth >= len(tables) or key in tables[depth]:
            raise ValueError("a key is misplaced or repeated")
        tables[depth][key] = found[3].strip('"') if found[3] else {}
        tables[depth + 1 :] = [] if found[3] else [tables[depth][key]]
    return tables[0]
