"""Stored templates, and which of them an event starts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel

from app.pipelines.graph import Filters, Graph, Trigger
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue.jobs import Job, enqueue
from app.store.rows import fetch_all, fetch_one, save_edit

PR_REVIEW = "pr_review"
MAX_TEMPLATES = 50


class CatchUp(Job):
    """Runs a template on the pull requests that it missed."""

    workspace_id: int
    template: str


class Template(BaseModel):
    name: str
    enabled: bool = True
    version: int = 1
    graph: Graph
    changed_at: datetime | None = None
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
    return await fetch_all(tx, Template, "SELECT * FROM pipeline_templates ORDER BY name")


async def find(tx: Tx, name: str) -> Template | None:
    return await fetch_one(tx, Template, "SELECT * FROM pipeline_templates WHERE name = $1", name)


async def get(tx: Tx, name: str) -> Template:
    if (found := await find(tx, name)) is None:
        raise Refused(f"There is no template named {name[:60]}.")
    return found


async def put(tx: Tx, name: str, graph: Graph, enabled: bool, seen: int) -> None:
    """`seen` is the version that was edited, or 0 for a new template."""
    values = {"name": name, "graph": graph, "enabled": enabled, "changed_at": await tx.fetchval("SELECT now()")}
    values |= {"missed": 0} if enabled else {}
    await save_edit(tx, "pipeline_templates", values, seen=seen, noun="template", most=MAX_TEMPLATES)


async def delete(tx: Tx, name: str) -> None:
    await tx.execute("DELETE FROM pipeline_templates WHERE name = $1", name)


async def scheduled(tx: Tx) -> list[tuple[int, Template]]:
    """Returns the templates with an enabled schedule, each with its workspace's id. Needs a system transaction."""
    rows = await tx.fetch(
        "SELECT * FROM pipeline_templates WHERE graph -> 'nodes' @> $1", [{"event": "schedule", "enabled": True}]
    )
    return [(row["workspace_id"], Template(**row)) for row in rows]


def listening(
    stored: Iterable[Template], events: Sequence[str], payload: Mapping[str, Any]
) -> list[tuple[Template, Trigger]]:
    """Returns each template that these events start, with its triggers for the first event that it listens for."""
    found = []
    for template in stored:
        live = [each for each in template.graph.triggers if each.enabled and admits(each.filters, payload)]
        first = next((event for event in events if any(each.event == event for each in live)), None)
        found += [(template, trigger) for trigger in live if trigger.event == first]
    return distinct(found)


def distinct(
    fired: Iterable[tuple[Template, Trigger]], begun: Iterable[tuple[str, str]] = ()
) -> list[tuple[Template, Trigger]]:
    """Without each trigger whose first steps an earlier one starts, or have `begun`, by template and id."""
    found, started = [], set(begun)
    for template, trigger in fired:
        steps = {(template.name, step) for step in template.graph.after(trigger.id)}
        if not steps <= started:
            found.append((template, trigger))
            started |= steps
    return found


async def note_missed(tx: Tx, name: str, event: str, space_id: int | None = None) -> None:
    """Records an event that a disabled template missed. A schedule has no `space_id`, and is not run later."""
    query = "UPDATE pipeline_templates SET missed = missed + 1, missed_event = $2, missed_at = now() WHERE name = $1"
    enabled = await tx.fetchval(f"{query} RETURNING enabled", name, event)
    if space_id and enabled is not None:
        query = "INSERT INTO missed_pulls (space_id, template) VALUES ($1, $2) ON CONFLICT DO NOTHING"
        await tx.execute(query, space_id, name)
        if enabled:  # it was enabled after the caller read it
            await catch_up(tx, name)


async def take_missed(tx: Tx, name: str, space_id: int) -> bool:
    query = "DELETE FROM missed_pulls WHERE space_id = $1 AND template = $2 RETURNING true"
    return bool(await tx.fetchval(query, space_id, name))


async def catch_up(tx: Tx, name: str) -> None:
    await enqueue(tx, CatchUp(workspace_id=await tx.fetchval("SELECT current_workspace()"), template=name))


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
