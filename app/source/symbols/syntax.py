"""Whether a file parses."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from app.source.git.programs import SourceError
from app.source.symbols.outline import language_of

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MAX_PARSED_CHARS = 500_000
_MOST_GRAMMAR_CHARS = 150_000  # ast-grep holds the interpreter's lock while it parses: about 50 ms for this much
RUFF = ("check", "--isolated", "--no-cache", "--ignore-noqa", "--target-version=py315", "--output-format=json")
# These have a parser that follows the newest specification. Tree-sitter's grammars lag, and reject some valid code.
_OWN_PARSERS = {"python", "json", "toml", "yaml"}
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
TEMPLATE = re.compile(r"(?<!\$)\{\{|\{[%#]|<%")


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
    command = [tool("ruff"), *RUFF, "--select=E902", "-"]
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
