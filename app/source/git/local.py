"""Makes commits in the git cache of work that GitHub does not have.

It comes from a clone, which is never changed, or as a diff that a client has sent. That is untrusted, so it is applied
in isolation, and no file is checked out.
"""

import asyncio
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from app.source.git import programs
from app.source.git.cache import GitCache
from app.source.git.clone import Clone, masked_output
from app.source.git.programs import SourceError, checked_sha, complaint, decode_path, git

MOST_MESSAGES = 50
MAX_PATCH_BYTES = 12 * 2**20  # that a server takes
MAX_PATCH_FILES = 3000
PATCH_SECONDS, PATCH_MEGABYTES = 30, 256  # git holds each patched file, and many paths can share one large blob
# With these a small diff could stand for any amount of content.
_EXPANDING = re.compile(rb"(?m)^(GIT binary patch|copy from |(Binary files|Files) .* differ$)")
_NO_PREFIXES = re.compile(rb"(?m)^diff --git (.{1,1000}) \1$")  # git would drop the first folder of each path
_MAIL = re.compile(rb"(?ms)^From [0-9a-f]{40,64} .*?(?=^diff --git |^--- |\Z)")
_FILE_HEADER = re.compile(rb"(?m)^--- .*\n\+\+\+ .*\n(?=@@ )")
# With these, the same tree on the same parent is always the same commit.
SIGNATURE = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in (("NAME", "Quorum"), ("EMAIL", "quorum@localhost"), ("DATE", "@0 +0000"))
}
NO_HOOKS = {"GIT_CONFIG_PARAMETERS": f"'core.hooksPath={os.devnull}'"}


@dataclass(frozen=True)
class Target:
    """What to review. By default, the working copy against its upstream or the default branch."""

    base: str | None = None
    head: str | None = None
    staged: bool = False
    # For a push. With either of these, the base gives only the rules.
    since: str | None = None  # where the new commits begin
    whole: bool = False  # all its history is new


@dataclass(frozen=True)
class Loose:
    """What a working copy holds besides its tracked files."""

    untracked: list[str] = field(default_factory=list)  # part of the change
    repositories: list[str] = field(default_factory=list)  # nested and untracked, so no part of it
    submodules: list[str] = field(default_factory=list)  # with uncommitted work, which is not read


@dataclass(frozen=True)
class LocalChange:
    clone: Clone
    branch: str
    base_ref: str
    base_sha: str
    compared_with: str  # the base, or where a push begins
    merge_base: str  # with that
    head_sha: str
    title: str
    body: str
    author: str
    loose: Loose

    @property
    def is_part(self) -> bool:
        """Of its branch, as a push can be."""
        return self.compared_with != self.base_ref

    @property
    def key(self) -> str:
        return _key(self.clone)


async def capture(cache: GitCache, clone: Clone, target: Target) -> LocalChange:
    """Makes a commit of the target in the cache. The same state always gives the same commit."""
    head = (target.head or "HEAD").strip()
    tip = await clone.commit(head)
    if clone.bare and not target.head:
        raise SourceError(f"{clone.root} has no working copy. Name a branch with --head.")
    base_ref, base_sha = await _base(clone, head, target.base)
    compared_with = "nothing" if target.whole else target.since or base_ref
    await cache.trim()
    writer = _writing_to(cache, clone)
    async with cache.writing(_key(clone)):
        # git reads the clone's objects through the cache, and writes new ones there.
        alternates = cache.path(_key(clone)) / "objects/info/alternates"
        wanted = os.fsencode(await clone.path("objects")) + b"\n"
        if not alternates.exists() or alternates.read_bytes() != wanted:
            alternates.write_bytes(wanted)
        merge_base = await (_empty_commit(writer) if target.whole else _merge_base(clone, target, base_ref, base_sha))
        head_sha, loose = (tip, Loose()) if target.head else await _commit_work(clone, writer, tip, target.staged)
    if head_sha == merge_base and not target.base and base_ref not in await clone.default_branches():
        raise SourceError(f"This branch has nothing that its upstream, {base_ref}, lacks. Name a base with --base.")
    branch, author, log = await asyncio.gather(
        clone.branch(head),
        clone.user(),
        writer.git("log", "-z", "--format=%B", f"-{MOST_MESSAGES}", f"{merge_base}..{tip}"),
    )
    messages = [masked_output(message).strip() for message in reversed(log.split("\0")) if message.strip()]
    if len(messages) == 1:
        title, _, body = messages[0].partition("\n")
    else:
        title, body = f"Changes on {branch}", "\n\n".join(messages)
    return LocalChange(
        clone=clone,
        branch=branch,
        base_ref=masked_output(base_ref),
        base_sha=base_sha,
        compared_with=masked_output(compared_with),
        merge_base=merge_base,
        head_sha=head_sha,
        title=title,
        body=body.strip(),
        author=author,
        loose=loose,
    )


