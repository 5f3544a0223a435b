"""Stores sessions and one-time links. Tokens are hashed, so that reading the database lets nobody sign in."""

import base64
import hmac
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from app.store.database import Database
from app.store.vault import Vault

Kind = Literal["link", "operator", "maintainer"]
# A maintainer's session lasts as long as GitHub's token.
LIFETIMES = {"link": timedelta(hours=1), "operator": timedelta(hours=12), "maintainer": timedelta(hours=8)}


@dataclass(frozen=True)
class Session:
    token: str = field(repr=False)
    login: str
    user_id: int
    github_token: str = field(repr=False)

    def signature(self, purpose: str) -> str:
        """Derives a value that only this session's pages know, such as the CSRF token."""
        return _derive(self.token, purpose).hex()

    def verify(self, purpose: str, given: str) -> bool:
        return hmac.compare_digest(self.signature(purpose).encode(), given.encode())


async def begin(
    db: Database,
    kind: Kind,
    login: str = "operator",
    user_id: int = 0,
    github_token: str = "",
    github_url: str | None = None,
) -> str:
    token = secrets.token_urlsafe(32)
    sealed = _vault(token).seal(github_token)
    async with db.connection() as connection:
        await connection.execute("DELETE FROM web_sessions WHERE expires_at < now()")
        query = "INSERT INTO web_sessions VALUES ($1, $2, $3, $4, $5, now() + $6, $7)"
        await connection.execute(
            query, _derive(token, "row"), kind, login, user_id, sealed, LIFETIMES[kind], github_url
        )
    return token


async def find(db: Database, kind: Kind, token: str, github_url: str | None = None) -> Session | None:
    """Looks up a session. A maintainer's is valid only for the GitHub that issued their token, which no other gets."""
    async with db.connection(patience=2) as connection:
        row = await connection.fetchrow(
            """SELECT login, user_id, sealed FROM web_sessions WHERE digest = $1 AND kind = $2 AND expires_at > now()
               AND (kind = 'maintainer' AND github_url <> $3) IS NOT TRUE""",
            _derive(token, "row"),
            kind,
            github_url,
        )
    return Session(token, row["login"], row["user_id"], _vault(token).unseal(row["sealed"])) if row else None


async def anyone_signed_in(db: Database) -> bool:
    async with db.connection() as connection:
        return bool(await connection.fetchval("SELECT true FROM web_sessions WHERE expires_at > now() LIMIT 1"))


async def end(db: Database, kind: Kind, token: str) -> bool:
    """Deletes a session. Returns True only to the one caller that deleted it before it expired."""
    async with db.connection() as connection:
        query = "DELETE FROM web_sessions WHERE digest = $1 AND kind = $2 RETURNING expires_at > now()"
        return bool(await connection.fetchval(query, _derive(token, "row"), kind))


def _derive(token: str, purpose: str) -> bytes:
    return hmac.digest(token.encode(), purpose.encode(), "sha256")


def _vault(token: str) -> Vault:
    return Vault(base64.b64encode(_derive(token, "vault")).decode())
