"""`{{key}}` and `{{key.field}}`: how prompts and conditions read a run's state."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

PLACEHOLDER = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
# Quorum's own values. Any other text is someone else's, and enters a prompt as data.
TRUSTED = frozenset({"repo_owner", "repo_name", "repo_local_path", "head_sha"})


def keys(text: str) -> list[str]:
    return [name.partition(".")[0] for name in PLACEHOLDER.findall(text)]


def look_up(state: Mapping[str, Any], name: str) -> Any:
    """A field of a list is the list of its items' fields. What is missing, as after a skipped step, is None."""
    value: Any = state
    for part in name.split("."):
        value = _field(value, part)
    return value


def fill(text: str, state: Mapping[str, Any], fence: Callable[[str, str], str]) -> str:
    def filled(found: re.Match[str]) -> str:
        value = look_up(state, found[1])
        if value is None or isinstance(value, int) or found[1] in TRUSTED:
            return _text(value)
        return f"\n{fence(found[1], _text(value))}\n"

    return PLACEHOLDER.sub(filled, text)


def passes(state: Mapping[str, Any], key: str, test: str, wanted: str) -> bool:
    value = look_up(state, key)
    text, wanted = _text(value).strip().casefold(), wanted.casefold()
    return {"is_set": bool(value), "equals": text == wanted, "contains": wanted in text}[test]


def _field(value: Any, name: str) -> Any:
    if isinstance(value, list):
        fields = [found for item in value if (found := _field(item, name)) is not None]
        return [each for found in fields for each in (found if isinstance(found, list) else [found])]
    return value.get(name) if isinstance(value, Mapping) else None


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
