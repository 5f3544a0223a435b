"""The files of a commit that decide what set-up installs."""

import hashlib
import re

from app.source.git.objects import SUBMODULE, entries, read_files
from app.source.git.programs import decode
from app.source.snapshot import Snapshot

PYTHON_FILES = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*(requirements|constraints)[^/]*\.txt|requirements/.*\.txt)$"
)
OTHER_FILES = re.compile(
    r"(^|/)(package\.json|npm-shrinkwrap\.json|[^/]*[.-]lock(\.json|\.yaml)?|\.(npm|yarn|nvm)rc(\.yml)?|uv\.toml"
    r"|pnpm-workspace\.yaml|go\.(mod|sum)|composer\.json|Cargo\.toml|Gemfile|pom\.xml|build\.gradle(\.kts)?"
    r"|[^/]*\.(versions\.toml|prisma)|patches/[^/]*\.patch|\.(python|node)-version|(vendor|node_modules)/\.[^/]*)$"
)
_NAME_OTHERS = (".sh", ".txt", ".in")  # scripts, and lists of requirements
_WORD = re.compile(r"(?:/src/|[./]*/)?([\w./-]+)")


def is_manifest(path: str) -> bool:
    return bool(PYTHON_FILES.search(path) or OTHER_FILES.search(path))


async def of(commit: Snapshot, setup: str) -> dict[str, str]:
    """By path, the ids of manifests and submodules, and of the files that the commands name, from any folder.

    The files that those scripts and lists name count too.
    """
    files = await entries(commit.git_dir, commit.sha)
    found = {path for path, entry in files.items() if entry.mode == SUBMODULE or is_manifest(path)}
    text, followed = re.sub(r"\bmake\b", "Makefile", setup), set[str]()
    while text:
        words = set(_WORD.findall(text))
        names = {word.rpartition("/")[2] for word in words}
        namesakes = (path for path in files if path.rpartition("/")[2] in names)
        found |= {path for path in namesakes if any(f"/{path}".endswith(f"/{word}") for word in words)}
        followed |= (unread := {path for path in found - followed if path.endswith(_NAME_OTHERS)})
        text = decode(b"\n".join((await read_files(commit.git_dir, commit.sha, unread)).values())) if unread else ""
    return {path: files[path].oid for path in found}


async def state(commit: Snapshot, setup: str) -> str:
    return hashlib.sha256(repr(sorted((await of(commit, setup)).items())).encode()).hexdigest()


async def changed(base: Snapshot, head: Snapshot, setup: str) -> set[str]:
    return {path for path, _ in (await of(base, setup)).items() ^ (await of(head, setup)).items()}
