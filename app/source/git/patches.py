"""Makes a commit of a diff that a client has sent. The diff is untrusted, and no file is checked out."""

import os
import re
import tempfile
from collections import Counter
from pathlib import Path

from app.source.git.local import MAX_PATCH_BYTES, SIGNATURE
from app.source.git.programs import (
    SourceError,
    checked_sha,
    complaint,
    decode_path,
    git,
    isolated_environment,
    limited,
    run,
)

MOST_FILES = 3000
SECONDS, MEGABYTES = 30, 256  # git holds every patched file in memory, and many paths can share one large blob
# With these a small diff could stand for any amount of content.
_EXPANDING = re.compile(rb"(?m)^(GIT binary patch|copy from |(Binary files|Files) .* differ$)")


async def paths(git_dir: Path, diff: bytes) -> list[str]:
    """The files that the diff names, before and after. Raises SourceError if it cannot be taken."""
    if len(diff) > MAX_PATCH_BYTES:
        raise SourceError(f"it is over the limit of {MAX_PATCH_BYTES >> 20} MB.")
    if _EXPANDING.search(diff):
        raise SourceError("it has a binary patch or a copy. Make it with `git diff --text --no-renames`.")
    if not diff.strip():
        return []
    named: set[str] = set()
    for direction in [], ["--reverse"]:
        listed = await _apply(git_dir, diff, "--numstat", "-z", *direction)
        counts = Counter(decode_path(entry.split(b"\t", 2)[2]) for entry in listed.split(b"\0")[:-1])
        # A file that becomes a link is named twice: once removed, and once added.
        if len(counts) > MOST_FILES or max(counts.values(), default=0) > 2:
            raise SourceError(f"it names more than {MOST_FILES:,} files, or one file again and again.")
        named |= counts.keys()
    return sorted(named)


async def commit(git_dir: Path, parent: str, diff: bytes) -> str:
    """Applies the diff to the parent. The same inputs always give the same commit, to which no ref points."""
    if not diff.strip():
        return checked_sha(parent)
    with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
        index = f"{folder}/index"
        env = {"GIT_INDEX_FILE": index, **SIGNATURE}
        await git(git_dir, "read-tree", checked_sha(parent), env=env)
        await _apply(git_dir, diff, "--cached", "--whitespace=nowarn", index=index)
        tree = (await git(git_dir, "write-tree", "--missing-ok", env=env)).strip()
        return (
            (await git(git_dir, "commit-tree", "-p", parent, "-m", "Sent for review", tree, env=env)).decode().strip()
        )


async def _apply(git_dir: Path, diff: bytes, *options: str, index: str = os.devnull) -> bytes:
    """Runs `git apply`. It avoids `git()`, which would take the words "corrupt patch" for a damaged cache."""
    env = isolated_environment(git_dir) | {"GIT_INDEX_FILE": index}
    command = limited(["git", "apply", *options], SECONDS, MEGABYTES)
    output = await run(command, env, cwd=git_dir, stdin=diff.removesuffix(b"\n") + b"\n")
    if output.status:
        raise SourceError(f"git cannot apply it: {complaint(output)}")
    return output.data
