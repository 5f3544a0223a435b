"""`{{key}}` and `{{key.field}}`: how prompts and conditions read a run's state."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from app.store.errors import Refused

MAX_FILLED_CHARACTERS = 200_000
# `${{ … }}` is left alone, since a prompt about workflows will quote it.
PLACEHOLDER = re.compile(r"(?<!\$)\{\{\s*+([\w.-]++)\s*+\}\}")
# What every trigger supplies.
SUPPLIED = (
    *("pr_number", "pr_title", "pr_id", "author", "labels", "head_ref", "head_sha", "base_ref"),
    *("repo_owner", "repo_name", "repo_local_path", "workspace_id", "space_id"),
)
# Quorum's own values. Any other text is someone else's, and enters a prompt as data.
TRUSTED = frozenset({"repo_owner", "repo_name", "repo_local_path", "head_sha"})


def keys(text: str) -> list[str]:
    return [name.partition(".")[0].lower() for name in PLACEHOLDER.findall(text)]


def look_up(state: Mapping[str, Any], name: str) -> Any:
    """A field of a list is the list of its items' fields. What is missing, as after a skipped step, is None."""
    key, *fields = name.split(".")
    value = state.get(key.lower())
    for part in fields:
        value = _field(value, part)
    return value


def fill(text: str, state: Mapping[str, Any], fence: Callable[[str, str], str]) -> str:
    room = MAX_FILLED_CHARACTERS

    def filled(found: re.Match[str]) -> str:
        nonlocal room
        words = _text(value := look_up(state, found[1]))
        if (room := room - len(words)) < 0:
            raise Refused(
                f"The prompt's placeholders hold over {MAX_FILLED_CHARACTERS:,} characters; use narrower ones."
            )
        bare = value is None or isinstance(value, int) or found[1].lower() in TRUSTED
        return words if bare else f"\n{fence(found[1], words)}\n"

    return PLACEHOLDER.sub(filled, text)


def passes(state: Mapping[str, Any], key: str, test: str, wanted: str) -> bool:
    """A list passes if one of its items does."""
    value = look_up(state, key)
    items, wanted = value if isinstance(value, list) else [value], wanted.casefold()
    texts = [_text(item).strip().casefold() for item in items]
    return {"is_set": any(items), "equals": wanted in texts, "contains": any(wanted in text for text in texts)}[test]


def _field(value: Any, name: str) -> Any:
    if isinstance(value, list):
        fields = [found for item in value if (found := _field(item, name)) is not None]
        return [each for found in fields for each in (found if isinstance(found, list) else [found])]
    if isinstance(value, Mapping):
        return value.get(name, next((found for key, found in value.items() if key.lower() == name.lower()), None))
    return None


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
