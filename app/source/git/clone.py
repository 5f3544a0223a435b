"""Running git in a user's own clone, under their configuration."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.source.git.programs import SourceError, complaint, decode, run
from app.source.secrets.masking import mask

# The user's configuration applies, since it says what is ignored and how lines end. These parts of it would write,
# or change the output that is parsed.
_OVERRIDDEN = (
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.quotePath=false",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
)
# A git hook that calls us has these set for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_NAMED_BY_USER = ("GIT_DIR", "GIT_WORK_TREE")  # git sets the two together only if it was given both
# In a branch's reflog, the entries that only moved it to a commit that was there already.
_ONLY_MOVED = re.compile(
    r"^(\w+) ((branch|clone|reset|fetch)\b|(merge|pull).*: fast-forward|.* onto \1$)", re.IGNORECASE
)
_TIMEOUT_SECONDS = 900  # a partial clone may have to download


@dataclass(frozen=True)
class Clone:
    root: Path
    bare: bool = False
    purpose: str = ""  # part of its id, so that each purpose has its own stored data
    env: Mapping[str, str] = field(default_factory=dict, compare=False)  # further variables for git

    @classmethod
    async def at(cls, directory: Path, purpose: str = "") -> "Clone":
        if not directory.is_dir():
            raise SourceError(f"{directory} is not a folder.")
        named = {name: str(Path(os.environ[name]).resolve()) for name in _NAMED_BY_USER if name in os.environ}
        here = cls(directory, env=named if len(named) == len(_NAMED_BY_USER) else {})
        try:
            ids = await here.git("rev-parse", "--show-object-format")
        except SourceError as error:
            raise SourceError(f"{directory} is not inside the working copy of a git repository: {error}") from None
        if ids != "sha1":
            raise SourceError("Repositories that use SHA-256 ids are not supported.")
        top = await here.git("rev-parse", "--show-toplevel", optional=True)
        return cls(Path(top or await here.git("rev-parse", "--absolute-git-dir")), not top, purpose, here.env)

    @property
    def id(self) -> int:
        return int.from_bytes(hashlib.sha256(os.fsencode(self.root) + self.purpose.encode()).digest()[:6])

    @property
    def name(self) -> str:
        return masked_output(self.root.name)

    def with_env(self, **variables: str) -> "Clone":
        return replace(self, env={**self.env, **variables})

    async def git(self, *args: str, stdin: str = "", optional: bool = False) -> str:
        """Its output without the last line break. If it is `optional`, a failure gives an empty text."""
        environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        environment |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", **self.env}
        command = ["git", *(word for setting in _OVERRIDDEN for word in ("-c", setting)), *args]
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
        """The name under which reviews of `ref` are kept. A detached HEAD is one branch, wherever it moves."""
        sha = await self.commit(ref)
        return masked_output((await self.full_name(ref)).removeprefix("refs/heads/")) or sha[:12]

    async def user(self) -> str:
        return masked_output(await self.git("config", "user.name", optional=True)) or "you"

    async def remotes(self) -> list[str]:
        return sorted((await self.git("remote")).split(), key=lambda remote: remote != "origin")

    async def default_base(self, head: str) -> str | None:
        """The branch that `head` is meant for: its upstream, or else a remote's default. None if git cannot tell."""
        return await self.upstream(head) or next(iter(await self.default_branches()), None)

    async def upstream(self, head: str) -> str | None:
        """The branch that `head` tracks, unless that is its own copy, as after `git push -u`."""
        branch = await self.branch(head)
        upstream = await self.git("rev-parse", "--abbrev-ref", f"{branch}@{{upstream}}", optional=True)
        if not upstream or upstream.endswith(f"/{branch}"):
            return None
        # A copy under another name holds commits that were made on this branch.
        reflog = await self.git("log", "-g", "--format=%H %gs", branch, "--", optional=True)
        made = {entry.split()[0] for entry in reflog.split("\n") if entry and not _ONLY_MOVED.match(entry)}
        not_there = await self.git("rev-list", "--stdin", stdin="\n".join([f"^{upstream}", *made]))
        if made.issubset(not_there.split()):
            return upstream
        # So does the base that it was begun on, once that has merged it, but not among its first parents.
        line = await self.git("rev-list", "--first-parent", "--max-count=10000", upstream, "--")
        return (
            upstream if (await self.created_from(head)).endswith(upstream) and made.isdisjoint(line.split()) else None
        )

    async def created_from(self, head: str) -> str:
        """What the branch was created from, by the name that was given. Empty once the reflog has forgotten it."""
        reflog = await self.git("log", "-g", "--format=%gs", await self.branch(head), "--", optional=True)
        return reflog.rpartition("\n")[2].partition("branch: Created from ")[2]

    async def default_branches(self) -> list[str]:
        """Those of the remotes, with origin's first."""
        heads = [f"refs/remotes/{remote}/HEAD" for remote in await self.remotes()]
        if known := [
            name for ref in heads if (name := await self.git("rev-parse", "--abbrev-ref", ref, optional=True))
        ]:
            return known
        # Only where no remote has another branch is main or master sure not to be a stale one.
        fetched = (await self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/remotes")).split()
        for name in "main", "master":
            if all(ref.partition("/")[2] == name for ref in fetched):
                for ref in *(f"{remote}/{name}" for remote in await self.remotes()), name:
                    if await self.find(ref):
                        return [ref]
        return []


def masked_output(output: str) -> str:
    return mask(decode(os.fsencode(output)))
