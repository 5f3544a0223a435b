"""Saves changes to the operator's settings, after testing whatever they affect."""

import secrets
from collections.abc import Mapping

from pydantic import SecretStr

from app.engine.models import ModelAccess, model_access
from app.github.admin import doctor
from app.github.admin.doctor import Check
from app.github.services import Services
from app.store.destinations import WITHHELD
from app.store.errors import Refused
from app.store.layers import Resolved
from app.store.settings import Instance

# The settings that each test depends on.
APP = {"github_url", "github_app_id", "github_private_key"}
SIGN_IN = {"github_app_id", "github_client_id", "github_client_secret"}
MODEL = {"model", "model_base_url", "model_api_key", "model_effort"}
FALLBACK = {"model", "fallback_model"}
PROOFS = {"proofs", "proof_hosts"}


class Failed(Refused):
    """A test that did not pass, with the setting that is most likely at fault."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


async def save_tested(
    services: Services, changes: Mapping[str, object], actor: str, seen: Mapping[str, int] | None = None
) -> None:
    """Tests the changes and saves them. If it raises Failed or ValidationError, nothing was saved."""
    proposed = services.store.preview(changes)
    settings, access = proposed.values, model_access(proposed.values)
    if access and changes.get("model_api_key") and not settings.model:
        changes = {**changes, "model": access.model}  # a default model may change, and the key is for this provider
    changed = changes.keys()
    if changed & APP and proposed.origins["github_private_key"] == WITHHELD:
        raise _ask_again("github_private_key")
    if changed & (APP | SIGN_IN) and settings.github_app_id and settings.github_private_key:
        app, sign_in = await doctor.app_credentials(settings)
        _require(app, "github_private_key", APP, changes, proposed)
        if changed & SIGN_IN:
            _require(sign_in, "github_client_secret", SIGN_IN - APP, changes, proposed)
    if access and changed & MODEL:
        _require(await doctor.model(services, access, access.model), "model_api_key", MODEL, changes, proposed)
    if access and access.fallback and changed & FALLBACK:
        _require(await doctor.model(services, access, access.fallback), "fallback_model", set(), changes, proposed)
    if changed & PROOFS:
        _require(await doctor.proofs(services, settings), "proofs", PROOFS, changes, proposed)
    await services.store.save(changes, actor, seen)


async def test_agent_model(services: Services, name: str) -> None:
    """Raises Failed unless the model answers."""
    access = model_access(services.store.settings) or ModelAccess(name)
    if not (check := await doctor.model(services, access, name)).ok:
        raise _failed("model", check)


async def set_webhook(services: Services, actor: str) -> None:
    """Gives GitHub the webhook's address and secret. An App that was made with no public URL has neither."""
    store = services.store
    if not store.settings.public_url:
        raise Refused("Set the Public URL first, under Instance settings.")
    if not (secret := store.settings.github_webhook_secret):
        secret = SecretStr(secrets.token_hex())
        await store.save({"github_webhook_secret": secret}, actor)
    hook = {"url": f"{store.settings.public_url}/webhooks/github", "content_type": "json"}
    await services.github.app.patch("/app/hook/config", hook | {"secret": secret.get_secret_value()})


def _require(
    check: Check, main: str, others: set[str], changes: Mapping[str, object], proposed: Resolved[Instance]
) -> None:
    """Raises Failed unless the check passed. It blames `main`, unless only some of the `others` were changed."""
    if check.ok:
        return
    if proposed.origins[main] == WITHHELD:
        raise _ask_again(main, f"{check.detail}. ")
    raise _failed(main if main in changes else min(others & changes.keys(), default=main), check)


def _failed(key: str, check: Check) -> Failed:
    return Failed(key, f"Nothing was saved, since the test failed. {check.detail.rstrip('.')}. {check.cure}")


def _ask_again(key: str, outcome: str = "") -> Failed:
    title = Instance.model_fields[key].title
    advice = f"The {title} was given for another address, so it was not sent to this one. Type it again."
    return Failed(key, f"Nothing was saved. {outcome}{advice}")
