"""The hidden last line by which the App recognizes its own comments."""

import re
from typing import Any

MARKER = re.compile(r"<!-- quorum (\S+) -->\s*\Z")


def marked(body: str, mark: object) -> str:
    return f"{body}\n\n<!-- quorum {mark} -->"


def mark_of(comment: dict[str, Any], slug: str) -> str | None:
    """Returns a comment's mark if the App wrote the comment. Anyone else could have copied it."""
    if (comment.get("user") or {}).get("login") != f"{slug}[bot]":
        return None
    found = MARKER.search((comment.get("body") or "")[-100:])
    return found[1] if found else None


def finding_of(comment: dict[str, Any], slug: str) -> int | None:
    found = re.fullmatch(r"F(\d{1,9})", mark_of(comment, slug) or "")
    return int(found[1]) if found else None
