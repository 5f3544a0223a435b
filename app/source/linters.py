"""Finds errors in a file with parsers, ruff and zizmor. They see copies, away from the change's configuration."""

import asyncio
import json
import logging
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from app.source.git.programs import SourceError, complaint, run, scratch
from app.source.symbols.outline import language_of

if TYPE_CHECKING:
    from ast_grep_py import SgNode

TIMEOUT_SECONDS = 30
SYNTAX_ERROR = "invalid-syntax"
# Rules that mean the code does not do what it says. Style is the repository's own business.
_BUG_RULES = (
    "F50,F521,F524,F525,F601,F602,F63,F7,F811,F82,F901,PLE,ASYNC251,RUF006,RUF016,RUF034,"
    "B002,B003,B004,B006,B012,B015,B016,B020,B023,B025,B029,B030,B031,B032,B035"
)
_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml|(.*/)?action\.ya?ml")
MAX_PARSED_CHARS = 500_000
_MOST_GRAMMAR_CHARS = 150_000  # ast-grep holds the interpreter's lock while it parses: about 50 ms for this much
_RUFF = ("check", "--isolated", "--no-cache", "--ignore-noqa", "--target-version=py315", "--output-format=json")
# These have a parser that follows the newest specification. Tree-sitter's grammars lag, and reject some valid code.
_OWN_PARSERS = {"python", "json", "toml", "yaml"}
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
TEMPLATE = re.compile(r"(?<!\$)\{\{|\{[%#]|<%|[:=] *(\$\{\w+\}|@[\w.]+@)")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alert:
    tool: str
    rule: str
    path: str
    line: int
    end_line: int
    title: str
    message: str
    certain: bool = False  # surely a defect, with no need of a model's opinion


def is_workflow(path: str) -> bool:
    return bool(_WORKFLOW.fullmatch(path))


async def ruff(files: Mapping[str, str]) -> list[Alert]:
    # Ruff treats stubs and packages differently, so those parts of a name are kept.
    names = {
        f"{number}/{'__init__' if file.stem == '__init__' else 'module'}{file.suffix.lower()}": path
        for number, path in enumerate(files)
        for file in [PurePosixPath(path)]
    }
    report = await _lint("ruff", [*_RUFF, f"--select={_BUG_RULES}", "--no-respect-gitignore"], names, files)
    return [
        Alert(
            tool="ruff",
            rule=fault["code"] or SYNTAX_ERROR,
            path=names["/".join(Path(fault["filename"]).parts[-2:])],
            line=fault["location"]["row"],
            end_line=fault["end_location"]["row"],
            title=fault["message"],
            message=fault["message"],
        )
        for fault in report
    ]


async def zizmor(files: Mapping[str, str]) -> list[Alert]:
    names = {
        f".github/workflows/{number}.yml" if path.startswith(".github/workflows/") else f"{number}/action.yml": path
        for number, path in enumerate(files)
    }
    options = ["--offline", "--no-config", "--no-ignores", "--no-progress", "--no-exit-codes", "--format=json-v1"]
    options += ["--min-severity=medium", "--min-confidence=medium", "--cache-dir=cache", "--quiet"]
    alerts = []
    for fault in await _lint("zizmor", options, names, files):
        place = next(place for place in fault["locations"] if place["symbolic"]["kind"] == "Primary")
        name = re.search(r"\.github/workflows/\d+\.yml|\d+/action\.yml", json.dumps(place["symbolic"]["key"]))
        start, end = (place["concrete"]["location"][edge] for edge in ("start_point", "end_point"))
        last = max(start["row"] + 1, end["row"] + bool(end["column"]))
        title = fault["desc"][:1].upper() + fault["desc"][1:]
        message = f"{title}: {place['symbolic']['annotation']}."
        if name:
            alerts.append(Alert("zizmor", fault["ident"], names[name[0]], start["row"] + 1, last, title, message))
    return alerts