async def download_missing(cache: GitCache, change: LocalChange) -> None:
    """Brings into the cache what a partial clone lacks of the change's commits, since reviewers search all of them."""
    pattern = r"^remote\..*\.promisor$"
    if not (promisors := await change.clone.git("config", "--name-only", "--get-regexp", pattern, optional=True)):
        return
    remote = promisors.split()[0].removeprefix("remote.").removesuffix(".promisor")
    commits = change.merge_base, change.base_sha, change.head_sha
    fetch = ("fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--filter=blob:none", "--stdin")
    clone = _writing_to(cache, change.clone)
    async with cache.writing(change.key):
        for _ in "trees", "the blobs that they name":
            listed = await clone.git("rev-list", "--objects", "--no-walk", "--missing=print", *commits)
            if missing := [line[1:] for line in listed.split("\n") if line.startswith("?")]:
                await clone.git("-c", "fetch.negotiationAlgorithm=noop", *fetch, remote, stdin="\n".join(missing))


async def patch(cache: GitCache, change: LocalChange) -> bytes:
    """The diff from the merge base to the head, binary files included."""
    options = ("-p", "--text", "--no-renames", "--ignore-submodules=none")
    diff = await _writing_to(cache, change.clone).git("diff-tree", *options, change.merge_base, change.head_sha)
    return os.fsencode(diff and diff + "\n")


def _key(clone: Clone) -> str:
    return f"local/{clone.id}"


def _writing_to(cache: GitCache, clone: Clone) -> Clone:
    return clone.with_env(GIT_OBJECT_DIRECTORY=str(cache.path(_key(clone)) / "objects"), **SIGNATURE, **NO_HOOKS)


async def _base(clone: Clone, head: str, base: str | None) -> tuple[str, str]:
    """Returns the base's name and its commit."""
    if not (base := base.strip() if base else await clone.default_base(head)):
        cure = "Name one with --base, or run `git remote set-head origin --auto` once."
        raise SourceError(f"git does not know which branch to compare with. {cure}")
    sha = await clone.commit(base)
    # What is kept for a base, such as its dependencies, is kept by name. So each of its spellings must give one name.
    name = await clone.git("rev-parse", "--abbrev-ref", base, optional=True) or base
    for remote in await clone.remotes():
        if await clone.find(f"{remote}/{name}") == sha:
            return f"{remote}/{name}", sha
    return name, sha


async def _merge_base(clone: Clone, target: Target, base: str, base_sha: str) -> str:
    """A working copy also holds the commits of a merge that is under way."""
    heads = [target.head.strip()] if target.head else ["HEAD", await clone.find("MERGE_HEAD")]
    if not (shared := await clone.git("merge-base", target.since or base_sha, *filter(None, heads), optional=True)):
        raise SourceError(f"This branch shares no history with {base}. If it is shallow, run `git fetch --unshallow`.")
    return shared


async def _empty_commit(writer: Clone) -> str:
    return await writer.git("commit-tree", "--no-gpg-sign", "-m", "Nothing", await writer.git("mktree"))


