"""The workspaces and repositories that pages are about, and which repository a thing belongs to."""

from collections.abc import Sequence

from app.review.workspace.workspaces import Repository, Workspace
from app.store.database import Tx
from app.store.errors import Refused

PAGE_SIZE = 30
# Every run is charged to a round or to a question.
CHARGED = "(SELECT id, space_id FROM rounds UNION ALL SELECT id, space_id FROM questions)"
REPOSITORY_OF = {
    "repository_id": "SELECT id FROM repositories WHERE id = $1",
    "space_id": "SELECT repository_id FROM review_space_associations WHERE space_id = $1",
    "lesson_id": "SELECT repository_id FROM lessons WHERE id = $1",
    "write_id": "SELECT repository_id FROM outbox WHERE id = $1",
    "pipeline_id": """SELECT repository_id FROM pipeline_runs run JOIN rounds ON rounds.id = round_id
                      JOIN review_space_associations USING (space_id) WHERE run.id = $1""",
    "run_id": f"""SELECT repository_id FROM agent_run_logs run JOIN {CHARGED} charged ON charged.id = run.charged_to
                  JOIN review_space_associations USING (space_id) WHERE run.id = $1""",
}


async def workspaces(tx: Tx) -> list[Workspace]:
    """All of them in system mode, and otherwise the transaction's own."""
    query = "SELECT * FROM workspaces WHERE removed_at IS NULL ORDER BY id = 0, lower(account)"
    return [Workspace(**row) for row in await tx.fetch(query)]


async def repositories(tx: Tx) -> list[Repository]:
    return [Repository(**row) for row in await tx.fetch("SELECT * FROM repositories ORDER BY lower(name)")]


async def repository_ids(tx: Tx, names: Sequence[str]) -> list[int] | None:
    """Of repositories written as `name` or `owner/name`. With none, a token is not limited."""
    present = [repository for repository in await repositories(tx) if not repository.removed_at]
    known = {name.lower(): each.id for each in present for name in (each.name, f"{each.owner}/{each.name}")}
    if unknown := [name for name in names if name.strip().lower() not in known]:
        raise Refused(f"This workspace has no repository {unknown[0]}.")
    return sorted({known[name.strip().lower()] for name in names}) or None


async def repository_of(tx: Tx, subject: str, subject_id: int) -> int | None:
    found: int | None = await tx.fetchval(REPOSITORY_OF[subject], subject_id)
    return found
