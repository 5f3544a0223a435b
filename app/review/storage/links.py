"""Linked repositories: the owner's setting, whether a review may read one, and which agents did."""

from typing import Literal

from pydantic import BaseModel

from app.review.workspace.workspaces import Repository
from app.store import audit
from app.store.database import Tx, lock
from app.store.errors import Overtaken, Refused
from app.store.rows import fetch_all

MAX_LINKED = 20


class Link(BaseModel):
    """A linked repository, as GitHub last described it. A private one has no name in a public one's review."""

    name: str = ""  # without the owner, which is that of the repository under review
    id: int = 0
    private: bool = True
    branch: str = ""  # the default one
    refusal: Literal["private", "no_access", "unreachable"] | None = None


async def of(tx: Tx, repository_id: int) -> list[Repository]:
    query = (
        "SELECT * FROM repositories WHERE id IN (SELECT unnest(linked) FROM repositories WHERE id = $1) ORDER BY name"
    )
    return await fetch_all(tx, Repository, query, repository_id)


def version(linked: list[Repository]) -> int:
    """Tells whether someone else has saved since a form was shown."""
    return hash(tuple(each.id for each in linked)) % 2**31


async def save(tx: Tx, own: Repository, others: list[Repository], actor: str, seen: int) -> None:
    if len(others) > MAX_LINKED or own in others:
        raise Refused(f"Name only other repositories, and {MAX_LINKED} at most.")
    if not own.private and (private := [each.name for each in others if each.private]):
        raise Refused(f"{private[0]} is private, and a public repository can link only public ones.")
    await lock(tx, "settings")
    if version(before := await of(tx, own.id)) != seen:
        raise Overtaken("the linked repositories")
    await tx.execute("UPDATE repositories SET linked = $2 WHERE id = $1", own.id, [each.id for each in others])
    changes, was = ({"linked": [each.name for each in linked]} for linked in (others, before))
    await audit.record(tx, actor, "settings.change", repository_id=own.id, changes=changes, was=was)


async def record_read(tx: Tx, run_id: int, repository_id: int, *, fetched: bool) -> None:
    query = "INSERT INTO linked_reads (run_id, repository_id, fetched) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    await tx.execute(query, run_id, repository_id, fetched)


async def fetched_at(tx: Tx, space_id: int, head_sha: str) -> dict[int, bool]:
    """By repository, whether every agent got it, in the last round at this head in which any asked."""
    rows = await tx.fetch(
        """SELECT DISTINCT ON (repository_id) repository_id, fetched
           FROM linked_reads JOIN agent_run_logs run ON run.id = run_id JOIN rounds ON rounds.id = charged_to
           WHERE space_id = $1 AND head_sha = $2 ORDER BY repository_id, rounds.id DESC, fetched""",
        space_id,
        head_sha,
    )
    return {row["repository_id"]: row["fetched"] for row in rows}


async def read_for(tx: Tx, charged_to: int) -> set[int]:
    """The repositories that any agent of this round or question has read."""
    query = """SELECT repository_id FROM linked_reads JOIN agent_run_logs run ON run.id = run_id
               WHERE charged_to = $1 AND fetched"""
    return {repository_id for (repository_id,) in await tx.fetch(query, charged_to)}