async def _lint(name: str, options: list[str], names: Mapping[str, str], files: Mapping[str, str]) -> list[Any]:
    """Runs a linter on copies of the files. Its alerts are only hints, so a failure does not stop a review."""
    if not files:
        return []
    # A lone CR ends a line for these tools, but not for git.
    copies = {copy: re.sub(r"\r(?!\n)", " ", files[path]).encode() for copy, path in names.items()}
    try:
        async with scratch(copies) as folder:
            output = await run([tool(name), *options, *names], {}, cwd=folder, timeout=TIMEOUT_SECONDS)
        if output.status not in (0, 1) or not output.data:
            raise SourceError(complaint(output))
    except (SourceError, OSError) as error:
        log.warning("%s could not check the change: %s", name, error)
        return []
    return list(await asyncio.to_thread(json.loads, output.data))


def parses(path: str, text: str) -> bool | None:
    """None if that is not known: the language is unknown, or the file is a template or very large."""
    line = error_line(path, text)
    return None if line is None else line == 0


def has_own_parser(path: str) -> bool:
    """Whether a failure to parse this file proves that it is broken."""
    return _language(path) in _OWN_PARSERS


def error_line(path: str, text: str) -> int | None:
    """The line of the first syntax error, 0 if there is none, or None if that is not known."""
    language, text = _language(path), text.removeprefix("\ufeff")
    if not language or len(text) > MAX_PARSED_CHARS:
        return None
    try:
        if language == "python":
            return _python(text)
        if language == "toml":
            return _toml(text)
        if language in ("json", "yaml"):
            line = _json(path, text) if language == "json" else _yaml(text)
            return None if line and TEMPLATE.search(text) else line
    except RecursionError:
        return None
    return _grammar(language, text) if len(text) <= _MOST_GRAMMAR_CHARS else None


def tool(name: str) -> str:
    """A program that was installed with us, whether or not our environment is on the PATH."""
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), *os.get_exec_path()]
    if not (program := shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders)))):
        raise SourceError(f"{name} is not installed.")
    return program


def _language(path: str) -> str | None:
    return "toml" if path.lower().endswith(".toml") else language_of(path)


def _python(text: str) -> int | None:
    """Asks ruff, which knows syntax that is newer than our own interpreter."""
    command = [tool("ruff"), *_RUFF, "--select=E902", "-"]
    done = subprocess.run(command, input=text.encode(errors="replace"), env={}, cwd="/", capture_output=True)
    if done.returncode not in (0, 1):
        return None
    return min((int(fault["location"]["row"]) for fault in json.loads(done.stdout)), default=0)


def _toml(text: str) -> int | None:
    import tomli  # unlike tomllib, it knows TOML 1.1

    if re.search(r"^[^=\n]{1000}", text, re.MULTILINE):  # its memory grows as the square of a dotted key
        return None
    try:
        tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        return error.lineno
    return 0


def _json(path: str, text: str) -> int:
    if PurePosixPath(path).name not in ("package.json", "composer.json"):  # many others allow comments and last commas
        for extra in r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)", r",(?=\s*+[\]}])":
            text = re.sub(f"{_STRING}|{extra}", lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return error.lineno
    return 0


def _yaml(text: str) -> int | None:
    import yaml

    depth = 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):  # events only, so that no alias is expanded
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 200:
                return None
    except yaml.MarkedYAMLError as error:
        return error.problem_mark.line + 1 if error.problem_mark else 1
    except yaml.YAMLError:
        return None
    return 0


def _grammar(language: str, text: str) -> int:
    from ast_grep_py import SgRoot

    root = SgRoot(text, language).root()
    # The parser gets past a missing bracket by inserting a node that has no text.
    fault = root.find(kind="ERROR") or next(filter(_is_missing_node, root.find_all(regex=r"\A\z")), None)
    return fault.range().start.line + 1 if fault else 0


def _is_missing_node(node: "SgNode") -> bool:
    return not node.is_named() or node.kind().endswith("identifier")
