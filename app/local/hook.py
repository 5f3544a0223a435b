"""Installs the pre-push hook, and finds which commits are being pushed."""

import os
import re
import shlex
import sys
from pathlib import Path

from app.review.workspace import repository_file
from app.source import globs
from app.source.git.clone import Clone, masked_output
from app.source.git.local import Target
from app.source.snapshot import Snapshot
from app.store.errors import Refused

HOOK = "hooks/pre-push"
CODE = ("refs/heads/", "refs/tags/")  # other refs hold such things as notes
SHORT_NAMES = "--format=%(refname:lstrip=2)"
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
            targets[commit] = await _new_commits(clone, head, base, remote, their_ref, their_sha)
    return [target for target in targets.values() if target]


async def _new_commits(
    clone: Clone, head: str, base: str | None, remote: str | None, their_ref: str, their_sha: str
) -> Target | None:
    """Returns the part of the head that the remote does not have, if there is any."""
    copy = f"{remote}/{their_ref.removeprefix('refs/heads/')}"
    listing = await clone.git("for-each-ref", "--sort=committerdate", SHORT_NAMES, f"refs/remotes/{remote or ''}")
    theirs = sorted(
        (name for name in re.findall(".+", listing) if not name.endswith("/HEAD")), key=lambda name: name != copy
    )
    upstream, defaults = await clone.upstream(head), await clone.default_branches()
    # A fork may be behind the project, so its branches count too. Another person's fork does not.
    project = (f"{remote}/", "upstream/") if remote == "upstream" else (f"{remote}/", "upstream/", "origin/")
    bases = [name for name in defaults if name.startswith(project)]
    if upstream and copy not in defaults and (await clone.full_name(upstream)).startswith("refs/remotes/"):
        bases.insert(0, upstream)
    since = await _start(clone, head, [*bases, *theirs, *filter(None, [await clone.find(their_sha)])])
    if since and not await clone.git("rev-list", "-1", f"{since}..{head}"):
        return None
    if base:
        return Target(base, head)
    if upstream:
        return Target(upstream, head, since=since, whole=not since)
    # The copy of a branch that was begun here is no base. One that was fetched may be.
    origin = await clone.created_from(head)
    others = [name for name in theirs if name != copy or not origin or origin.endswith(copy)]
    nearest = await _start(clone, head, [*([copy] if copy in others else []), *bases, *others])
    base = nearest if nearest in bases else next(filter(None, [*bases, nearest, *defaults]), head)
    for other in dict.fromkeys([nearest, *(bases or defaults)]):
        if since and other and other != base:
            await _check_same_files_ignored(clone, f"{since}...{head}", base, other)
    return Target(base, head, since=since, whole=not since)


async def _check_same_files_ignored(clone: Clone, commits: str, base: str, other: str) -> None:
    """git cannot tell a second base from a colleague's branch. By the wrong rules, files would be sent or go unread."""
    git_dir = clone.root / await clone.git("rev-parse", "--git-common-dir")
    files = [await repository_file.read(Snapshot(git_dir, await clone.commit(name))) for name in (base, other)]
    by_base, by_other = (file.values.get("ignore", []) for file in files)
    for path in (await clone.git("diff", "--name-only", "--no-renames", "-z", commits, "--")).split("\0"):
        if path and globs.matches(path, by_other) and not globs.matches(path, by_base):
            raise Refused(
                f"{masked_output(other)} ignores {masked_output(path)}, but {base} does not. Review this branch with "
                "`quorum review --base` and the one that it is meant for. Then push with --no-verify."
            )


async def _start(clone: Clone, head: str, published: list[str]) -> str | None:
    """The first of these branches or commits that shares the most history with the head, if any shares some."""
    excluded = "".join(f"^{name}\n" for name in published)
    commits = (await clone.git("rev-list", "--boundary", head, "--stdin", "--", stdin=excluded)).split()
    if not (shared := [sha[1:] for sha in commits if sha.startswith("-")] if commits else [head]):
        return None
    latest = (await clone.git("merge-base", "--independent", *shared)).split()  # several, after a merge
    holding = [f"--contains={sha}" for sha in latest]
    holders = set((await clone.git("for-each-ref", SHORT_NAMES, *holding, "refs/remotes")).split("\n"))
    return next((name for name in published if name in holders), latest[0])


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
