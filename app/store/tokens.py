"""Bearer tokens for MCP. Each belongs to one workspace, and only its hash is stored."""

import hashlib
import secrets
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from app.store import audit
from app.store.database import Database, Tx
from app.store.errors import Refused

PREFIX = "quorum_"  # so that a leaked one can be recognized


class NewToken(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=60)
    read_only: bool = False


class Token(NewToken):
    id: int
    workspace_id: int
    created_by: str
    created_at: datetime
    used_at: datetime | None

    @property
    def actor(self) -> str:
        """No GitHub login has a colon, so a token cannot pass for a person."""
        return f"mcp:{self.name}"


async def create(tx: Tx, new: NewToken, actor: str) -> str:
    """Gives the secret, which cannot be had again."""
    secret, name = PREFIX + secrets.token_hex(24), " ".join(new.name.split())
    created = await tx.fetchval(
        """INSERT INTO mcp_tokens (digest, name, read_only, created_by) VALUES ($1, $2, $3, $4)
           ON CONFLICT DO NOTHING RETURNING true""",
        *(_digest(secret), name, new.read_only, actor),
    )
    if not created:
        raise Refused(f"There is already a token named {name}. Revoke it, or choose another name.")
    await audit.record(tx, actor, "token.create", name=name, read_only=new.read_only)
    return secret


async def every(tx: Tx) -> list[Token]:
    return [Token(**row) for row in await tx.fetch("SELECT * FROM mcp_tokens ORDER BY id DESC")]


async def revoke(tx: Tx, token_id: int, actor: str) -> None:
    if (name := await tx.fetchval("DELETE FROM mcp_tokens WHERE id = $1 RETURNING name", token_id)) is None:
        raise Refused("That token has already been revoked.")
    await audit.record(tx, actor, "token.revoke", name=name)


async def find(db: Database, secret: str) -> Token | None:
    """A token works only while its workspace is installed and not suspended. Its use is noted once a minute."""
    async with db.system(patience=2) as tx:
        row = await tx.fetchrow(
            """WITH found AS (SELECT token.* FROM mcp_tokens token JOIN workspaces ON workspaces.id = workspace_id
                              WHERE digest = $1 AND removed_at IS NULL AND NOT suspended),
                    noted AS (UPDATE mcp_tokens SET used_at = now() WHERE id = (SELECT id FROM found)
                              AND (used_at IS NULL OR used_at < now() - interval '1 minute'))
               SELECT * FROM found""",
            _digest(secret),
        )
    return Token(**row) if row else None


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
