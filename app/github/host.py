"""Brings the code that a review reads from GitHub into the git cache: a pull request's, and linked repositories'."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import quote

from app.github.api.client import Api, GitHub, GitHubError, ignoring
from app.review.services import Bases
from app.review.storage.links import Link
from app.review.storage.spaces import Space
from app.review.workspace import workspaces
from app.review.workspace.workspaces import Repository
from app.source.git.cache import GitCache, Remote
from app.source.git.programs import SourceError
from app.source.snapshot import Snapshot
from app.store.errors import Refused
from app.store.store import Store
from app.store.tokens import NOBODY, person_behind


class Role(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


@dataclass(frozen=True)
class Where:
    """A repository, and the installation through which it is reached."""

    installation_id: int
    repository_id: int
    owner: str
    name: str

    @classmethod
    def of(cls, space: Space) -> "Where":
        return cls(space.workspace_id, space.repository_id, space.owner, space.name)

    @classmethod
    def within(cls, installation_id: int, repository: Repository) -> "Where":
        return cls(installation_id, repository.id, repository.owner, repository.name)

    @property
    def slug(self) -> str:
        return f"{quote(self.owner, safe='')}/{quote(self.name, safe='')}"

    @property
    def path(self) -> str:
        return f"/repos/{self.slug}"

    @property
    def cache_key(self) -> str:
        return f"{self.installation_id}/{self.repository_id}"

    def api(self, github: GitHub) -> Api:
        """The installation's client, with paths that are relative to the repository's."""
        return github.installation(self.installation_id, self.path)

    async def role(self, github: GitHub, login: str, user_id: int | None = None) -> Role:
        """Asks GitHub for a person's role now. With their id, someone who has taken their old login has none."""
        with ignoring(403, 404):
            answer = await self.api(github).get(f"/collaborators/{quote(login, safe='')}/permission")
            if user_id in (None, (answer["user"] or {}).get("id")):
                return Role.__members__.get(answer["permission"].upper(), Role.NONE)
        return Role.NONE


class FetchFailed(GitHubError):
    def __init__(self, error: SourceError) -> None:
        super().__init__(str(error), 502)
        self.detail = error.detail


@dataclass(frozen=True)
class GitHubHost:
    store: Store
    github: GitHub
    cache: GitCache

    async def bases(self, where: Where, base_ref: str, head_sha: str) -> Bases:
        # A shallow copy cannot find a merge base. The changed files come only with the first page, and are not wanted.
        compared = await where.api(self.github).get(f"/compare/{quote(base_ref)}...{head_sha}", per_page=1, page=2)
        return Bases(compared["merge_base_commit"]["sha"], compared["base_commit"]["sha"])

    async def fetch_bases(self, space: Space, base_ref: str, head_sha: str) -> Bases:
        where = Where.of(space)
        try:
            bases, fetched = await asyncio.gather(
                self.bases(where, base_ref, head_sha), self.prefetch(where, [head_sha, space.base_sha])
            )
        except GitHubError as error:
            raise (error if error.transient else Refused(str(error))) from None
        if not fetched.issuperset(needed := [head_sha, *bases]):
            await self.fetch_from(where, needed)
        return bases

    async def fetch(self, space: Space, shas: list[str]) -> None:
        await self.fetch_from(Where.of(space), shas)

    async def prefetch(self, where: Where, shas: list[str]) -> set[str]:
        """Fetches commits that will probably be needed. Returns them, or an empty set if that fails."""
        try:
            await self.fetch_from(where, shas)
        except GitHubError:
            return set()
        return set(shas)

    async def fetch_from(self, where: Where, shas: list[str]) -> None:
        async def remote() -> Remote:
            token = await self.github.read_token(where.installation_id, where.repository_id)
            return Remote(f"{self.store.settings.github_url}/{where.slug}.git", token)

        @contextlib.contextmanager
        def as_retryable() -> Iterator[None]:
            try:
                yield
            except SourceError as error:
                self.github.forget(where.installation_id)  # the token may be what failed
                raise FetchFailed(error) from None

        with as_retryable():
            await self.cache.fetch(where.cache_key, remote, shas, around_download=as_retryable)


@dataclass(frozen=True)
class GitHubLinks:
    """Asks GitHub whether a review may read a linked repository, and fetches its default branch."""

    host: GitHubHost

    async def check(self, space: Space, repository_id: int, readers: Collection[str]) -> Link:
        async with self.host.store.db.workspace(space.workspace_id) as tx:
            known = [await workspaces.repository(tx, each) for each in (space.repository_id, repository_id)]
        own, link = await asyncio.gather(*(self._describe(space, each) for each in known))
        if link.private and not own.private:
            return Link(refusal="private")
        try:
            if own.refusal or link.refusal:
                return Link(name=link.name, refusal="unreachable")
            if link.private and not all([await self._can_read(space, link, actor) for actor in readers]):
                return Link(name=link.name, refusal="no_access")
        except GitHubError:
            return Link(name=link.name, refusal="unreachable")
        return link

    async def fetch(self, space: Space, link: Link) -> tuple[Link, Snapshot]:
        now = await self.check(space, link.id, ())
        # The readers of one that has turned private since the review began have not been checked.
        if now.id != link.id or (now.private and not link.private):
            raise Refused(f"{link.name} can no longer be read.")
        where = Where(space.workspace_id, now.id, space.owner, now.name)
        try:
            tip = await where.api(self.host.github).get(f"/commits/heads/{quote(now.branch)}", per_page=1)
            await self.host.fetch_from(where, [tip["sha"]])
        except GitHubError as error:
            raise Refused(str(error)) from None
        return now, Snapshot(self.host.cache.path(where.cache_key), tip["sha"])

    async def _describe(self, space: Space, known: Repository | None) -> Link:
        """GitHub describes any public repository, so the stored list says which are of the installation."""
        assert known
        with contextlib.suppress(GitHubError):
            found = not known.removed_at and await Where.within(space.workspace_id, known).api(self.host.github).get("")
            if found and found["id"] == known.id:
                return Link(name=known.name, id=known.id, private=found["private"], branch=found["default_branch"])
        return Link(name=known.name, private=known.private, refusal="unreachable")

    async def _can_read(self, space: Space, link: Link, actor: str) -> bool:
        login, where = person_behind(actor), Where(space.workspace_id, link.id, space.owner, link.name)
        return login != NOBODY and await where.role(self.host.github, login) >= Role.READ