async def _loose(clone: Clone) -> Loose:
    options = ("--porcelain=v2", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    loose = Loose()
    for entry in (await clone.git("status", *options)).split("\0"):
        if entry.startswith("? "):
            (loose.repositories if entry.endswith("/") else loose.untracked).append(entry[2:])
        elif entry.startswith(("1 ", "u ")):
            _, _, state, *_, path = entry.split(" ", 8 if entry[0] == "1" else 10)
            if state[2:] != "..":  # a submodule's letters for modified and for untracked files
                loose.submodules.append(path)
    return loose


async def _commit_work(clone: Clone, writer: Clone, tip: str, staged: bool) -> tuple[str, Loose]:
    """Commits the uncommitted work, using a copy of the index. `git commit --all` gives its hooks their own."""
    index, loose = os.environ.get("GIT_INDEX_FILE") if staged else None, Loose()
    with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
        copy = f"{folder}/index"
        writer = writer.with_env(GIT_INDEX_FILE=copy)
        with suppress(FileNotFoundError):  # the copy keeps its time, by which git knows what to look at again
            await asyncio.to_thread(shutil.copy2, index or await clone.path("index"), copy)
        if not staged:
            # After a checkout, `status` and `add` would each read every file to learn that it is unchanged.
            await writer.git("update-index", "-q", "--refresh", optional=True)
            loose = await _loose(clone.with_env(GIT_INDEX_FILE=copy))
            paths = "\0".join([".", *(f":(exclude,literal){path}" for path in loose.repositories)])
            await writer.git("add", "--all", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
        tree = await writer.git("write-tree", "--missing-ok")
    if tree == await clone.git("rev-parse", f"{tip}^{{tree}}"):
        return tip, loose
    return await writer.git("commit-tree", "--no-gpg-sign", "-p", tip, "-m", "Uncommitted work", tree), loose


async def patched_paths(git_dir: Path, diff: bytes) -> list[str]:
    """The files that the diff names, before and after. Raises SourceError if it cannot be taken."""
    if len(diff) > MAX_PATCH_BYTES:
        raise SourceError(f"it is over the limit of {MAX_PATCH_BYTES >> 20} MB.")
    if _EXPANDING.search(diff):
        raise SourceError("it has a binary patch or a copy. Make it with `git diff --text --no-renames`.")
    if _NO_PREFIXES.search(diff):
        raise SourceError("its paths have no prefixes. Make it with `git diff --src-prefix=a/ --dst-prefix=b/`.")
    if not diff.strip():
        return []
    _, *hunks = _FILE_HEADER.split(_MAIL.sub(b"", diff))
    changed_lines = len(re.findall(rb"(?m)^(?!-- $)[+-]", b"".join(hunks)))  # `git format-patch` ends with "-- "
    named: set[str] = set()
    for direction in [], ["--reverse"]:
        listed = await _apply(git_dir, diff, "--numstat", "-z", *direction)
        files = [entry.split(b"\t", 2) for entry in listed.split(b"\0")[:-1]]
        if changed_lines > sum(int(added) + int(removed) for added, removed, _ in files):  # git would ignore the rest
            raise SourceError("a hunk has more lines than its header says. Send the output of `git diff` as it is.")
        counts = Counter(decode_path(path) for _, _, path in files)
        # A file that becomes a link is named twice: once removed, and once added.
        if len(counts) > MAX_PATCH_FILES or max(counts.values(), default=0) > 2:
            raise SourceError(
                f"it names more than {MAX_PATCH_FILES:,} files, or one file again and again. Send one `git diff`."
            )
        named |= counts.keys()
    return sorted(named)


async def commit_patch(git_dir: Path, parent: str, diff: bytes) -> str:
    """Applies the diff to the parent. The same inputs always give the same commit, to which no ref points."""
    if not diff.strip():
        return checked_sha(parent)
    with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
        index = f"{folder}/index"
        env = {"GIT_INDEX_FILE": index, **SIGNATURE}
        await git(git_dir, "read-tree", checked_sha(parent), env=env)
        await _apply(git_dir, diff, "--cached", "--whitespace=nowarn", index=index)
        tree = (await git(git_dir, "write-tree", "--missing-ok", env=env)).strip()
        commit = await git(git_dir, "commit-tree", "-p", parent, "-m", "Sent for review", tree, env=env)
    return commit.decode().strip()


async def _apply(git_dir: Path, diff: bytes, *options: str, index: str = os.devnull) -> bytes:
    """Runs `git apply`. It avoids `git()`, which would take the words "corrupt patch" for a damaged cache."""
    env = programs.isolated_environment(git_dir) | {"GIT_INDEX_FILE": index}
    command = programs.limited(["git", "apply", *options], PATCH_SECONDS, PATCH_MEGABYTES)
    output = await programs.run(command, env, cwd=git_dir, stdin=diff.removesuffix(b"\n") + b"\n")
    if output.status:
        raise SourceError(f"git cannot apply it: {complaint(output)}")
    return output.data
