"""Path patterns, read as .gitignore and CODEOWNERS read them, with `{a,b}` as well."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

MAX_LENGTH = 500
MAX_ALTERNATIVES = 64
MAX_STARS_IN_NAME = 4  # matching backtracks, so its time grows as the path's length to this power
MAX_DOUBLE_STARS = 3
COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{}]*\})")


def matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern that names a folder covers all that is in it. A later `!pattern` takes paths back out."""
    matched = False
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        negated, match = _compile(pattern)
        if matched == negated and match(path):
            matched = not negated
    return matched


def check(pattern: str) -> str:
    """The pattern without stray white space. Raises ValueError if it cannot be used."""
    _compile(pattern)
    return pattern.strip()


def of_scope(scope: str) -> list[str]:
    """A scope is one pattern, or several with commas between them. If it begins with `!`, it has all other paths."""
    patterns = [pattern.strip() for pattern in COMMA_OUTSIDE_BRACES.split(scope) if pattern.strip()]
    return ["**", *patterns] if scope.lstrip().startswith("!") else patterns


def check_scope(scope: str) -> str:
    if len(scope) > MAX_LENGTH:
        raise ValueError(f"a scope may have at most {MAX_LENGTH} characters")
    for pattern in of_scope(scope) or [""]:
        check(pattern)
    return scope.strip()


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> tuple[bool, Callable[[str], bool]]:
    import bracex
    from wcmatch import glob

    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"a pattern may have at most {MAX_LENGTH} characters")
    negated = pattern.strip().startswith("!")
    body = pattern.strip().removeprefix("!")
    if not body or not body.isprintable():
        raise ValueError("a pattern must be one line of text, such as src/** or *.py")
    try:
        alternatives = bracex.expand(body, keep_escapes=True, limit=MAX_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise ValueError(f"the braces in {body!r} make more than {MAX_ALTERNATIVES} patterns") from None
    globs = [form for alternative in alternatives for form in _forms(alternative)]
    globs += [form.replace("[", r"\[") for form in globs if "[" in form and "\\" not in form]  # as in app/[id]/
    return negated, glob.compile(globs, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match


def _forms(pattern: str) -> list[str]:
    if pattern in ("/", ".", "./"):
        return ["**"]
    names = pattern.removeprefix("./").strip("/").split("/")
    if ".." in names:
        raise ValueError(f"{pattern!r} holds '..', but patterns start from the top of the repository")
    stars = sum(name.replace("**", "*").count("*") for name in names if name != "**")
    if stars > MAX_STARS_IN_NAME or names.count("**") > MAX_DOUBLE_STARS:
        raise ValueError(f"{pattern!r} has more than {MAX_STARS_IN_NAME} of * or {MAX_DOUBLE_STARS} of **")
    whole = "/".join(names if "/" in pattern.rstrip("/") else ["**", *names])
    if pattern.endswith("/"):
        return [f"{whole}/**/*"]
    return [whole] if names[-1] in ("*", "**") else [whole, f"{whole}/**/*"]  # CODEOWNERS: docs/* is one level
