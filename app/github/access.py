"""Signing in with GitHub, and what GitHub lets a person see and do."""

import base64
import contextlib
import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import urlencode

from app.github import sync
from app.github.client import Api, GitHubError
from app.github.services import Services
from app.review.workspaces import Repository, Workspace

TRUSTED_SECONDS = 60


class SignedOut(Exception):
    """The person's token has expired, or they have revoked it."""


class Role(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


@dataclass(frozen=True)
class Grant:
    """One person's standing in one workspace."""

    owner: bool
    roles: Mapping[int, Role]


@dataclass(frozen=True)
class User:
    login: str
    id: int
    token: str


class People:
    """What a person may see is remembered for a minute. What they may do is asked each time they do it."""

    def __init__(self, services: Services) -> None:
        self._services, self._github, self._store = services, services.github, services.store
        self._grants: dict[tuple[str, int], tuple[float, Grant | None]] = {}

    def authorize_url(self, callback: str, state: str, verifier: str) -> str:
        settings = self._store.settings
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": settings.github_client_id, "redirect_uri": callback, "state": state}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        return f"{settings.github_url}/login/oauth/authorize?{urlencode(query)}"

    async def sign_in(self, code: str, callback: str, verifier: str) -> User:
        client_id, secret = self._store.settings.github_client_id, self._store.settings.github_client_secret
        assert client_id and secret
        token = await self._github.exchange_code(client_id, secret.get_secret_value(), code, callback, verifier)
        profile = await self._github.user(token).get("/user")
        return User(profile["login"], profile["id"], token)

    async def theirs(self, user: User, workspaces: Sequence[Workspace]) -> list[Workspace]:
        with self._as(user) as api:
            ids = {installation["id"] async for installation in api.pages("/user/installations", "installations")}
            return [workspace for workspace in workspaces if workspace.id in ids and await self._admitted(workspace)]
        return []

    async def grant(self, user: User, workspace: Workspace) -> Grant | None:
        """None if the person has nothing to do with the workspace."""
        key, now = (user.token, workspace.id), time.monotonic()
        if key not in self._grants or self._grants[key][0] < now:
            grant = await self._ask(user, workspace)
            self._grants = {other: kept for other, kept in self._grants.items() if kept[0] >= now}
            self._grants[key] = time.monotonic() + TRUSTED_SECONDS, grant
        return self._grants[key][1]

    async def owns(self, user: User, workspace: Workspace) -> bool:
        if workspace.account_type != "Organization":
            return user.id == workspace.account_id
        with self._as(user) as api:
            membership = await api.get(f"/user/memberships/orgs/{workspace.account}")
            return (membership["state"], membership["role"]) == ("active", "admin")
        return False

    async def role(self, user: User, workspace: Workspace, repository: Repository) -> Role:
        path = f"/repos/{repository.owner}/{repository.name}/collaborators/{user.login}/permission"
        try:
            answer = await self._github.installation(workspace.id).get(path)
        except GitHubError as error:
            _raise_unless_denied(error)
            return Role.NONE
        return Role.__members__.get(answer["permission"].upper(), Role.NONE)

    async def _ask(self, user: User, workspace: Workspace) -> Grant | None:
        if not await self._admitted(workspace):
            return None
        with self._as(user) as api:
            shared = api.pages(f"/user/installations/{workspace.id}/repositories", "repositories")
            roles = {repository["id"]: _role(repository["permissions"]) async for repository in shared}
            owner = await self.owns(user, workspace)
            return Grant(owner, roles) if owner or roles else None
        return None

    async def _admitted(self, workspace: Workspace) -> bool:
        """Anyone can install a public App, and a page can spend the operator's money."""
        return await sync.admitted(self._services, workspace.account, workspace.account_id)

    @contextlib.contextmanager
    def _as(self, user: User) -> Iterator[Api]:
        """A call that GitHub denies ends the block."""
        try:
            yield self._github.user(user.token)
        except GitHubError as error:
            if error.status == 401:
                raise SignedOut from error
            _raise_unless_denied(error)


def _role(permissions: Mapping[str, bool]) -> Role:
    return Role.ADMIN if permissions["admin"] else Role.WRITE if permissions["push"] else Role.READ


def _raise_unless_denied(error: GitHubError) -> None:
    if error.transient or error.status not in (403, 404):
        raise error
