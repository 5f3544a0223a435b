"""A tool, and the token that is calling it."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from mcp import types
from pydantic import BaseModel

from app.github.host import Role, Where
from app.github.mirror import installations, sync
from app.github.services import Services
from app.mcp.schemas import Arguments
from app.review.storage import spaces
from app.review.storage.spaces import Space
from app.review.views import directory
from app.review.workspace import workspaces
from app.review.workspace.workspaces import Repository
from app.store.database import Tx
from app.store.errors import Refused
from app.store.tokens import Token


@dataclass(frozen=True)
class Caller:
    """Confines every transaction and GitHub call to the token's workspace, whatever the arguments say."""

    services: Services
    token: Token
    needs: Role = Role.READ  # of the token's person, in whichever repository the call is about

    def tx(self) -> contextlib.AbstractAsyncContextManager[Tx]:
        return self.services.db.workspace(self.token.workspace_id)

    async def role(self, repository: Repository) -> Role:
        """The role that the token's person has on GitHub now. The operator's token is limited only by its own list."""
        token = self.token
        if not token.reaches(repository.id):
            return Role.NONE
        if token.person is None:
            return Role.WRITE
        if repository.removed_at:  # another may have its name by now
            return Role.NONE
        where = Where.within(token.workspace_id, repository)
        return await where.role(self.services.github, token.person, token.person_id)

    async def readable(self, repository_ids: set[int]) -> set[int]:
        """Those that the token's person can read. A token with no person has none."""
        async with self.tx() as tx:
            known = [await workspaces.repository(tx, each) for each in repository_ids if self.token.person]
        return {repository.id for repository in known if repository and await self.role(repository)}

    async def check(self, subject: str, subject_id: int) -> None:
        """Refuses a space or a run that the token may not use."""
        async with self.tx() as tx:
            repository = await directory.repository_of(tx, subject, subject_id, self.token.sender)
        await self._admit(repository, f"There is no {subject} {subject_id} in this workspace")

    async def space(self, space_id: int) -> Space:
        await self.check("space_id", space_id)
        async with self.tx() as tx:
            return await spaces.get(tx, space_id)

    async def fresh(self, space_id: int) -> Space:
        """Loads the space at the head that GitHub has now, whose webhook may still be on its way."""
        if (space := await self.space(space_id)).is_local:
            return space
        return await sync.read(self.services, Where.of(space), space.number, quietly=True)

    async def repository(self, owner: str, name: str) -> Where:
        if (found := await self._known(owner, name)) is None and not self.token.read_only:
            await installations.learn_repositories(self.services, self.token.workspace_id, {})  # it may be new
            found = await self._known(owner, name)
        found = await self._admit(found, f"repo_owner, repo_name: this workspace has no repository {owner}/{name}")
        return Where.within(self.token.workspace_id, found)

    async def _admit(self, repository: Repository | None, missing: str) -> Repository:
        """What the token may not read is refused in the same words as what does not exist."""
        if repository is None or not (role := await self.role(repository)):
            is_limited = self.token.person or self.token.repository_ids
            raise Refused(f"{missing} that this token may reach." if is_limited else f"{missing}.")
        if role < self.needs:
            raise Refused(f"This token acts as {self.token.person}, who has no write access to {repository.name}.")
        where = Where.within(self.token.workspace_id, repository)
        if self.needs >= Role.WRITE and not await installations.admits_owner_of(self.services, where):
            raise Refused(f"The account {repository.owner} is not among the operator's admitted accounts.")
        return repository

    async def _known(self, owner: str, name: str) -> Repository | None:
        async with self.tx() as tx:
            return await workspaces.repository_named(tx, owner, name)


class Tool:
    """An MCP tool. Its description is the function's docstring, and its schemas come from the annotations."""

    def __init__(
        self, name: str, run: Callable[[Caller, Any], Awaitable[BaseModel]], *, writes: bool, dismisses: bool = False
    ) -> None:
        hints = get_type_hints(run)
        self.run, self.writes, self.dismisses = run, writes, dismisses
        self.arguments: type[Arguments] = hints["given"]
        self.listing = types.Tool(
            name=name,
            description=inspect.getdoc(run),
            input_schema=self.arguments.model_json_schema(),
            output_schema=hints["return"].model_json_schema(mode="serialization"),
            annotations=types.ToolAnnotations(read_only_hint=not writes),
        )

    def why_refused(self, token: Token) -> str | None:
        if self.writes and token.read_only:
            return f"This token is read-only, and {self.listing.name} makes changes."
        if self.dismisses and not token.may_dismiss:
            return "This token may not dismiss or defer. If the finding is wrong, say why with dispute_finding."
        return None
