"""Provides the commits of an uploaded change: its parent from GitHub, and its head from the stored diff."""

from dataclasses import dataclass

from app.github.host import GitHubHost
from app.review.services import Bases
from app.review.storage import uploads
from app.review.storage.spaces import Space
from app.review.storage.uploads import Upload
from app.source.git.local import commit_patch, patched_paths
from app.source.git.programs import SourceError
from app.source.snapshot import Snapshot
from app.store.errors import Refused


@dataclass(frozen=True)
class HostWithUploads:
    """Wraps the GitHub host, and rebuilds an upload's head at each fetch, so that any replica can review it."""

    github: GitHubHost

    async def fetch_bases(self, space: Space, base_ref: str, head_sha: str) -> Bases:
        if not space.is_local:
            return await self.github.fetch_bases(space, base_ref, head_sha)
        upload = await self._upload(space)
        bases = await self.github.fetch_bases(space, space.base_sha, upload.parent)
        await commit_of(self.github, space, upload.parent, upload.diff)
        return Bases(upload.parent, bases.tip) if upload.only_diff else bases

    async def fetch(self, space: Space, shas: list[str]) -> None:
        if not space.is_local:
            return await self.github.fetch(space, shas)
        upload = await self._upload(space)
        await self.github.fetch(space, [upload.parent if sha == upload.head_sha else sha for sha in shas])
        await commit_of(self.github, space, upload.parent, upload.diff)
        return None

    async def _upload(self, space: Space) -> Upload:
        async with self.github.store.db.workspace(space.workspace_id) as tx:
            return await uploads.get(tx, space.id)


async def commit_of(github: GitHubHost, space: Space, parent: str, diff: bytes) -> str:
    """Commits the diff on a parent that has been fetched, in the repository's git cache, and returns the sha."""
    git_dir = github.cache.path(space.cache_key)
    try:
        await Snapshot(git_dir, parent).download(await patched_paths(git_dir, diff))
        async with github.cache.writing(space.cache_key):
            return await commit_patch(git_dir, parent, diff)
    except SourceError as error:
        raise Refused(f"diff: {error}") from None
