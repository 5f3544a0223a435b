"""The state of a working copy as a commit, made without touching its repository."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from app.source.cache import GitCache
from app.source.git import SourceError, complaint, decode, run
from app.source.secrets import mask

_MOST_MESSAGES = 50
_SIGNATURE = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in (("NAME", "Quorum"), ("EMAIL", "quorum@localhost"), ("DATE", "@0 +0000"))
}
# The user's configuration applies, since it says what is ignored and how lines end. These parts of it would write.
_QUIET = ("core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false", f"core.hooksPath={os.devnull}")
# A git hook that calls us has these set for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")


@dataclass(frozen=True)
class LocalChange:
    key: str
    root: Path
    name: str
    branch: str
    base_ref: str
    base_sha: str
    merge_base: str
    head_sha: str
    title: str
    body: str
    author: str


async def capture(cache: GitCache, directory: Path, base: str | None = None) -> LocalChange:
    """The current branch with its uncommitted and untracked work. The same state always gives the same commit."""
    if not directory.is_dir():
        raise SourceError(f"{directory} is not a folder.")
    try:
        root = Path(await _git(directory, "rev-parse", "--show-toplevel"))
    except SourceError as error:
        if "not a git repository" in str(error) or "work tree" in str(error):
            raise SourceError(f"{directory} is not inside the working copy of a git repository.") from None
        raise
    if not (tip := await _commit(root, "HEAD")):
        raise SourceError("This branch has no commits yet, so there is nothing to compare with. Commit once first.")
    if len(tip) != 40:
        raise SourceError("Repositories that use SHA-256 ids are not supported.")
    base_ref = base.strip() if base else await _default_base(root)
    if not (base_sha := await _commit(root, base_ref)):
        raise SourceError(f"There is no branch, tag or commit named {base_ref!r}. Fetch it, or pass another --base.")
    if not (merge_base := await _git(root, "merge-base", base_sha, tip, optional=True)):
        raise SourceError(f"This branch shares no history with {base_ref}. In a shallow clone, fetch with --unshallow.")
    await cache.trim()
    key = f"local/{int.from_bytes(hashlib.sha256(os.fsencode(root)).digest()[:6])}"
    head_sha, branch, author, log = await asyncio.gather(
        _commit_work(cache, key, root, tip),
        _git(root, "branch", "--show-current"),
        _git(root, "config", "user.name", optional=True),
        _git(root, "log", "-z", "--no-show-signature", "--format=%B", f"-{_MOST_MESSAGES}", f"{merge_base}..{tip}"),
    )
    branch = _text(branch) or tip[:12]
    messages = [_text(message).strip() for message in reversed(log.split("\0")) if message.strip()]
    if len(messages) == 1:
        title, _, body = messages[0].partition("\n")
    else:
        title, body = f"Changes on {branch}", "\n\n".join(messages)
    return LocalChange(
        key=key,
        root=root,
        name=_text(root.name),
        branch=branch,
        base_ref=_text(base_ref),
        base_sha=base_sha,
        merge_base=merge_base,
        head_sha=head_sha,
        title=title,
        body=body.strip(),
        author=_text(author) or "you",
    )


async def _default_base(root: Path) -> str:
    remotes = sorted((await _git(root, "remote")).split(), key=lambda remote: remote != "origin")
    for remote in remotes:
        default = await _git(root, "symbolic-ref", "--quiet", "--short", f"refs/remotes/{remote}/HEAD", optional=True)
        for ref in filter(None, (default, f"{remote}/main", f"{remote}/master")):
            if await _commit(root, ref):
                return ref
    for ref in "main", "master":
        if await _commit(root, f"refs/heads/{ref}"):
            return ref
    raise SourceError("There is no default branch, main or master to compare with. Name one with --base.")


async def _commit_work(cache: GitCache, key: str, root: Path, tip: str) -> str:
    """Stage everything into a copy of the index. New objects go to the cache, which borrows the rest."""
    objects, index = [root / await _git(root, "rev-parse", "--git-path", name) for name in ("objects", "index")]
    async with cache.writing(key):
        store = cache.path(key) / "objects"
        alternates, wanted = store / "info/alternates", os.fsencode(objects) + b"\n"
        if not alternates.exists() or alternates.read_bytes() != wanted:
            alternates.write_bytes(wanted)
        with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
            with suppress(FileNotFoundError):  # the copy keeps its time, by which git knows what to look at again
                await asyncio.to_thread(shutil.copy2, index, Path(folder, "index"))
            env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_OBJECT_DIRECTORY": str(store), **_SIGNATURE}
            await _git(root, "add", "--all", env=env)
            tree = await _git(root, "write-tree", env=env)
        if tree == await _git(root, "rev-parse", f"{tip}^{{tree}}"):
            return tip
        return await _git(root, "commit-tree", "--no-gpg-sign", "-p", tip, "-m", "Uncommitted work", tree, env=env)


async def _commit(root: Path, ref: str) -> str:
    if not ref.isprintable() or ref.startswith(("-", "^")):
        return ""
    return await _git(root, "rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}", optional=True)


async def _git(directory: Path, *args: str, env: dict[str, str] | None = None, optional: bool = False) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    environment |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", **(env or {})}
    options = [word for setting in _QUIET for word in ("-c", setting)]
    output = await run(["git", *options, *args], environment, cwd=directory)
    if output.status and not optional:
        raise SourceError(f"git {args[0]} failed: {complaint(output)}")
    return "" if output.status else os.fsdecode(output.data).removesuffix("\n")


def _text(value: str) -> str:
    return mask(decode(os.fsencode(value)))
