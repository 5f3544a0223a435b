"""Review spaces: one for each pull request, with its messages."""

from datetime import datetime
from typing import Any, Literal

from asyncpg import Record
from pydantic import BaseModel

from app.review.workspace.workspaces import LOCAL
from app.store.database import TOPICS, Tx, lock
from app.store.errors import Refused
from app.store.rows import fetch_all, fetch_one

UPDATED = "PullRequestUpdated"


class ReviewSpaceAssociation(BaseModel):
    """The pull request that a space is tied to, as last read."""

    repository_id: int
    number: int
    pr_id: int
    title: str
    body: str
    author: str
    outside: bool = False  # the author has no write access
    published: bool = False  # Quorum opened it
    pushers: list[str] = []  # to its branch, if an App opened it
    sender: str | None = None  # of an upload, who alone sees it besides the owners
    state: Literal["open", "closed", "merged"] = "open"
    draft: bool = False
    labels: list[str] = []
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str
    updated_at: datetime


class Space(ReviewSpaceAssociation):
    id: int
    workspace_id: int
    owner: str
    name: str
    private: bool = False  # the repository
    head_seen_at: datetime
    paused_by: str | None
    last_trigger_key: str | None  # for which templates were last started; empty if they are due again
    event: str | None  # the present head's trigger event; None for the opening event
    merge_base: str | None  # of the present head and base branch, once it is known

    @property
    def is_local(self) -> bool:
        """It is no pull request, but a branch that `quorum review` has read here or sent to this server."""
        return self.workspace_id == LOCAL or self.number < 0

    @property
    def trigger_key(self) -> str:
        """Templates are started once for each value of this."""
        return f"{self.head_sha} {self.base_ref} {'draft' if self.draft else 'ready'}"

    @property
    def opening_event(self) -> str:
        """A pull request was opened either through Quorum or on GitHub, and never has the other's event."""
        return "PullRequestPublished" if self.published else "ExternalPrDetected"

    @property
    def events(self) -> list[str]:
        """This head's event, and then the others that it could have had."""
        return [self.event or self.opening_event, self.opening_event, UPDATED]

    @property
    def cache_key(self) -> str:
        return f"{self.workspace_id or 'local'}/{self.repository_id}"

    @property
    def payload(self) -> dict[str, Any]:
        """What a trigger hands to its pipeline."""
        names = {"repo_owner": self.owner, "repo_name": self.name, "pr_number": self.number, "pr_title": self.title}
        same = {"workspace_id", "pr_id", "author", "labels", "head_ref", "head_sha", "base_ref"}
        return {**names, "space_id": self.id, **self.model_dump(include=same)}


class Message(BaseModel):
    id: int
    author: str | None
    finding: int | None
    text: str
    created_at: datetime


SPACES = """SELECT a.*, s.id, s.paused_by, s.last_trigger_key, s.event, s.merge_base, r.owner, r.name, r.private
            FROM review_spaces s JOIN review_space_associations a ON a.space_id = s.id
            JOIN repositories r ON (r.workspace_id, r.id) = (a.workspace_id, a.repository_id)"""
FACTS = ", ".join(ReviewSpaceAssociation.model_fields)
GIVEN = "jsonb_populate_record(NULL::review_space_associations, $2)"


def topic(space_id: int) -> str:
    return f"space:{space_id}"


async def get(tx: Tx, space_id: int) -> Space:
    if (row := await tx.fetchrow(f"{SPACES} WHERE s.id = $1", space_id)) is None:
        raise Refused(f"There is no space_id {space_id} in this workspace.")
    return Space(**row)


async def locked(tx: Tx, space_id: int) -> Space:
    """Whoever changes anything in a space holds this first. Its watchers are told at commit."""
    query = "SELECT pg_notify($2, $3) FROM review_spaces WHERE id = $1 FOR NO KEY UPDATE"
    await tx.execute(query, space_id, TOPICS, topic(space_id))
    return await get(tx, space_id)


