"""Builds settings forms from the settings' declarations, and saves them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr
from starlette.responses import Response

from app.store import destinations, layers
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
    edited: bool  # in the form that was just refused


@dataclass(frozen=True)
class SettingsForm:
    """`stack` names the stored layers, lowest first, each with its repository's id or 0. The form edits the last."""

    declared: type[Declared]
    stack: Mapping[str, int]

    async def read(self, tx: Tx, visit: Visit) -> list[Setting]:
        stored = {name: await layers.stored(tx, visit.services.store.vault, at) for name, at in self.stack.items()}
        own = [*stored.values()][-1]
        resolved: layers.Resolved[Any]
        if "database" in stored:
            resolved = destinations.resolve(own)
        else:
            resolved = layers.resolve(self.declared, {name: layer.values for name, layer in stored.items()})
        settings = []
        for key, schema in layers.schemas(self.declared).items():
            value, secret = getattr(resolved.values, key), layers.is_secret(self.declared, key)
            shown = was = _text(value)
            seen = str(own.versions.get(key, ""))
            if edited := _edited(visit, key):
                shown = "" if secret else visit.text(key)
                if not visit.overtaken:
                    was, seen = visit.text(f"was.{key}"), visit.text(f"seen.{key}")
            origin, is_own, present = resolved.origins[key], key in own.versions, value is not None
            settings.append(Setting(key, schema, shown, was, seen, origin, is_own, secret, present, edited))
        return settings

    def edits(self, visit: Visit) -> tuple[dict[str, str | None], dict[str, int]]:
        """Returns the changed settings and their versions, so that two people conflict only on the same setting.

        A Reset is the only change, whatever else was edited.
        """
        schemas = layers.schemas(self.declared)
        changes: dict[str, str | None] = {}
        if visit.text("reset") in schemas:
            changes[visit.text("reset")] = None
        else:
            for key, schema in schemas.items():
                if _edited(visit, key):
                    may_be_empty = schema.get("default") in ("", [])
                    changes[key] = visit.text(key) or ("" if may_be_empty else None)
        return changes, {key: visit.number(f"seen.{key}") for key in changes if visit.text(f"seen.{key}")}

    async def save(self, tx: Tx, visit: Visit) -> Response:
        changes, seen = self.edits(visit)
        if changes:
            vault, own = visit.services.store.vault, [*self.stack.values()][-1]
            await layers.save(tx, vault, self.declared, changes, actor=visit.actor, repository_id=own, seen=seen)
        return saved(visit, changes)


def saved(visit: Visit, changes: Mapping[str, object]) -> Response:
    if not changes:
        return visit.redirect(notice="unchanged")
    return visit.redirect(notice="reset" if visit.text("reset") else "saved")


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
