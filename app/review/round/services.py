"""What this room works with."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from anyio import CapacityLimiter

from app.engine.engine import Engine
from app.review.records.discussion import Discussion
from app.review.records.ground import Ground
from app.review.records.spaces import Space
from app.source.diff.change import Change, load_change
from app.source.git.cache import GitCache
from app.source.sandbox.proving.environments import Environments
from app.store.database import Database
from app.store.store import Store

KEPT_SECONDS = 20


class Bases(NamedTuple):
    merge_base: str
    tip: str


class Host(Protocol):
    """Where a pull request's code comes from. Both calls leave the commits in the git cache."""

    async def fetch_bases(self, space: Space, base_ref: str, head_sha: str) -> Bases: ...

    async def fetch(self, space: Space, shas: list[str]) -> None: ...


async def _no_discussion(_: Space) -> Discussion:
    """A local review has none."""
    return Discussion()


@dataclass
class Admission:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    asked: int = 0
    answered: int = 0


@dataclass(frozen=True)
class ReviewServices:
    store: Store
    engine: Engine
    cache: GitCache
    host: Host
    discussion: Callable[[Space], Awaitable[Discussion]] = _no_discussion
    admission: Admission = field(default_factory=Admission)
    _changes: dict[object, "asyncio.Future[Change]"] = field(default_factory=dict)

    @property
    def db(self) -> Database:
        return self.store.db

    @cached_property
    def environments(self) -> Environments:
        return Environments(self.store.boot.data_dir)

    @cached_property
    def proof_turns(self) -> CapacityLimiter:
        return CapacityLimiter(self.store.settings.proofs_at_once)

    async def change(self, space: Space, ground: Ground) -> Change:
        """Any replica may be asked, whatever its cache holds. Steps and seats that start together share the work."""
        shas, ignore = (ground.merge_base, ground.head, ground.tip), ground.settings.ignore

        async def load() -> Change:
            try:
                await self.host.fetch(space, list(shas))
                return await load_change(self.cache.path(space.cache_key), *shas, ignore)
            except BaseException:
                self._changes.pop(key, None)
                raise

        if (key := (space.cache_key, *shas, *ignore)) not in self._changes:
            self._changes[key] = asyncio.ensure_future(load())
            asyncio.get_running_loop().call_later(KEPT_SECONDS, self._changes.pop, key, None)
        return await asyncio.shield(self._changes[key])
