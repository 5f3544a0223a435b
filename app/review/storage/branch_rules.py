"""The rules of each base branch as they were last read, so that a verdict needs no call to git."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from app.review.storage.rules import Rules, text_digest
from app.review.storage.spaces import Space
from app.review.workspace import agents, settings
from app.review.workspace.agents import Agent
from app.review.workspace.settings import FileSettings, ReviewSettings
from app.store.database import Tx, lock
from app.store.queue.jobs import Job, enqueue
from app.store.rows import fetch_one


class JudgeAgain(Job):
    """Queued when rules may have changed. It covers the open pull requests that match each field that is given."""

    workspace_id: int
    repository_id: int | None = None
    base_ref: str | None = None
    space_id: int | None = None


class BranchRules(BaseModel):
    tip: str
    files_digest: str  # of the guidelines and .gitattributes
    file_values: dict[str, Any] | None  # from the last repository file that was valid; None if none is known


@dataclass(frozen=True)
class PresentRules:
    """The stored settings as they are now, under the base branch's files as they were last read."""

    settings: ReviewSettings
    agents: list[Agent]
    tip: str
    files_digest: str
    file_known: bool
    lessons: frozenset[int]
    stored_digest: str

    def differ_from(self, rules: Rules) -> bool:
        def compared(each: PresentRules | Rules) -> object:
            values = [getattr(each.settings, key) for key in (*FileSettings.model_fields, "locked", "account_file")]
            return values, list(each.settings.path_levels), [agent.profile for agent in each.agents], each.file_known

        same_files = self.tip == rules.tip or self.files_digest == rules.files_digest
        return (
            not same_files or rules.stored_digest not in ("", self.stored_digest) or compared(self) != compared(rules)
        )


async def find(tx: Tx, space: Space) -> BranchRules | None:
    query = "SELECT tip, files_digest, file_values FROM branch_rules WHERE repository_id = $1 AND branch = $2"
    return await fetch_one(tx, BranchRules, query, space.repository_id, space.base_ref)


async def last_valid(tx: Tx, repository_id: int, branch: str) -> dict[str, Any]:
    query = "SELECT file_values FROM branch_rules WHERE repository_id = $1 AND branch = $2"
    return await tx.fetchval(query, repository_id, branch) or {}


async def present(tx: Tx, space: Space) -> PresentRules | None:
    """None if the base branch has never been read."""
    if (branch := await find(tx, space)) is None:
        return None
    layers = await settings.stored_layers(tx, space.repository_id)
    in_force = settings.resolve({**layers, "file": branch.file_values or {}}).values
    query = "SELECT id FROM lessons WHERE repository_id IS NULL OR repository_id = $1 AND $2"
    lessons = await tx.fetch(query, space.repository_id, in_force.takes_own_lessons)
    return PresentRules(
        in_force,
        await agents.every(tx),
        branch.tip,
        branch.files_digest,
        branch.file_values is not None,
        frozenset(row["id"] for row in lessons),
        digest_of(layers),
    )


def digest_of(layers: dict[str, dict[str, Any]]) -> str:
    return text_digest("settings", json.dumps([settings.variables(), layers], sort_keys=True))


async def save(tx: Tx, space: Space, before: BranchRules | None, now: BranchRules, ticket: int) -> None:
    """`ticket` was drawn before the tip was looked up, so a slower, older reading does not replace a newer one."""
    await tx.execute(
        """INSERT INTO branch_rules AS old (repository_id, branch, tip, files_digest, file_values, ticket)
           VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (workspace_id, repository_id, branch) DO UPDATE
           SET tip = $3, files_digest = $4, file_values = coalesce($5, old.file_values), ticket = $6
           WHERE old.ticket < $6""",
        space.repository_id,
        space.base_ref,
        now.tip,
        now.files_digest,
        now.file_values,
        ticket,
    )
    files_changed = before and before.tip != now.tip and before.files_digest != now.files_digest
    if files_changed or (before and json.dumps(before.file_values) != json.dumps(now.file_values)):  # order matters
        await judge_again(tx, space.repository_id, space.base_ref)


async def judge_again(tx: Tx, repository_id: int | None = None, base_ref: str | None = None) -> None:
    workspace_id = await tx.fetchval("SELECT current_workspace()")
    await enqueue(tx, JudgeAgain(workspace_id=workspace_id, repository_id=repository_id, base_ref=base_ref))


async def follow_variables(tx: Tx) -> None:
    """Has all workspaces judged again if the operator's variables differ from the last start's. Needs system mode."""
    await lock(tx, "review variables")
    if (now := settings.variables()) != (await tx.fetchval("SELECT variables FROM review_variables") or {}):
        await tx.execute("DELETE FROM review_variables")
        await tx.execute("INSERT INTO review_variables VALUES ($1)", now)
        for row in await tx.fetch("SELECT id FROM workspaces WHERE removed_at IS NULL"):
            await enqueue(tx, JudgeAgain(workspace_id=row["id"]))


async def affected(tx: Tx, job: JudgeAgain) -> list[int]:
    """The ids of the spaces that the job covers."""
    query = """SELECT space_id FROM review_space_associations
               WHERE state = 'open' AND number > 0 AND repository_id = coalesce($1, repository_id)
                 AND base_ref = coalesce($2, base_ref) AND space_id = coalesce($3, space_id)"""
    return [row["space_id"] for row in await tx.fetch(query, job.repository_id, job.base_ref, job.space_id)]
