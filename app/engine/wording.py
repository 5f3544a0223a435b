"""The engine's wording, from its template files, and the rule for text that must be stored or sent."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def to_model(phrase: str, /, **values: object) -> str:
    return str(getattr(_phrases("model.j2"), phrase)(**values)).strip()


def to_maintainer(phrase: str, /, **values: object) -> str:
    """Always one line."""
    return storable(" ".join(getattr(_phrases("maintainer.j2"), phrase)(**values).split()))


def storable(text: str) -> str:
    """NUL and lone surrogates, which PostgreSQL and providers refuse, become U+FFFD. Split pairs are joined."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", "\ufffd")


@cache
def _phrases(file: str) -> Any:
    environment = Environment(loader=PackageLoader("app.engine"), undefined=StrictUndefined, trim_blocks=True)
    return environment.get_template(file).module
