"""How a declared setting gets its value: the highest layer that has one wins, down to variable and default."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, SecretStr, ValidationError

from app.store import audit, redaction
from app.store.database import Tx, lock, notify
from app.store.errors import Misconfigured, Overtaken, causes
from app.store.vault import Vault, seal_for_storage


def _entries(value: object) -> object:
    """A list may be typed as text, with an entry on each line or between commas. A comma in braces is a glob's."""
    if isinstance(value, str):
        return [entry for part in re.split(r"\n|,(?![^{}\n]*\})", value) if (entry := part.strip())]
    return value


Entries = BeforeValidator(_entries)
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Names = Annotated[list[str], Entries]
# A login has no space in it, and one that nobody has would let every pull request through a filter on authors.
Logins = Annotated[Names, AfterValidator(lambda names: re.findall(r"[^\s,;]+", " ".join(names)))]


class Declared(BaseModel):
    """A group of settings. Each field's title and description are its form label and its reference entry."""

    model_config = ConfigDict(
        extra="forbid", validate_default=True, str_strip_whitespace=True, allow_inf_nan=False, frozen=True
    )

    @classmethod
    def variables(cls) -> dict[str, Any]:
        given = {name.lower(): os.environ[name] for name in os.environ if name.upper().startswith("QUORUM_")}
        values = {key: value for key in cls.model_fields if (value := given.get(f"quorum_{key}"))}
        try:
            cls(**values)
        except ValidationError as error:
            faults = (f"QUORUM_{key.split('.')[0].upper()}: {cause}" for key, cause in causes(error).items())
            raise Misconfigured("; ".join(faults)) from None
        return values


D = TypeVar("D", bound=Declared)


@dataclass(frozen=True)
class Resolved(Generic[D]):
    values: D
    origins: dict[str, str]


def resolve(declared: type[D], layers: Mapping[str, Mapping[str, Any]]) -> Resolved[D]:
    """Merges the named `layers`, lowest first, over the variables."""
    values, origins = {}, dict.fromkeys(declared.model_fields, "default")
    for origin, layer in {"environment": declared.variables(), **layers}.items():
        for key in layer.keys() & origins.keys():
            values[key], origins[key] = layer[key], origin
    resolved = declared(**values)
    redaction.remember_settings(resolved)
    return Resolved(resolved, origins)


@dataclass(frozen=True)
class Stored:
    """One layer in the database: the operator's in system mode, else the workspace's or one of its repositories'."""

    values: dict[str, Any]
    versions: dict[str, int]
    given_for: dict[str, str]  # each secret's address


def is_secret(declared: type[Declared], key: str) -> bool:
    return schemas(declared)[key].get("format") == "password"


@cache
def schemas(declared: type[Declared]) -> dict[str, dict[str, Any]]:
    """Each setting's JSON schema. An optional one's is merged with that of its type."""
    properties = declared.model_json_schema()["properties"]
    return {key: schema | schema.get("anyOf", [{}])[0] for key, schema in properties.items()}


async def stored(tx: Tx, vault: Vault, repository_id: int = 0) -> Stored:
    rows = await tx.fetch(
        """SELECT key, value, sealed, version, given_for FROM settings
           WHERE coalesce(workspace_id, -1) = coalesce(current_workspace(), -1) AND repository_id = $1""",
        repository_id,
    )
    return Stored(
        {row["key"]: vault.unseal(row["sealed"]) if row["sealed"] else row["value"] for row in rows},
        {row["key"]: row["version"] for row in rows},
        {row["key"]: row["given_for"] for row in rows if row["given_for"]},
    )


async def save(
    tx: Tx,
    vault: Vault,
    declared: type[Declared],
    changes: Mapping[str, Any],
    *,
    actor: str,
    repository_id: int = 0,
    seen: Mapping[str, int] | None = None,
    additive: Collection[str] = (),
) -> None:
    """Stores changes. None resets a key, and `seen` holds the versions that were edited. Raises ValidationError."""
    checked = declared(**{key: value for key, value in changes.items() if value is not None})
    await lock(tx, "settings")
    before = await stored(tx, vault, repository_id)
    if seen is not None and (stale := [key for key in changes if seen.get(key) != before.versions.get(key)]):
        raise Overtaken(", ".join(stale))
    await tx.execute(
        """DELETE FROM settings
           WHERE workspace_id IS NOT DISTINCT FROM current_workspace() AND repository_id = $1 AND key = ANY($2)""",
        repository_id,
        list(changes),
    )
    shown = {key: None if changes[key] is None else getattr(checked, key) for key in changes}
    for key, value in shown.items():
        if value is not None:
            sealed = (
                await seal_for_storage(tx, vault, value.get_secret_value()) if isinstance(value, SecretStr) else None
            )
            await tx.execute(
                "INSERT INTO settings (repository_id, key, value, sealed) VALUES ($1, $2, $3, $4)",
                repository_id,
                key,
                None if sealed else value,
                sealed,
            )
    below = (await stored(tx, vault)).values if repository_id else {}
    below = {key: value for key, value in below.items() if key not in additive}  # nothing replaces those
    earlier = resolve(declared, {"below": below, "own": before.values}).values
    was = {key: getattr(earlier, key) for key in changes if not is_secret(declared, key)}
    await audit.record(tx, actor, "settings.change", repository_id=repository_id or None, changes=shown, was=was)
    await notify(tx, "settings")
