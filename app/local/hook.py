"""Installs the pre-push hook, and finds which commits are being pushed."""

import os
import shlex
import sys
from pathlib import Path

from app.source.git.clone import Clone
from app.source.git.local import Target
from app.store.errors import Refused

HOOK = "hooks/pre-push"
CODE = ("refs/heads/", "refs/tags/")  # other refs hold such things as notes
MARK = "# Written by `quorum hook install`. `git push --no-verify` skips it."
# With -P, a folder named `app` in the repository cannot stand in for Quorum's own.
SCRIPT = f"""#!/bin/sh
{MARK}
exec {shlex.quote(sys.executable)} -P -c 'from app.cli import main; main()' review --pushed --remote "$1"
"""
# A relative path would name nothing in a linked work tree.
OWN_FOLDER = (
    'In each clone that you want reviewed, run `git config core.hooksPath "$PWD/.git/hooks"` at its top, '
    "and install it there."
)


async def install() -> str:
    clone = await Clone.at(Path.cwd())
    path = await _own_hook(clone)
    if await _is_shared(clone, path):
        raise Refused(
            f"git takes this clone's hooks from {path.resolve().parent}, which other repositories can use too, so "
            f"their code would go to the model. {OWN_FOLDER}"
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SCRIPT)
        path.chmod(0o755)
    except OSError as error:
        raise Refused(f"The hook cannot be written to {path}: {error.strerror}. Check core.hooksPath.") from None
    return f"Installed {path}. Each push is now reviewed first."


async def uninstall() -> str:
    if not (path := await _own_hook(await Clone.at(Path.cwd()))).exists():
        return "No hook is installed."
    path.unlink()
    return f"Removed {path}."


async def pushed(base: str | None, remote: str | None) -> list[Target]:
    """Reads the pushed refs from git's lines on stdin, or the one that pre-commit passes on in variables."""
    if ref := os.environ.get("PRE_COMMIT_LOCAL_BRANCH"):
        lines = [[ref, os.environ.get("PRE_COMMIT_TO_REF", ref), os.environ.get("PRE_COMMIT_REMOTE_BRANCH", ref), ""]]
    elif sys.stdin.isatty():
        raise Refused("--pushed is for a pre-push hook. Install one with `quorum hook install`.")
    else:
        lines = [os.fsdecode(line).rsplit(maxsplit=3) for line in sys.stdin.buffer if line.strip()]
    if any(len(line) != 4 for line in lines):
        raise Refused("--pushed takes the lines that git gives a pre-push hook.")
    clone, targets = await Clone.at(Path.cwd()), dict[str, Target | None]()
    # 0.2.0 could install the hook for every repository, and nobody agreed to send their code.
    if _is_ours(path := await clone.path(HOOK)) and await _is_shared(clone, path):
        print(f"Quorum did not review this push, since {path} serves other repositories. {OWN_FOLDER}", file=sys.stderr)
        return []
    named = {await clone.git("remote", "get-url", name, optional=True): name for name in await clone.remotes()}
    remote = remote and named.get(remote, remote)  # a push can name its address
    for ref, sha, their_ref, their_sha in lines:
        is_code = not ref.startswith("refs/") or ref.startswith(CODE) or their_ref.startswith(CODE)
        if not is_code or not sha.strip("0"):  # a deletion
            continue
        if not await clone.git("cat-file", "-t", sha, optional=True):
            raise Refused(f"{clone.root} lacks what is being pushed. With --git-dir, give git --work-tree too.")
        if (commit := await clone.find(sha)) and commit not in targets:  # a tag can name a file
            # Use the branch's name if it is still at the commit, so that its findings and dismissals apply.
            head = ref if await clone.find(ref) == commit else commit
            target = await _new_commits(clone, head, remote, their_ref, their_sha)
            targets[commit] = Target(base, head) if base and target else target
    return [target for target in targets.values() if target]


async def _new_commits(clone: Clone, head: str, remote: str | None, their_ref: str, their_sha: str) -> Target | None:
    """Returns the part of the head that the remote does not have, if there is any."""
    theirs = f"--remotes={remote or '*'}"
    # A fork may be behind the base, so that counts on any remote.
    possible = [*filter(None, [await clone.upstream(head)]), *await clone.default_branches()]
    bases = [base for base in possible if (await clone.full_name(base)).startswith("refs/remotes/")]
    rules_from = next(iter(possible), None)
    published = filter(None, [theirs, *bases, await clone.find(their_sha)])
    if not (commits := (await clone.git("rev-list", "--boundary", head, "--not", *published, "--")).split()):
        return None
    if not (parents := [sha[1:] for sha in commits if sha.startswith("-")]):
        return Target(rules_from or head, head, whole=True)
    latest = (await clone.git("merge-base", "--independent", *parents)).split()  # several, after a merge
    listing = "--sort=committerdate", "--format=%(refname:lstrip=2)", f"refs/remotes/{remote or ''}"
    holders = (await clone.git("for-each-ref", "--contains", latest[0], *listing)).split()
    for since in *bases, f"{remote}/{their_ref.removeprefix('refs/heads/')}", *holders:
        if await clone.git("merge-base", since, head, optional=True) in latest:
            return Target(rules_from or since, head, since=since)
    return Target(rules_from or latest[0], head, since=latest[0])


async def _own_hook(clone: Clone) -> Path:
    path = await clone.path(HOOK)
    if path.exists() and not _is_ours(path):
        raise Refused(f"{path} is another program's hook. Have it pass its input to `quorum review --pushed`.")
    return path


def _is_ours(hook: Path) -> bool:
    return hook.is_file() and MARK.encode() in hook.read_bytes()


async def _is_shared(clone: Clone, hook: Path) -> bool:
    """Whether other repositories can run this hook. A home folder can be a clone, and hold everyone's hooks."""
    if hook.resolve().is_relative_to((clone.root / await clone.git("rev-parse", "--git-common-dir")).resolve()):
        return False
    listed = await clone.git("config", "--show-scope", "--type=path", "--get-all", "core.hooksPath", optional=True)
    settings = [line.split("\t", 1) for line in listed.splitlines()]
    for_everyone = (Path(folder) for scope, folder in settings if scope not in ("local", "worktree"))
    if any(folder.is_absolute() and folder.resolve() == hook.parent.resolve() for folder in for_everyone):
        return True
    return not hook.resolve().is_relative_to(clone.root.resolve())
