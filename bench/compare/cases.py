"""A case, and a repository that holds its change and nothing that came later."""

import re
import subprocess
import sys
import tempfile
from os import devnull, environ
from pathlib import Path

from pydantic import BaseModel, Field

GIT_VARIABLES = {"GIT_CONFIG_GLOBAL": devnull} | {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in {"NAME": "Author", "EMAIL": "author@example.com", "DATE": "2000-01-01T00:00Z"}.items()
}
NUMSTAT = re.compile(r"(\S+)\t(\S+)\t(?:\0([^\0]+)\0)?([^\0]+)\0")  # added, removed, the path before a rename, path


class Failed(Exception):
    """A stage has no result."""


class Case(BaseModel):
    repository: str = Field(min_length=1)
    base: str
    head: str
    setup: str = ""
    folders: list[str] = []
    pushes: int = Field(1, ge=1)


def git(folder: Path, *arguments: str | Path, stdin: str = "") -> str:
    done = subprocess.run(
        ["git", "-C", folder, *arguments],
        input=stdin.encode(errors="surrogateescape"),
        capture_output=True,
        env=environ | GIT_VARIABLES,
    )
    if done.returncode:
        raise Failed(f"git {arguments[0]}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="surrogateescape").removesuffix("\n")


def build(case: Case, target: Path) -> None:
    """Makes a bare repository with the branch `base`, and for each push one commit on it with the change so far."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        source, base, head = _source(case, Path(scratch))
        git(Path(scratch), "init", "--bare", "--initial-branch=base", "draft")
        draft = Path(scratch, "draft")
        alternates = draft / "objects/info/alternates"
        alternates.write_text(git(source, "rev-parse", "--path-format=absolute", "--git-path", "objects"))
        before, after = _files(draft, base, head)
        root = git(draft, "commit-tree", _tree(draft, before), stdin="Base\n")
        git(draft, "branch", "base", root)
        changed = NUMSTAT.findall(git(draft, "diff", "--numstat", "-z", "-M", root, _tree(draft, after)))
        sizes = {(old, new): sum(int(n) for n in counts if n != "-") for *counts, old, new in changed}
        if not sizes:
            raise Failed("the base and the head have the same files")
        description, pushed = git(draft, "log", "-1", "--format=%B", head), set[str]()
        for number, group in enumerate(split(sizes, case.pushes), 1):
            pushed.update(*group)
            files = {p: e for p, e in before.items() if p not in pushed} | {p: after[p] for p in pushed & after.keys()}
            commit = git(draft, "commit-tree", _tree(draft, files), "-p", root, stdin=description)
            git(draft, "branch", f"push-{number}", commit)
        git(draft, "repack", "-a", "-d", "--window=0")  # copies what the branches reach, and no more
        alternates.unlink()
        if not target.exists():  # a process that runs another stage may have made the same one
            draft.rename(target)


def split(sizes: dict[tuple[str, str], int], count: int) -> list[list[tuple[str, str]]]:
    """Up to `count` groups of about equal size: each file, largest first, joins the smallest group."""
    groups: list[list[tuple[str, str]]] = [[] for _ in range(min(count, len(sizes)))]
    for file in sorted(sizes, key=lambda file: -sizes[file]):
        min(groups, key=lambda group: sum(sizes[each] + 1 for each in group)).append(file)
    return groups


def pushes(repository: Path) -> list[str]:
    return git(repository, "branch", "--list", "push-*", "--sort=version:refname", "--format=%(refname:short)").split()


def check_out(repository: Path, branch: str, target: Path) -> None:
    git(target.parent, "clone", "--no-local", "--single-branch", "--branch", branch, repository, target)
    git(target, "remote", "remove", "origin")


def _source(case: Case, scratch: Path) -> tuple[Path, str, str]:
    """A local repository that has the two commits, and their ids."""
    source, names = Path(case.repository), [case.base, case.head]
    if not source.is_dir():
        is_short = re.fullmatch(r"[\w-]+/[\w.-]+", case.repository)
        url = f"https://github.com/{case.repository}" if is_short else case.repository
        source, names = scratch / "fetched", ["refs/base", "refs/head"]
        git(scratch, "init", "--bare", source)
        git(source, "fetch", "--depth=1", "--", url, f"{case.base}:{names[0]}", f"{case.head}:{names[1]}")
    base, head = (git(source, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}") for name in names)
    return source, base, head


def _files(repository: Path, *commits: str) -> list[dict[str, str]]:
    """Each commit's tree entries by path. A file whose content is missing from either is left out of both."""
    trees = [f"{commit}^{{tree}}" for commit in commits]
    missing = git(repository, "rev-list", "--objects", "--quiet", "--missing=print", *trees).replace("?", "").split()
    listings = [re.findall(r"([^\t]+)\t([^\0]+)\0", git(repository, "ls-tree", "-rz", tree)) for tree in trees]
    lost = {path for listing in listings for entry, path in listing if entry.split()[2] in missing}
    if lost:
        print(f"Left out, since the repository lacks their content: {', '.join(sorted(lost))}", file=sys.stderr)
    return [{path: entry for entry, path in listing if path not in lost} for listing in listings]


def _tree(repository: Path, files: dict[str, str]) -> str:
    git(repository, "update-index", "-z", "--index-info", stdin="".join(f"{e}\t{p}\0" for p, e in files.items()))
    tree = git(repository, "write-tree")
    (repository / "index").unlink(missing_ok=True)
    return tree
