"""Reviews a change on the team's server, through the MCP tools that coding agents use."""

import base64
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx2

from app.local import Options, terminal
from app.source.git import local
from app.source.git.cache import GitCache
from app.source.git.local import LocalChange
from app.store.errors import Misconfigured, Refused, Unavailable

WAIT_SECONDS = 20  # below what proxies allow a silent connection
TIMEOUT_SECONDS = 600  # the server may have to fetch the repository first
# By the argument that the server refused.
CURES = {
    "base": " If it was deleted, run `git fetch --prune`.",
    "parent_sha": " A server reviews only on top of a pushed commit. Unset QUORUM_SERVER to review here.",
}
_SLUG = re.compile(r"[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?$")


@dataclass(frozen=True)
class RemoteReviewer:
    http: httpx2.AsyncClient
    url: str
    cache: GitCache
    options: Options

    async def estimate(self, change: LocalChange) -> dict[str, Any]:
        return dict((await self._send(change, estimate_only=True))["estimate"])

    async def review(self, change: LocalChange) -> dict[str, Any]:
        terminal.progress(f"Sending the change to {self.url}.")
        if self.options.prove:
            terminal.progress("Whether findings are proved is for the server's QUORUM_PROOFS to say.")
        sent = await self._send(change, full=self.options.full)
        wait = {"space_id": sent["space_id"], "head_sha": sent["head_sha"], "timeout_seconds": WAIT_SECONDS}
        while (result := await self._call("wait_for_verdict", **wait))["status"] in ("queued", "running"):
            terminal.progress(result["reason"])
        _, base = await _remote_and_branch(change)
        compared_with = change.compared_with if base or change.is_part else "the default branch"
        return result | {"space_id": sent["space_id"], "base": compared_with}

    async def dismiss(self, space_id: int, actor: str, finding: str, reason: str) -> dict[str, Any]:
        """Ignores `actor`, since the server records the token's name."""
        return await self._call("dismiss_finding", space_id=space_id, finding_id=finding, reason=reason)

    async def _send(self, change: LocalChange, **more: bool) -> dict[str, Any]:
        remote, base = await _remote_and_branch(change)
        if not (slug := _SLUG.search(await change.clone.git("config", f"remote.{remote}.url", optional=True))):
            raise Refused("The server finds a repository by its remote's address, and this clone has none on GitHub.")
        if len(diff := await local.patch(self.cache, change)) > local.MAX_PATCH_BYTES:
            raise Refused(f"The change is {len(diff) >> 20} MB, and a server takes {local.MAX_PATCH_BYTES >> 20} MB.")
        return await self._call(
            "review_change",
            repo_owner=slug[1],
            repo_name=slug[2],
            branch=change.branch,
            parent_sha=change.merge_base,
            diff=base64.b64encode(diff).decode(),
            encoding="base64",
            base=base,
            title=change.title[:256],
            body=change.body[:60_000],
            level=self.options.level,
            only_diff=change.is_part,
            **more,
        )

    async def _call(self, tool: str, **arguments: object) -> dict[str, Any]:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        try:
            answer = await self.http.post(f"{self.url}/mcp", json=call)
            if answer.status_code == httpx2.codes.UNAUTHORIZED:
                raise Refused(f"{self.url} refused QUORUM_TOKEN. It may have expired or been revoked.")
            result = answer.raise_for_status().json()["result"]
        except httpx2.HTTPStatusError as error:
            cure = "Check that Quorum is running, and that QUORUM_SERVER is its public URL, not its console."
            raise Unavailable(f"{self.url} answered with the status {error.response.status_code}. {cure}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Unavailable(f"{self.url} cannot be reached: {str(error) or type(error).__name__}") from None
        except (ValueError, LookupError, TypeError):
            raise Unavailable(f"{self.url} did not answer as Quorum 0.2 or later does.") from None
        if result.get("isError"):
            refusal = result["content"][0]["text"]
            raise Refused(refusal + CURES.get(refusal.partition(":")[0], ""))
        return dict(result["structuredContent"])


@contextlib.asynccontextmanager
async def connect(server: str, token: str, cache: GitCache, options: Options) -> AsyncIterator[RemoteReviewer]:
    if not re.fullmatch(r"(?i)https?://[^\s@?#]+", server):
        raise Misconfigured("QUORUM_SERVER should look like https://quorum.example.com.")
    if not re.fullmatch(r"\w+", token, re.ASCII):
        raise Misconfigured("QUORUM_SERVER needs QUORUM_TOKEN: a token from Settings, MCP tokens.")
    if options.model:
        raise Refused("The server chooses the model. Unset QUORUM_SERVER to use --model.")
    headers = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(TIMEOUT_SECONDS, connect=10)) as http:
        yield RemoteReviewer(http, server.rstrip("/").removesuffix("/mcp"), cache, options)


async def _remote_and_branch(change: LocalChange) -> tuple[str, str | None]:
    """Returns the base's remote and its branch there. Given None, the server takes the default branch."""
    name = await change.clone.full_name(change.base_ref)
    remotes = await change.clone.remotes()
    for remote in remotes:
        if name.startswith(prefix := f"refs/remotes/{remote}/"):
            return remote, name.removeprefix(prefix)
    return next(iter(remotes), "origin"), name if name.startswith("refs/heads/") else None
