"""The workspaces and repositories that pages are about, and which repository a thing belongs to."""

from dataclasses import dataclass

from app.store.database import Tx

# Every run is charged to a round or to a question.
ACCOUNTS = "(SELECT id, space_id FROM rounds UNION ALL SELECT id, space_id FROM questions)"
REPOSITORY_OF = {
    "repository_id": "SELECT id FROM repositories WHERE id = $1",
    "space_id": "SELECT repository_id FROM review_space_associations WHERE space_id = $1",
    "lesson_id": "SELECT repository_id FROM lessons WHERE id = $1",
    "write_id": "SELECT repository_id FROM outbox WHERE id = $1",
    "run_id": f"""SELECT repository_id FROM agent_run_logs run JOIN {ACCOUNTS} account ON account.id = run.account
                  JOIN review_space_associations USING (space_id) WHERE run.id = $1""",
}


@dataclass(frozen=True)
class Workspace:
    id: int
    account_id: int
    account: str
    account_type: str
    suspended: bool


@dataclass(frozen=True)
class Repository:
    id: int
    owner: str
    name: str
    private: bool
    archived: bool
    removed: bool

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"


async def workspaces(tx: Tx) -> list[Workspace]:
    """All of them in system mode, and otherwise the transaction's own."""
    rows = await tx.fetch(
        """SELECT id, account_id, account, account_type, suspended FROM workspaces
           WHERE removed_at IS NULL ORDER BY id = 0, lower(account)"""
    )
    return [Workspace(*row) for row in rows]


async def repositories(tx: Tx) -> list[Repository]:
    query = "SELECT id, owner, name, private, archived, removed_at IS NOT NULL FROM repositories ORDER BY lower(name)"
    return [Repository(*row) for row in await tx.fetch(query)]


async def repository_of(tx: Tx, subject: str, subject_id: int) -> int | None:
    found: int | None = await tx.fetchval(REPOSITORY_OF[subject], subject_id)
    return found
