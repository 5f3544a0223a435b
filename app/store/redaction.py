"""Removes this process's own secrets from text, and makes the tags that identify masked values."""

import hmac
import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

from app.store.database import Tx

MARK = "[redacted]"
SHORTEST = 8  # hiding a password such as "quorum" would garble the log, and give the password away
SECRET_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "PGPASSWORD",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
)
PEM_EDGE = re.compile(r"-----[A-Z ]+-----")
PASSWORD = re.compile(r"://[^:/@]*:(.*)@|[?&]password=([^&]*)")

_known: list[str] = []
_mark_key = os.urandom(16)  # until the database's is loaded


def remember(secret: str) -> None:
    """Adds a secret line by line, so that a key is also found where `repr` has escaped its line breaks."""
    global _known
    passwords = [found for pair in PASSWORD.findall(secret) for found in pair]
    lines = [line.strip() for line in secret.splitlines() if not PEM_EDGE.fullmatch(line.strip())]
    pieces = {*lines, *passwords, *map(unquote, passwords)}
    pieces |= {repr(piece)[1:-1] for piece in pieces}
    if new := {piece for piece in pieces if len(piece) >= SHORTEST and piece not in _known}:
        _known = sorted([*_known, *new], key=len, reverse=True)


def remember_settings(settings: BaseModel) -> None:
    for _, value in settings:
        if isinstance(value, SecretStr):
            remember(value.get_secret_value())
    for name in SECRET_VARIABLES:
        remember(os.environ.get(name, ""))


def known() -> Sequence[str]:
    return _known


def state() -> tuple[list[str], bytes]:
    """What a child process must `restore` to mask as this one does."""
    return _known, _mark_key


def restore(saved: tuple[list[str], bytes]) -> None:
    global _known, _mark_key
    _known, _mark_key = saved


def redacted(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MARK)
    return text


async def load_mark_key(tx: Tx) -> None:
    """Loads or creates the key of the tags. Call it in the transaction that migrates, whose lock prevents a race."""
    global _mark_key
    key = await tx.fetchval("SELECT key FROM mark_key")
    _mark_key = (key or await tx.fetchval("INSERT INTO mark_key DEFAULT VALUES RETURNING key")).bytes


def tag(secret: str) -> str:
    """Tells two hidden values apart. It is keyed, so that nobody can test a guess against it."""
    return hmac.digest(_mark_key, secret.encode(errors="replace"), "sha256").hex()[:6]
