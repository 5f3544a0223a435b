"""Running `git fetch`, and saying in plain words why it failed."""

import base64
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from app.source.git.programs import SourceError, git

FETCH_SECONDS = 900
_NETWORK = re.compile(r"(?i:(https?|all|no)_proxy)|GIT_SSL_CA(INFO|PATH)|SSL_CERT_(FILE|DIR)")
_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--stdin")


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(default=None, repr=False)


async def fetch(
    git_dir: Path,
    remote: Remote,
    wanted: Sequence[str],
    options: Sequence[str],
    lock: int,
    settings: Mapping[str, str] | None = None,
) -> None:
    config = {
        "protocol.version": "2",  # lists no refs when asked for objects by id
        "fetch.unpackLimit": "1",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "60",
        # Only this command knows the remote, so no other can download a missing file unasked.
        "remote.origin.url": remote.url,
        "remote.origin.promisor": "true",
        "remote.origin.partialclonefilter": "blob:none",
        **(settings or {}),
    }
    credentials = base64.b64encode(f"x-access-token:{remote.token}".encode()).decode()
    if remote.token:
        config["http.extraHeader"] = f"Authorization: Basic {credentials}"
    env = {name: value for name, value in os.environ.items() if _NETWORK.fullmatch(name)}
    # The server may send a small file as a delta against a large one, which git must then get too.
    env |= {"GIT_ALLOW_PROTOCOL": "https:http:file", "GIT_NO_LAZY_FETCH": "0"}
    if "SSL_CERT_FILE" in env:
        env.setdefault("GIT_SSL_CAINFO", env["SSL_CERT_FILE"])
    command, request = ("fetch", *_OPTIONS, *options, "origin"), "\n".join([*wanted, ""]).encode()
    try:
        await git(git_dir, *command, stdin=request, config=config, env=env, timeout=FETCH_SECONDS, keep=[lock])
    except SourceError as error:
        if not error.detail:
            raise
        detail = error.detail.replace(credentials, "***").replace(remote.token or credentials, "***")
        raise SourceError(_cause(detail), detail) from None


def _cause(detail: str) -> str:
    if gone := re.search("not our ref ([0-9a-f]{12})", detail):
        return f"The repository has no commit {gone[1]}. A force push may have removed it."
    if "could not read Username" in detail:
        return "The repository refused the token. Check that the App may read its contents."
    return "The repository's server did not send the code."
