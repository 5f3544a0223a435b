"""GitHub never repeats a webhook by itself, so Quorum asks again for those that failed and that it has a use for."""

import logging
from datetime import datetime, timedelta

from app.github.api.client import GitHubError, ignoring
from app.github.incoming.events import matters
from app.github.services import Services
from poller import missed
from poller.changes import EPOCH, OVERLAP

log = logging.getLogger(__name__)

MOST_READ = 10_000
MOST_ASKED = 100  # in a survey
KEPT = timedelta(days=3)  # by GitHub


async def ask_again(services: Services) -> None:
    if not services.store.settings.github_webhook_secret:
        return
    app_id = (await services.github.identity()).id
    async with services.db.system() as tx:
        read_to = await missed.read_to(tx, app_id)
    failed, latest = await _failed_since(services, read_to)
    async with services.db.system() as tx:
        # What failed before this database was first used is not asked for.
        await missed.record(tx, app_id, latest, failed, wanted=read_to is not None)
        due = await missed.take_due(tx, MOST_ASKED, KEPT)
    for attempt_id in due:
        try:
            await services.github.app.post(f"/app/hook/deliveries/{attempt_id}/attempts")
        except GitHubError as error:
            if error.transient:
                raise
            log.warning("Delivery %d cannot be sent again: %s", attempt_id, error)


async def _failed_since(services: Services, read_to: datetime | None) -> tuple[dict[str, int], datetime]:
    """Returns the id of a failed attempt for each GUID, and the time of the latest attempt, which is listed first."""
    failed, latest, count = dict[str, int](), read_to or EPOCH, 0
    with ignoring(404):  # the App has no webhook
        # The list's own filter may leave out the attempts that nobody answered.
        async for attempt in services.github.app.pages("/app/hook/deliveries"):
            at = datetime.fromisoformat(attempt["delivered_at"])
            latest = max(latest, at)
            count += 1
            if at < (read_to or latest) - OVERLAP or count > MOST_READ:
                break
            if not 200 <= attempt["status_code"] < 300 and matters(attempt["event"], attempt["action"]):
                failed[attempt["guid"]] = attempt["id"]
    return failed, latest
