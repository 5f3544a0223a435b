"""Bearer tokens for MCP. Each belongs to one workspace, and only its hash is stored."""

import hashlib
import secrets
from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field

from app.store import audit
from app.store.database import Database, Tx
from app.store.errors import Refused

PREFIX = "quorum_"  # so that a leaked one can be recognized
MOST_DAYS = 3650


class Scope(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=60)
    read_only: bool = False
    repository_ids: list[int] | None = None  # None: all of the workspace's


class NewToken(Scope):
    days: int | None = Field(None, ge=1, le=MOST_DAYS)  # None: it does not expire


class Token(Scope):
    id: int
    workspace_id: int
    created_by: str
    created_at: datetime
    used_at: datetime | None
    expires_at: datetime | None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)

    def reaches(self, repository_id: int) -> bool:
        return self.repository_ids is None or repository_id in self.repository_ids

    @property
    def actor(self) -> str:
        """No GitHub login has a colon, so a token cannot pass for a person."""
        return f"mcp:{self.name}"


async def create(tx: Tx, new: NewToken, actor: str) -> str:
    """Returns the secret. Only its hash is stored, so it cannot be shown again."""
    secret, name = PREFIX + secrets.token_hex(24), " ".join(new.name.split())
    created = await tx.fetchval(
        """INSERT INTO mcp_tokens (digest, name, read_only, created_by, repository_ids, expires_at)
           VALUES ($1, $2, $3, $4, $5, now() + make_interval(days => $6)) ON CONFLICT DO NOTHING RETURNING true""",
        _digest(secret),
        name,
        new.read_only,
        actor,
        new.repository_ids,
        new.days,
    )
    if not created:
        raise Refused(f"There is already a token named {name}. Revoke it, or choose another name.")
    await audit.record(tx, actor, "token.create", name=name, **new.model_dump(exclude={"name"}, exclude_none=True))
    return secret


async def every(tx: Tx) -> list[Token]:
    return [Token(**row) for row in await tx.fetch("SELECT * FROM mcp_tokens ORDER BY id DESC")]


async def revoke(tx: Tx, token_id: int, actor: str) -> None:
    if (name := await tx.fetchval("DELETE FROM mcp_tokens WHERE id = $1 RETURNING name", token_id)) is None:
        raise Refused("That token has already been revoked.")
    await audit.record(tx, actor, "token.revoke", name=name)


async def find(db: Database, secret: str) -> Token | None:
    """A token works until it expires, while its workspace is installed and not suspended.

    Its use is noted once a minute.
    """
    async with db.system(patience=2) as tx:
        row = await tx.fetchrow(
            """WITH found AS (SELECT token.* FROM mcp_tokens token JOIN workspaces ON workspaces.id = workspace_id
                              WHERE digest = $1 AND removed_at IS NULL AND NOT suspended
                                AND (expires_at IS NULL OR expires_at > now())),
                    noted AS (UPDATE mcp_tokens SET used_at = now() WHERE id = (SELECT id FROM found)
                              AND (used_at IS NULL OR used_at < now() - interval '1 minute'))
               SELECT * FROM found""",
            _digest(secret),
        )
    return Token(**row) if row else None


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
