"""The pre-push hook: installing it, and learning which commits are being pushed."""

import os
import shlex
import sys
from pathlib import Path

from app.source.git.clone import Clone
from app.source.git.local import Target
from app.store.errors import Refused

MARK = "# Written by `quorum hook install`. `git push --no-verify` skips it."
# With -P, a folder named `app` in the repository cannot stand in for Quorum's own.
SCRIPT = f"""#!/bin/sh
{MARK}
exec {shlex.quote(sys.executable)} -P -c 'from app.cli import main; main()' review --pushed
"""


async def install() -> str:
    path = await _own_hook()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(SCRIPT)
    path.chmod(0o755)
    return f"Installed {path}. Each push is now reviewed first."


async def uninstall() -> str:
    if not (path := await _own_hook()).exists():
        return "No hook is installed."
    path.unlink()
    return f"Removed {path}."


async def pushed(base: str | None) -> list[Target]:
    """git gives its hook a line for each ref. pre-commit reads those itself, and passes one on in variables."""
    if ref := os.environ.get("PRE_COMMIT_LOCAL_BRANCH"):
        lines = [[ref, os.environ.get("PRE_COMMIT_TO_REF", ref), "", ""]]
    elif sys.stdin.isatty():
        raise Refused("--pushed is for a pre-push hook. Install one with `quorum hook install`.")
    else:
        lines = [os.fsdecode(line).rsplit(maxsplit=3) for line in sys.stdin.buffer if line.strip()]
    if any(len(line) != 4 for line in lines):
        raise Refused("--pushed takes the lines that git gives a pre-push hook.")
    clone, heads = await Clone.at(Path.cwd()), dict[str, str]()
    for ref, sha, _, _ in lines:
        if sha.strip("0"):  # zeros stand for a deletion
            # By its name while that is still at the commit, so that the branch's findings and dismissals hold.
            commit = await clone.commit(sha)
            heads.setdefault(commit, ref if await clone.find(ref) == commit else commit)
    return [Target(base, head, pushed=True) for head in heads.values()]


async def _own_hook() -> Path:
    path = await (await Clone.at(Path.cwd())).path("hooks/pre-push")
    if path.exists() and MARK.encode() not in path.read_bytes():
        raise Refused(f"{path} is another program's hook. Have it pass its input to `quorum review --pushed`.")
    return path
