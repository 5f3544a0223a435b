"""Settings forms, made from the declarations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import SecretStr
from starlette.responses import Response

from app.store import layers
from app.store.database import Tx
from app.store.layers import Declared
from app.web.visit import Visit


@dataclass(frozen=True)
class Setting:
    """One field. `was` and `seen` come back with the form, to tell whether it was edited and from which version."""

    key: str
    schema: Mapping[str, Any]
    value: str
    was: str
    seen: str
    origin: str
    own: bool  # set in the form's own layer, so it can be reset
    secret: bool
    present: bool


@dataclass(frozen=True)
class Sheet:
    """`stack` names the stored layers, lowest first, each with its repository's id or 0. The form edits the last."""

    declared: type[Declared]
    stack: Mapping[str, int]

    async def read(self, tx: Tx, visit: Visit) -> list[Setting]:
        stored = {name: await layers.stored(tx, visit.services.store.vault, at) for name, at in self.stack.items()}
        resolved = layers.resolve(self.declared, {name: layer.values for name, layer in stored.items()})
        versions = [*stored.values()][-1].versions
        settings = []
        for key, schema in _schemas(self.declared).items():
            value, secret = getattr(resolved.values, key), schema.get("format") == "password"
            shown = was = _text(value)
            seen = str(versions.get(key, ""))
            if _edited(visit, key):
                shown = "" if secret else visit.text(key)
                if not visit.overtaken:
                    was, seen = visit.text(f"was.{key}"), visit.text(f"seen.{key}")
            origin = resolved.origins[key]
            settings.append(Setting(key, schema, shown, was, seen, origin, key in versions, secret, value is not None))
        return settings

    async def save(self, tx: Tx, visit: Visit) -> Response:
        """Only what was edited is saved, so two people collide only on the same setting."""
        changes: dict[str, str | None] = {}
        for key, schema in _schemas(self.declared).items():
            if key == visit.text("reset"):
                changes[key] = None
            elif _edited(visit, key):
                may_be_empty = schema.get("default") in ("", [])
                changes[key] = visit.text(key) or ("" if may_be_empty else None)
        if changes:
            seen = {key: visit.number(f"seen.{key}") for key in changes if visit.text(f"seen.{key}")}
            vault, own = visit.services.store.vault, [*self.stack.values()][-1]
            await layers.save(tx, vault, self.declared, changes, actor=visit.actor, repository_id=own, seen=seen)
        return visit.redirect(notice="saved" if changes else "unchanged")


def _edited(visit: Visit, key: str) -> bool:
    return key in visit.form and visit.text(key) != visit.text(f"was.{key}")


def _text(value: object) -> str:
    match value:
        case None | SecretStr():
            return ""
        case list():
            return "\n".join(value)
        case float():
            return str(value).removesuffix(".0")
    return str(value)


@cache
def _schemas(declared: type[Declared]) -> dict[str, dict[str, Any]]:
    """An optional field's schema is merged with that of its type."""
    properties = declared.model_json_schema()["properties"]
    return {key: schema | schema.get("anyOf", [{}])[0] for key, schema in properties.items()}