async def find(tx: Tx, repository_id: int, number: int) -> Space | None:
    query = f"{SPACES} WHERE a.workspace_id = current_workspace() AND a.repository_id = $1 AND a.number = $2"
    return await fetch_one(tx, Space, query, repository_id, number)


async def open_at(tx: Tx, repository_id: int, head_sha: str) -> list[Space]:
    query = f"{SPACES} WHERE repository_id = $1 AND head_sha = $2 AND state = 'open' AND number > 0 ORDER BY number"
    return await fetch_all(tx, Space, query, repository_id, head_sha)


async def open_into(tx: Tx, repository_id: int, base_ref: str) -> list[Space]:
    query = f"{SPACES} WHERE repository_id = $1 AND base_ref = $2 AND state = 'open' AND number > 0"
    return await fetch_all(tx, Space, query, repository_id, base_ref)


async def last_into(tx: Tx, repository_id: int, base_ref: str) -> list[Space]:
    query = f"{SPACES} WHERE repository_id = $1 AND base_ref = $2 AND number > 0 ORDER BY number DESC LIMIT 3"
    return await fetch_all(tx, Space, query, repository_id, base_ref)


async def all_open(tx: Tx) -> list[Record]:
    """The open pull requests of repositories that can still be reviewed, the latest first."""
    return await tx.fetch(
        """SELECT space_id, repository_id, number, title FROM review_space_associations a
           JOIN repositories r ON (r.workspace_id, r.id) = (a.workspace_id, a.repository_id)
           WHERE state = 'open' AND number > 0 AND NOT archived AND removed_at IS NULL ORDER BY updated_at DESC"""
    )


async def ticket(tx: Tx) -> int:
    """Drawn before GitHub is asked about a pull request, to order two answers with the same `updated_at`."""
    return int(await tx.fetchval("SELECT nextval('tickets')"))


async def ensure(tx: Tx, pull: ReviewSpaceAssociation) -> Space:
    """The pull request's space, locked, as it was last stored."""
    await lock(tx, f"pull {pull.repository_id} {pull.number}")
    if space := await find(tx, pull.repository_id, pull.number):
        return await locked(tx, space.id)
    space_id = await tx.fetchval("INSERT INTO review_spaces DEFAULT VALUES RETURNING id")
    query = f"""INSERT INTO review_space_associations (space_id, ticket, head_seen_at, {FACTS})
                SELECT $1, 0, updated_at, {FACTS} FROM {GIVEN}"""
    await tx.execute(query, space_id, pull)
    return await get(tx, space_id)


async def store_pull(tx: Tx, space_id: int, pull: ReviewSpaceAssociation, ticket: int) -> Space:
    """GitHub's answers can arrive out of order. One that is older than the stored one changes nothing."""
    query = f"""UPDATE review_space_associations SET ({FACTS}) = (SELECT {FACTS} FROM {GIVEN}), ticket = $3,
                    head_seen_at = CASE WHEN head_sha = $5 THEN head_seen_at ELSE $4 END
                WHERE space_id = $1 AND (updated_at, ticket) < ($4, $3)"""
    await tx.execute(query, space_id, pull, ticket, pull.updated_at, pull.head_sha)
    return await get(tx, space_id)


async def update(tx: Tx, space_id: int, **values: str | None) -> Space:
    changes = ", ".join(f"{column} = ${number}" for number, column in enumerate(values, 2))
    await tx.execute(f"UPDATE review_spaces SET {changes} WHERE id = $1", space_id, *values.values())
    return await get(tx, space_id)


async def say(tx: Tx, space_id: int, text: str = "", *, author: str | None = None, finding: int | None = None) -> None:
    query = "INSERT INTO space_messages (space_id, author, finding, text) VALUES ($1, $2, $3, $4)"
    await tx.execute(query, space_id, author, finding, text)


async def messages(tx: Tx, space_id: int, after: int = 0) -> list[Message]:
    query = "SELECT * FROM space_messages WHERE space_id = $1 AND id > $2 ORDER BY id"
    return await fetch_all(tx, Message, query, space_id, after)
