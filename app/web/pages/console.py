"""The operator's Health and Instance settings."""

import logging

from pydantic import field_validator
from starlette.responses import Response

from app.engine.models import check_name
from app.github.admin import credentials, doctor, manifest
from app.github.api.client import GitHubError
from app.review.actions import job_actions
from app.review.views import activity
from app.store.errors import Refused
from app.store.queue import tables as queue_tables
from app.store.settings import Instance
from app.web.forms import SettingsForm, saved
from app.web.routes import Access, Action, Page
from app.web.visit import View, Visit

log = logging.getLogger(__name__)


class CheckedInstance(Instance):
    """Also checks models' names, which the store cannot do since it does not know the providers."""

    @field_validator("model", "fallback_model")
    @classmethod
    def _known_provider(cls, name: str | None) -> str | None:
        return name and check_name(name)


INSTANCE = SettingsForm(CheckedInstance, {"database": 0})


async def health(visit: Visit) -> View | Response:
    if not visit.services.configured and visit.request.url.path == "/":
        return visit.redirect("/setup")
    async with visit.services.db.system() as tx:
        return View("health.html", jobs=await queue_tables.failed(tx, None), entries=await activity.operator_log(tx))


async def checks(visit: Visit) -> View:
    """Runs the doctor's checks. Health loads them separately, since they wait for GitHub and the model."""
    return View("checks.html", checks=await doctor.examine(visit.services))


async def retry_job(visit: Visit) -> Response:
    async with visit.services.db.system() as tx:
        await job_actions.retry_job(tx, None, visit.number("job_id"), visit.actor)
    return visit.redirect(notice="retried")


async def set_webhook(visit: Visit) -> Response:
    await credentials.set_webhook(visit.services, visit.actor)
    return visit.redirect(notice="hooked")


async def settings(visit: Visit) -> View:
    async with visit.services.db.system() as tx:
        return View("instance.html", settings=await INSTANCE.read(tx, visit))


async def save_settings(visit: Visit) -> Response:
    services = visit.services
    changes, seen = INSTANCE.edits(visit)
    CheckedInstance.model_validate({key: value for key, value in changes.items() if value is not None})
    if visit.text("reset") and changes:  # a reset removes a credential, so there is nothing to test
        await services.store.save(changes, visit.actor, seen)
    elif changes:
        await credentials.save_tested(services, changes, visit.actor, seen)
    now = services.store.settings
    can_be_hooked = services.configured and now.public_url and manifest.reaches(now.github_url, now.public_url)
    if not (can_be_hooked and (changes.get("public_url") or changes.get("github_webhook_secret"))):
        return saved(visit, changes)
    try:
        return await set_webhook(visit)
    except (GitHubError, Refused) as error:
        log.warning("The App's webhook was not set: %s", error)
        return visit.redirect(notice="not_hooked")


REPAIRS = {"retry_job": Action(retry_job, Access.OPERATOR), "set_webhook": Action(set_webhook, Access.OPERATOR)}
PAGES = [
    Page("/", health, Access.OPERATOR, actions=REPAIRS),
    Page("/health", health, Access.OPERATOR, actions=REPAIRS),
    Page("/checks", checks, Access.OPERATOR),
    Page("/settings", settings, Access.OPERATOR, actions={"save": Action(save_settings, Access.OPERATOR)}),
]
