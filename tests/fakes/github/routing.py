"""What a route is given, and how it answers or refuses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.routing import compile_path

from tests.fakes.github.records import Grant

NOT_ACCESSIBLE = "Resource not accessible by integration"


class Refusal(Exception):
    def __init__(self, status, message, errors=None, headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        self.body |= {"errors": errors} if errors else {}


def found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


def require(condition, reason):
    if not condition:
        raise Refusal(422, "Validation Failed", [{"resource": "Request", "code": "custom", "message": reason}])


def allows(permissions, name, level):
    return permissions.get(name) in (level, "write")


@dataclass
class Ask:
    """An authenticated request. `repo` is set under /repos."""

    github: Any
    grant: Grant | None
    query: dict
    body: dict
    repo: Any = None

    def pull(self, number):
        return found(self.repo.pulls.get(number))


@dataclass
class Listing:
    """A list to be paged. Only the page's items are shaped. With `key`, it goes inside an object."""

    items: list
    shape: Callable = lambda item: item
    key: str | None = None
    cursor: bool = False


@dataclass
class Answer:
    status: int
    data: Any


class Routes(list):
    """`caller` is "app", "installation", "user", "token" (either of those two) or "anyone"."""

    def __call__(self, line, status=200, caller="token", needs=None):
        method, path = line.split()
        pattern, _, converters = compile_path(path)

        def add(handler):
            self.append(Route(line, method, pattern, converters, status, caller, needs, handler))
            return handler

        return add


@dataclass
class Route:
    line: str
    method: str
    pattern: Any
    converters: dict
    status: int
    caller: str
    needs: str | None  # such as "checks=write"
    handler: Callable

    def match(self, method, path):
        if method == self.method and (match := self.pattern.match(path)):
            return {name: self.converters[name].convert(value) for name, value in match.groupdict().items()}
        return None
