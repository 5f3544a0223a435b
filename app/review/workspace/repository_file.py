"""The settings file of a repository, or of an account: what it sets, or where and why it is wrong."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from app.review.workspace.settings import (
    AccountSettings,
    ByPath,
    EnvironmentSettings,
    FileSettings,
    ReviewerRequest,
    WorkspaceSettings,
)
from app.source.diff.change import Change
from app.source.formats.text import decoded
from app.source.git.objects import SUBMODULE, SYMLINK, entries, read_files
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.source.symbols.outline import clipped
from app.store import yaml_text
from app.store.layers import Declared
from app.store.strings import map_strings
from app.store.yaml_text import Place

PATH = ".github/quorum.yml"
ACCOUNT_REPOSITORY, ACCOUNT_PATH = ".github", "quorum.yml"
MAX_FAULTS = 20

_USABLE = re.compile(r"\.github/quorum\.ya?ml", re.IGNORECASE)
_MEANT = re.compile(r"(\.github/)? *\.?quorum(\.ya?ml)+(\.txt)? *", re.IGNORECASE)
_EXPECTED = {
    "string_type": "expected text; put it in quotes if it is meant as text",
    "list_type": "expected a list, with `- ` before each entry",
    "dict_type": "expected `glob: value` lines",
    "model_type": "expected keys, as in `- role: security` or `setup: npm ci`",
    "missing": "this key is required",
}


class Fault(BaseModel):
    line: int
    cause: str
    """May quote the file, so it is a user's text."""


class RepositoryFile(BaseModel):
    values: dict[str, Any] = {}
    faults: list[Fault] = []


def is_edited(change: Change, repository: str = "") -> bool:
    return any(is_meant(path, repository) for path in change.by_path)


def is_account_file(path: str, repository: str) -> bool:
    return (repository.lower(), path) == (ACCOUNT_REPOSITORY, ACCOUNT_PATH)


def is_meant(path: str, repository: str = "") -> bool:
    """Whether this is the name of the repository's file, or one that was meant to be it."""
    return _MEANT.fullmatch(path) is not None and not is_account_file(path, repository)


def is_usable(path: str) -> bool:
    return _USABLE.fullmatch(path) is not None


async def read(snapshot: Snapshot, repository: str = "", *, masked: bool = True) -> RepositoryFile:
    """A file with nearly the right name is used. One that cannot be used is a fault, so that none is passed over."""
    tree = await entries(snapshot.git_dir, snapshot.sha)
    files = {path: entry for path, entry in tree.items() if is_meant(path, repository)}
    usable = sorted(filter(is_usable, files))
    if not files:
        return RepositoryFile()
    if not usable:
        return refused(f"{min(files)} is not read; move it to {PATH}")
    if len(usable) > 1:
        return refused(f"there are both {usable[0]} and {usable[1]}; keep only one")
    [path] = usable
    if files[path].mode in (SYMLINK, SUBMODULE):
        return refused(f"{path} is a link; put the file itself there")
    contents = await read_files(snapshot.git_dir, snapshot.sha, [path])
    if path not in contents:
        return refused(f"{path} is too large")
    return await load(path, contents[path], masked=masked)


async def load(path: str, content: bytes, *, masked: bool = True) -> RepositoryFile:
    file = await asyncio.to_thread(parse, decoded(content), AccountSettings if path == ACCOUNT_PATH else FileSettings)
    # Masked only now, since a mark in place of a credential can break the YAML.
    return RepositoryFile.model_validate(map_strings(mask, file.model_dump())) if masked else file


def refused(cause: str, line: int = 1) -> RepositoryFile:
    return RepositoryFile(faults=[Fault(line=line, cause=clipped(cause, 300))])


def parse(text: str, declared: type[Declared] = FileSettings) -> RepositoryFile:
    """A key with no value, such as a list whose entries are all commented out, sets nothing."""
    try:
        document, lines = yaml_text.load_with_lines(text)
    except yaml_text.InvalidYaml as error:
        return refused(error.cause, error.line)
    if document is None:
        return RepositoryFile()
    if not isinstance(document, dict):
        return refused("expected `key: value` lines, as in `level: light`", lines[()])

    known = {key: value for key, value in document.items() if key in declared.model_fields and value is not None}
    unknown = [key for key in document if key not in declared.model_fields]
    faults = [Fault(line=lines[key,], cause=_unknown(key, declared.model_fields)) for key in unknown[:MAX_FAULTS]]
    try:
        settings = declared(**known)
    except ValidationError as error:
        faults += _faults(error.errors()[:MAX_FAULTS], lines)
    if faults:
        return RepositoryFile(faults=sorted(faults, key=lambda fault: fault.line)[:MAX_FAULTS])
    return RepositoryFile(values=settings.model_dump(mode="json", include=set(known)))


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **FileSettings.model_json_schema(),
        "title": PATH,
    }


def _faults(errors: list[ErrorDetails], lines: dict[Place, int]) -> Iterator[Fault]:
    for error in errors:
        place = tuple(part for part in error["loc"] if part != "[key]")
        line = next(lines[place[:depth]] for depth in range(len(place), -1, -1) if place[:depth] in lines)
        if error["type"] == "extra_forbidden":
            holder = EnvironmentSettings if place[0] == "environment" else ReviewerRequest
            cause = _unknown(str(place[-1]), holder.model_fields)
        else:
            message = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
            name = ".".join(clipped(part, 60) for part in place if isinstance(part, str))
            cause = f"{name}: {_EXPECTED.get(error['type'], clipped(message, 300))}"
        yield Fault(line=line, cause=cause)


def _unknown(key: str, known: Iterable[str]) -> str:
    key = clipped(key, 60)
    if key in WorkspaceSettings.model_fields.keys() - FileSettings.model_fields.keys():
        return f"{key!r} can be set only on the workspace's settings page"
    if key in ByPath.model_fields:
        return f"{key!r} can be set only at the top of a repository's {PATH}"
    return f"unknown key {key!r}; the nearest is {get_close_matches(key.lower(), list(known), 1, 0)[0]!r}"
