"""Builds settings forms from the settings' declarations, and saves them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr
from starlette.responses import Response

from app.review.workspace import settings as review_settings
from app.store import destinations, layers
from app.store.database import Tx
from app.store.errors import Refused
from app.store.layers import Declared
from app.store.settings import Instance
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
    locked_by: str | None  # a layer above


@dataclass(frozen=True)
class SettingsForm:
    """Edits one stored layer: the operator's, a workspace's or a repository's."""

    declared: type[Declared]
    repository_id: int = 0

    async def read(self, tx: Tx, visit: Visit) -> list[Setting]:
        own = await layers.stored(tx, visit.services.store.vault, self.repository_id)
        resolved, locked_by = await self._resolve(tx, own)
        settings = []
        for key, schema in layers.schemas(self.declared).items():
            value, secret = getattr(resolved.values, key), layers.is_secret(self.declared, key)
            if key in review_settings.ADDITIVE:
                value = own.values.get(key)
            shown = was = _text(value)
            seen = str(own.versions.get(key, ""))
            if edited := _edited(visit, key):
                shown = "" if secret else visit.text(key)
                if not visit.overtaken:
                    was, seen = visit.text(f"was.{key}"), visit.text(f"seen.{key}")
            origin, is_own, present = resolved.origins[key], key in own.versions, value is not None
            locker = locked_by.get(key)
            settings.append(Setting(key, schema, shown, was, seen, origin, is_own, secret, present, edited, locker))
        return settings

    async def _resolve(self, tx: Tx, own: layers.Stored) -> tuple[layers.Resolved[Any], dict[str, str]]:
        """The values down to this layer, and the locks of the layers above it."""
        if issubclass(self.declared, Instance):
            return destinations.resolve(own), {}
        if self.repository_id:
            resolved = review_settings.resolve(await review_settings.stored_layers(tx, self.repository_id))
            return resolved, resolved.locked_by
        return review_settings.resolve({"workspace": own.values}), review_settings.resolve({}).locked_by

    def edits(self, visit: Visit) -> tuple[dict[str, str | None], dict[str, int]]:
        """Returns the changed settings and their versions, so that two people conflict only on the same setting.

        A Reset is the only change, whatever else was edited. Keep stores a value even if it was not edited.
        """
        schemas = layers.schemas(self.declared)
        changes: dict[str, str | None] = {}
        if visit.text("reset") in schemas:
            changes[visit.text("reset")] = None
        else:
            for key, schema in schemas.items():
                if _edited(visit, key) or key == visit.text("keep"):
                    may_be_empty = schema.get("default") in ("", [])
                    changes[key] = visit.text(key) or ("" if may_be_empty else None)
        return changes, {key: visit.number(f"seen.{key}") for key in changes if visit.text(f"seen.{key}")}

    async def save(self, tx: Tx, visit: Visit) -> Response:
        changes, seen = self.edits(visit)
        if changes:
            vault, own = visit.services.store.vault, self.repository_id
            _, locked_by = await self._resolve(tx, await layers.stored(tx, vault, own))
            if locked := [key for key, value in changes.items() if key in locked_by and value is not None]:
                raise Refused(f"Nothing was saved, since {locked[0]} is locked.")
            await layers.save(
                tx,
                vault,
                self.declared,
                changes,
                actor=visit.actor,
                repository_id=own,
                seen=seen,
                additive=review_settings.ADDITIVE,
            )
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
