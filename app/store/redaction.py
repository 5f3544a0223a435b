"""The secrets that this process was given, so that any text can be cleared of them, whatever their shape."""

import os
import re
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

MARK = "[redacted]"
SHORTEST = 8  # hiding a password such as "quorum" would garble the log, and give the password away
AMBIENT = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "PGPASSWORD")
PASSWORD = re.compile(r"://[^:/@]*:(.*)@|[?&]password=([^&]*)")

_known: list[str] = []


def remember(secret: str) -> None:
    """Line by line, so that a key is also found where `repr` has escaped its line breaks."""
    global _known
    passwords = [found for pair in PASSWORD.findall(secret) for found in pair]
    pieces = {*map(str.strip, secret.splitlines()), *passwords, *map(unquote, passwords)}
    pieces |= {repr(piece)[1:-1] for piece in pieces}
    if new := {piece for piece in pieces if len(piece) >= SHORTEST and piece not in _known}:
        _known = sorted([*_known, *new], key=len, reverse=True)


def remember_settings(settings: BaseModel) -> None:
    for _, value in settings:
        if isinstance(value, SecretStr):
            remember(value.get_secret_value())
    for name in AMBIENT:
        remember(os.environ.get(name, ""))


def redacted(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MARK)
    return text
