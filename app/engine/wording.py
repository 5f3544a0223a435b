"""Renders the engine's messages from its templates, and makes text safe to store and send."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(
    loader=PackageLoader("app.engine"), undefined=StrictUndefined, trim_blocks=True, auto_reload=False
)


def to_model(phrase: str, /, **values: object) -> str:
    return str(getattr(TEMPLATES.get_template("model.j2").module, phrase)(**values)).strip()


def to_maintainer(phrase: str, /, **values: Any) -> str:
    return "; ".join(cause_and_cure(phrase, **values))


def cause_and_cure(phrase: str, /, said: str = "", **values: object) -> tuple[str, str]:
    """A failure's cause and its remedy, as one line each."""

    def line(half: str) -> str:
        text = TEMPLATES.from_string(_failures()[phrase][half]).render(values, said=said and f" ({said})")
        return storable(" ".join(text.split()))

    return line("cause"), line("cure")


def storable(text: str) -> str:
    """NUL and lone surrogates, which PostgreSQL and providers refuse, become U+FFFD. Split pairs are joined."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", "\ufffd")


@cache
def _failures() -> Any:
    return yaml.safe_load(files("app.engine").joinpath("templates/failures.yml").read_bytes())
