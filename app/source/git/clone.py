"""Running git in a user's own clone, under their configuration."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from app.source.git.programs import SourceError, complaint, decode, run
from app.source.secrets.masking import mask

# The user's configuration applies, since it says what is ignored and how lines end. These parts of it would write.
_READ_ONLY = (
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
# A git hook that calls us has these set for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_TIMEOUT_SECONDS = 900  # a partial clone may have to download


@dataclass(frozen=True)
class Clone:
    root: Path
    bare: bool = False
    purpose: str = ""  # part of its id, so that each purpose has its own stored data

    @classmethod
    async def at(cls, directory: Path, purpose: str = "") -> "Clone":
        if not directory.is_dir():
            raise SourceError(f"{directory} is not a folder.")
        here = cls(directory)
        try:
            ids = await here.git("rev-parse", "--show-object-format")
        except SourceError as error:
            raise SourceError(f"{directory} is not inside the working copy of a git repository: {error}") from None
        if ids != "sha1":
            raise SourceError("Repositories that use SHA-256 ids are not supported.")
        top = await here.git("rev-parse", "--show-toplevel", optional=True)
        return cls(Path(top or await here.git("rev-parse", "--absolute-git-dir")), not top, purpose)

    @property
    def id(self) -> int:
        return int.from_bytes(hashlib.sha256(os.fsencode(self.root) + self.purpose.encode()).digest()[:6])

    @property
    def name(self) -> str:
        return masked_output(self.root.name)

    async def git(
        self, *args: str, env: Mapping[str, str] | None = None, stdin: str = "", optional: bool = False
    ) -> str:
        """Its output without the last line break. If it is `optional`, a failure gives an empty text."""
        environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        environment |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", **(env or {})}
        command = ["git", *(word for setting in _READ_ONLY for word in ("-c", setting)), *args]
        output = await run(command, environment, cwd=self.root, stdin=os.fsencode(stdin), timeout=_TIMEOUT_SECONDS)
        if output.cut:
            raise SourceError(f"git {args[0]} wrote more than Quorum can take.")
        if output.status and not optional:
            raise SourceError(f"git {args[0]} failed: {complaint(output)}")
        return "" if output.status else os.fsdecode(output.data).removesuffix("\n")

    async def path(self, name: str) -> Path:
        """The path of something in the git directory, such as `index`."""
        return self.root / await self.git("rev-parse", "--git-path", name)

    async def find(self, ref: str) -> str:
        """The commit's id, or an empty text."""
        if not ref.isprintable() or ref.startswith(("-", "^")):
            return ""
        return await self.git("rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}", optional=True)

    async def commit(self, ref: str) -> str:
        if sha := await self.find(ref):
            return sha
        if ref == "HEAD":
            raise SourceError("This branch has no commits yet, so there is nothing to compare with. Commit once first.")
        raise SourceError(f"There is no branch, tag or commit named {ref!r}. Fetch it, or name another.")

    async def full_name(self, ref: str) -> str:
        """Such as `refs/remotes/origin/main`."""
        return await self.git("rev-parse", "--symbolic-full-name", ref, optional=True)

    async def branch(self, ref: str) -> str:
        """The local branch that `ref` names, or else its commit, abbreviated."""
        sha, name = await self.commit(ref), await self.full_name(ref)
        return masked_output(name.removeprefix("refs/heads/")) if name.startswith("refs/heads/") else sha[:12]

    async def user(self) -> str:
        return masked_output(await self.git("config", "user.name", optional=True)) or "you"

    async def remotes(self) -> list[str]:
        return sorted((await self.git("remote")).split(), key=lambda remote: remote != "origin")

    async def remote_default(self) -> str | None:
        """The default branch of the first remote that has one."""
        for remote in await self.remotes():
            default = await self.git("symbolic-ref", "--quiet", "--short", f"refs/remotes/{remote}/HEAD", optional=True)
            for ref in default, f"{remote}/main", f"{remote}/master":
                if ref and await self.find(ref):
                    return ref
        return None


def masked_output(output: str) -> str:
    return mask(decode(os.fsencode(output)))
