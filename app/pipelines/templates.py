"""Stored templates, and which of them an event starts."""

from collections.abc import Collection, Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel

from app.pipelines.graph import Filters, Graph, Trigger
from app.store.database import Tx

PR_REVIEW = "pr_review"


class Template(BaseModel):
    name: str
    enabled: bool = True
    version: int = 1
    graph: Graph
    missed: int = 0
    missed_event: str | None = None
    missed_at: datetime | None = None


@cache
def built_in() -> Graph:
    return Graph(**yaml.safe_load((files("app.pipelines") / "pr_review.yml").read_text(encoding="utf-8")))


async def seed(tx: Tx) -> None:
    query = "INSERT INTO pipeline_templates (name, enabled, graph) VALUES ($1, true, $2) ON CONFLICT DO NOTHING"
    await tx.execute(query, PR_REVIEW, built_in())


async def every(tx: Tx) -> list[Template]:
    return [Template(**row) for row in await tx.fetch("SELECT * FROM pipeline_templates ORDER BY name")]


async def fired(tx: Tx, events: Collection[str], payload: Mapping[str, Any]) -> list[tuple[Template, Trigger]]:
    """One trigger at most for each template. A disabled template only notes that it was called in vain."""
    found = []
    for template in await every(tx):
        listening = (t for t in template.graph.triggers if t.enabled and t.event in events)
        if trigger := next((t for t in listening if admits(t.filters, payload)), None):
            if template.enabled:
                found.append((template, trigger))
            else:
                await note_missed(tx, template.name, trigger.event)
    return found


async def note_missed(tx: Tx, name: str, event: str) -> None:
    query = "UPDATE pipeline_templates SET missed = missed + 1, missed_event = $2, missed_at = now() WHERE name = $1"
    await tx.execute(query, name, event)


def admits(filters: Filters, payload: Mapping[str, Any]) -> bool:
    facts = (
        (filters.repositories, [payload["repo_name"], f"{payload['repo_owner']}/{payload['repo_name']}"]),
        (filters.branches, [payload["base_ref"]]),
        (filters.authors, [payload["author"]]),
        (filters.labels, payload["labels"]),
    )
    # A bracket is literal, as in `dependabot[bot]`.
    return all(
        any(fnmatchcase(value.lower(), wanted.lower().replace("[", "[[]")) for wanted in patterns for value in values)
        for patterns, values in facts
        if patterns
    )
