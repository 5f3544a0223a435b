"""What this room works with."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from app.engine.loop import Engine
from app.review.spaces import Space
from app.source.cache import GitCache
from app.store.database import Database
from app.store.store import Store


class Bases(NamedTuple):
    merge_base: str
    tip: str


class Host(Protocol):
    """Where a pull request's code comes from. Both calls leave the commits in the git cache."""

    async def provision(self, space: Space, base_ref: str, head_sha: str) -> Bases: ...

    async def fetch(self, space: Space, shas: list[str]) -> None: ...


@dataclass(frozen=True)
class Reviews:
    store: Store
    engine: Engine
    cache: GitCache
    host: Host

    @property
    def db(self) -> Database:
        return self.store.db
