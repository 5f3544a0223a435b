"""Saves changes to the operator's settings, after testing whatever they affect."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

from app.engine.models import ModelAccess, model_access
from app.github.admin import doctor, manifest
from app.github.admin.doctor import Check
from app.github.api.client import GitHubError, ignoring
from app.github.services import Services
from app.review.workspace import agents
from app.store.destinations import WITHHELD
from app.store.errors import Refused
from app.store.layers import Resolved
from app.store.settings import Instance

# The settings that each test depends on.
APP = {"github_url", "github_app_id", "github_private_key"}
SIGN_IN = {"github_app_id", "github_client_id", "github_client_secret"}
WEBHOOK = {"public_url", "github_webhook_secret"}
MODEL = {"model", "model_base_url", "model_api_key", "model_effort", "model_timeout_seconds"}
PROOFS = {"proofs", "proof_hosts", "proof_folders"}


class Failed(Refused):
    """A test that did not pass, with the setting that is most likely at fault."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


async def save_tested(
    services: Services, changes: Mapping[str, object], actor: str, seen: Mapping[str, int] | None = None
) -> bool | None:
    """Tests what would be in force, and saves the changes. None resets a setting. If it raises, nothing was saved.

    Returns whether GitHub took the webhook's address and secret, or None if they were not sent.
    """
    proposed = services.store.preview(changes)
    settings, access = proposed.values, model_access(proposed.values)
    if access and changes.get("model_api_key") and not settings.model:
        changes = {**changes, "model": access.model}  # a default model may change, and the key is for this provider
    if changes.keys() & (APP | SIGN_IN):
        await _test_app(services, changes, proposed)
    if changes.keys() & MODEL:
        await _test_models(services, changes, proposed)
    if (fallback := access.fallback if access else settings.fallback_model) and "fallback_model" in changes:
        check = await doctor.model(services, access or ModelAccess(fallback), fallback)
        _require(check, "fallback_model", set(), changes, proposed)
    loses_secret = services.store.settings.github_webhook_secret and not settings.github_webhook_secret
    if loses_secret and "github_webhook_secret" in changes:
        raise _needed("github_webhook_secret")
    if changes.keys() & PROOFS:
        _require(await doctor.proofs(services, settings), "proofs", PROOFS, changes, proposed)
    if (changes.keys() & WEBHOOK or loses_secret) and manifest.webhook_url(settings):
        return await _save_with_webhook(services, changes, actor, seen)
    await services.store.save(changes, actor, seen)
    return None


async def test_agent_model(services: Services, name: str) -> None:
    """Raises Failed unless the model answers."""
    access = model_access(services.store.settings) or ModelAccess(name)
    if not (check := await doctor.model(services, access, name)).ok:
        raise _failed("model", check)


async def set_webhook(services: Services, actor: str) -> bool:
    """Gives GitHub the webhook's address and secret. False if the App has no webhook."""
    if not manifest.webhook_url(services.store.settings):
        raise Refused("Set a Public URL that GitHub can reach first, under Instance settings.")
    return await _save_with_webhook(services, {}, actor, None)


async def _test_app(services: Services, changes: Mapping[str, object], proposed: Resolved[Instance]) -> None:
    settings = proposed.values
    if changes.keys() & APP and proposed.origins["github_private_key"] == WITHHELD:
        raise _ask_again("github_private_key")
    if settings.has_app:
        app, sign_in = await doctor.app_credentials(settings)
        _require(app, "github_private_key", APP, changes, proposed)
        if changes.keys() & SIGN_IN:
            _require(sign_in, "github_client_secret", SIGN_IN - APP, changes, proposed)
    elif services.configured:
        raise _needed("github_private_key" if settings.github_app_id else "github_app_id")


async def _test_models(services: Services, changes: Mapping[str, object], proposed: Resolved[Instance]) -> None:
    """The URL and the key serve every model of the main one's provider, so a change to them can stop the others."""
    present, access = model_access(services.store.settings), model_access(proposed.values)
    if present and not access:
        raise _needed("model")
    if access:
        _require(await doctor.model(services, access, access.model), "model_api_key", MODEL, changes, proposed)
    if not (present and access):
        return
    async with services.db.system() as tx:
        others = await agents.by_own_model(tx) | ({access.fallback: "the fallback"} if access.fallback else {})
    for name, user in others.items():
        check = await doctor.model(services, access, name)
        # One that fails already is no reason to refuse: one workspace could then keep the operator from any change.
        if not check.ok and (await doctor.model(services, present, name)).ok:
            cure = f"This would stop {user}, whose model is {name}. Empty or change that first."
            raise _failed(min(changes.keys() & MODEL), replace(check, cure=cure))


async def _save_with_webhook(
    services: Services, changes: Mapping[str, object], actor: str, seen: Mapping[str, int] | None
) -> bool:
    """Tells GitHub first, since a secret that only Quorum has would have every delivery refused."""
    store = services.store
    if not store.preview(changes).values.github_webhook_secret:
        changes = {**changes, "github_webhook_secret": secrets.token_hex()}
    try:
        taken = await _send_webhook(store.preview(changes).values)
    except GitHubError as error:
        key = min(changes.keys() & WEBHOOK, default="public_url")
        raise _failed(key, doctor.result("Webhooks", "not_taken", error=error)) from None
    try:
        if changes:
            await store.save(changes, actor, seen)
    except Refused:
        await _send_webhook(store.settings)
        raise
    return taken


async def _send_webhook(settings: Instance) -> bool:
    if (url := manifest.webhook_url(settings)) and (secret := settings.github_webhook_secret):
        async with doctor.client(settings) as github:
            with ignoring(404):  # only the App's settings page can switch a webhook on
                hook = {"url": url, "content_type": "json", "secret": secret.get_secret_value()}
                await github.app.patch("/app/hook/config", hook)
                return True
    return False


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


def _needed(key: str) -> Failed:
    return Failed(key, f"Nothing was saved, since reviews need the {Instance.model_fields[key].title}. Give another.")


def _ask_again(key: str, outcome: str = "") -> Failed:
    title = Instance.model_fields[key].title
    advice = f"The {title} was given for another address, so it was not sent to this one. Type it again."
    return Failed(key, f"Nothing was saved. {outcome}{advice}")
