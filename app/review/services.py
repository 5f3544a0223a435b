"""This package's dependencies."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from anyio import CapacityLimiter

from app.engine.engine import Engine
from app.review.storage.links import Link
from app.review.storage.rules import Discussion, Rules
from app.review.storage.spaces import Space
from app.source.diff.change import Change, load_change
from app.source.git.cache import GitCache
from app.source.sandbox.proving.environments import Environments
from app.source.snapshot import Snapshot
from app.store.database import Database
from app.store.store import Store

KEPT_SECONDS = 20
SCRIPTS_AT_ONCE = 2  # in one process


class Bases(NamedTuple):
    merge_base: str
    tip: str


class Host(Protocol):
    """Where a pull request's code comes from. Both calls leave the commits in the git cache."""

    async def fetch_bases(self, space: Space, base_ref: str, head_sha: str) -> Bases: ...

    async def fetch(self, space: Space, shas: list[str]) -> None: ...


class LinkedHost(Protocol):
    """Where linked repositories come from."""

    async def check(self, space: Space, repository_id: int, readers: Collection[str]) -> Link:
        """Whether the space's review may read it. A private one must be readable by all of these logins."""

    async def fetch(self, space: Space, link: Link) -> tuple[Link, Snapshot]:
        """The link, checked again, and its default branch. Raises Refused."""


async def _no_discussion(_: Space) -> Discussion:
    """A local review has none."""
    return Discussion()


@dataclass
class _Loading:
    task: asyncio.Task[Change]
    waiters: int = 0


@dataclass(frozen=True)
class ReviewServices:
    store: Store
    engine: Engine
    cache: GitCache
    host: Host
    discussion: Callable[[Space], Awaitable[Discussion]] = _no_discussion
    linked: LinkedHost | None = None
    script_turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(SCRIPTS_AT_ONCE))
    proof_turns: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))
    _changes: dict[object, _Loading] = field(default_factory=dict)

    @property
    def db(self) -> Database:
        return self.store.db

    @cached_property
    def environments(self) -> Environments:
        return Environments(self.store.boot.data_dir)

    def proof_turn(self) -> CapacityLimiter:
        """Hold it while a proof runs."""
        self.proof_turns.total_tokens = self.store.settings.proofs_at_once  # which the operator may have changed
        return self.proof_turns

    def snapshot(self, space: Space, sha: str) -> Snapshot:
        return Snapshot(self.cache.path(space.cache_key), sha)

    async def change(self, space: Space, rules: Rules) -> Change:
        """Any replica may be asked, whatever its cache holds. Tasks that start together share the work.

        It is cancelled when the last of them is.
        """
        shas, ignore = (rules.merge_base, rules.head, rules.tip), rules.settings.ignore
        attributes_exempt = "ignore" not in rules.settings.locked

        async def load() -> Change:
            await self.host.fetch(space, list(shas))
            change = await load_change(self.cache.path(space.cache_key), *shas, ignore, attributes_exempt)
            asyncio.get_running_loop().call_later(KEPT_SECONDS, self._changes.pop, key, None)
            return change

        if (key := (space.cache_key, *shas, *ignore, attributes_exempt)) not in self._changes:
            self._changes[key] = _Loading(asyncio.create_task(load()))
        loading = self._changes[key]
        loading.waiters += 1
        try:
            return await asyncio.shield(loading.task)
        except BaseException:
            loading.waiters -= 1
            if not loading.waiters:
                loading.task.cancel()
                self._changes.pop(key, None)
            raise
