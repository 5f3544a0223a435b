"""A tool, and the token that is calling it."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from mcp import types
from pydantic import BaseModel

from app.github.host import Where
from app.github.mirror import installations, sync
from app.github.services import Services
from app.mcp.schemas import Arguments
from app.review.storage import spaces
from app.review.storage.spaces import Space
from app.review.views import directory
from app.review.workspace import workspaces
from app.store.database import Tx
from app.store.errors import Refused
from app.store.tokens import Token


@dataclass(frozen=True)
class Caller:
    """Confines every transaction and GitHub call to the token's workspace, whatever the arguments say."""

    services: Services
    token: Token

    def tx(self) -> contextlib.AbstractAsyncContextManager[Tx]:
        return self.services.db.workspace(self.token.workspace_id)

    async def space(self, space_id: int) -> Space:
        """Loads the space. One out of the token's reach is refused in the same words as one that does not exist."""
        async with self.tx() as tx:
            repository_id = await directory.repository_of(tx, "space_id", space_id)
            if repository_id is None or not self.token.reaches(repository_id):
                raise Refused(f"There is no space_id {space_id} in this workspace{self.within_reach}.")
            return await spaces.get(tx, space_id)

    @property
    def within_reach(self) -> str:
        return "" if self.token.repository_ids is None else " that this token may reach"

    async def fresh(self, space_id: int) -> Space:
        """Loads the space at the head that GitHub has now, whose webhook may still be on its way."""
        if (space := await self.space(space_id)).is_local:
            return space
        return await sync.read(self.services, Where.of(space), space.number, quietly=True)

    async def repository(self, owner: str, name: str) -> Where:
        if (found := await self._known(owner, name)) is None and not self.token.read_only:
            await installations.learn_repositories(self.services, self.token.workspace_id, {})  # it may be new
            found = await self._known(owner, name)
        if found is None or not self.token.reaches(found.id):
            raise Refused(f"repo_owner, repo_name: this workspace has no repository {owner}/{name}{self.within_reach}.")
        return Where.within(self.token.workspace_id, found)

    async def _known(self, owner: str, name: str) -> workspaces.Repository | None:
        async with self.tx() as tx:
            return await workspaces.repository_named(tx, owner, name)


class Tool:
    """An MCP tool. Its description is the function's docstring, and its schemas come from the annotations."""

    def __init__(self, name: str, run: Callable[[Caller, Any], Awaitable[BaseModel]], *, writes: bool) -> None:
        hints = get_type_hints(run)
        self.run, self.writes = run, writes
        self.arguments: type[Arguments] = hints["given"]
        self.listing = types.Tool(
            name=name,
            description=inspect.getdoc(run),
            input_schema=self.arguments.model_json_schema(),
            output_schema=hints["return"].model_json_schema(mode="serialization"),
            annotations=types.ToolAnnotations(read_only_hint=not writes),
        )
