"""The command that installs a commit's dependencies, and the files that decide what it installs."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from app.source.git.objects import Entry
from app.source.snapshot import Snapshot

PYTHON_FILES = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*(requirements|constraints)[^/]*\.txt|requirements/.*\.txt)$"
)
OTHER_FILES = re.compile(
    r"(^|/)(package\.json|npm-shrinkwrap\.json|[^/]*[.-]lock(\.json|\.yaml)?|\.(npm|yarn)rc(\.yml)?|uv\.toml"
    r"|pnpm-workspace\.yaml|go\.(mod|sum)|composer\.json|Cargo\.toml|Gemfile|pom\.xml|build\.gradle(\.kts)?)$"
)
REQUIREMENTS = re.compile(r"requirements([-_/](dev|tests?|testing))?\.txt|(dev|test)[-_]requirements\.txt")
VIRTUAL_ENVIRONMENT = 'python3 -m venv "$VIRTUAL_ENV"'


@dataclass(frozen=True)
class Recipe:
    command: str  # empty if there is nothing to install
    state: str  # of the lock files


async def recipe(base: Snapshot, files: Mapping[str, Entry], setup: str | None) -> Recipe:
    """`setup` is the repository's own command."""
    command = setup or " && ".join([*await _python(base, files), *await _node(base, files)])
    if command and (any(map(PYTHON_FILES.search, files)) or re.search(r"\bpip3?\b", command)):
        command = f"{VIRTUAL_ENVIRONMENT}\n{command}"
    return Recipe(command, lock_state(files, command))


def lock_state(files: Mapping[str, Entry], command: str) -> str:
    """A file that the command names, such as a script, counts as a lock file."""
    named = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}
    locks = [
        (path, entry.oid)
        for path, entry in sorted(files.items())
        if path in named or PYTHON_FILES.search(path) or OTHER_FILES.search(path)
    ]
    return hashlib.sha256(repr(locks).encode()).hexdigest()


async def _python(base: Snapshot, files: Mapping[str, Entry]) -> list[str]:
    project = "\n".join((await base.read_many(["pyproject.toml", "setup.py"])).values())
    steps = []
    if re.search(r"setuptools.scm|hatch-vcs", project):  # they would ask git, and the copy has no history
        steps.append("export SETUPTOOLS_SCM_PRETEND_VERSION=999.0")
    if "uv.lock" in files:
        return [*steps, "{ command -v uv || pip install uv; }", "uv sync --frozen --inexact"]
    wanted = [f"-r {path}" for path in files if REQUIREMENTS.fullmatch(path)]
    if "setup.py" in files or re.search(r"^\[(project|build-system)\]", project, re.MULTILINE):
        wanted.append("-e '.[test,tests,testing]'")  # pip passes over an extra that does not exist
    return [*steps, *(f"pip install {each}" for each in wanted)] if wanted else []


async def _node(base: Snapshot, files: Mapping[str, Entry]) -> list[str]:
    if "package.json" not in files:
        return []
    manifest = (await base.read_many(["package.json"])).get("package.json", "")
    versions = dict(re.findall(r'"packageManager"\s*:\s*"(\w+)@(\d[\w.-]*)', manifest))
    if "pnpm-lock.yaml" in files:
        return [f"npm install --global pnpm@{versions.get('pnpm', '9')}", "pnpm install --frozen-lockfile"]
    if "yarn.lock" in files:
        version = versions.get("yarn", "1")
        package = "yarn" if version.partition(".")[0] == "1" else "@yarnpkg/cli-dist"
        return [f"npm install --global {package}@{version}", "yarn install --frozen-lockfile"]
    return ["npm ci" if {"package-lock.json", "npm-shrinkwrap.json"} & files.keys() else "npm install"]
