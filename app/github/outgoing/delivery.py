"""Sends the writes in one lane of the outbox, in order."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from app.github.api.client import GitHubError
from app.github.host import Where
from app.github.outgoing import checks, comments, merge_groups, merge_queue, publishing, step_comments
from app.github.outgoing.sending import Sending
from app.github.services import Services
from app.review.storage import posts
from app.review.storage.step_comments import ShowComment
from app.review.workspace import workspaces
from app.store import outbox
from app.store.database import INTERRUPTIONS
from app.store.outbox import Deliver, Write
from app.store.queue.jobs import Superseded, backoff

log = logging.getLogger(__name__)

ATTEMPTS = 1500  # about a day, since a required check that never concludes blocks a merge
LONGEST_WAIT_SECONDS = 60
AFTER_SILENCE_SECONDS = 3  # a request that was not answered may still be at work

SENDERS: dict[type[BaseModel], Callable[[Sending, Any], Awaitable[None]]] = {
    posts.ShowCheck: checks.show_check,
    merge_groups.ShowGroup: merge_queue.show_group,
    posts.PostReview: comments.post_review,
    posts.NoteThread: comments.note_thread,
    posts.Restate: comments.restate,
    posts.Reply: comments.reply,
    posts.React: comments.react,
    posts.ShowSummary: step_comments.show_summary,
    ShowComment: step_comments.show_comment,
    publishing.OpenPullRequest: publishing.open_pull_request,
}


async def deliver(services: Services, job: Deliver) -> None:
    # Each kind of lane has its own limit, so that reviews and replies do not wait behind a burst of checks.
    async with services.job_limit(job.workspace_id, job.lane.partition(":")[0]):
        await _send_all(services, job)


async def _send_all(services: Services, job: Deliver) -> None:
    delivered = None
    while True:
        async with services.db.workspace(job.workspace_id) as tx:
            if (write := await outbox.claim(tx, job.lane, delivered)) is None:
                return
            repository = await workspaces.repository(tx, write.repository_id)
        assert repository
        status, error, wait = await _attempt(Sending(services, write, Where.within(job.workspace_id, repository)))
        delivered = write if status == "sent" else None
        if not delivered:
            async with services.db.workspace(job.workspace_id) as tx:
                await outbox.settle(tx, write, status, error, wait=wait)


async def _attempt(sending: Sending) -> tuple[str, str | None, float]:
    """Returns the write's new status, its error, and the seconds until the next attempt."""
    write = sending.write
    kind, send = next((kind, send) for kind, send in SENDERS.items() if kind.__name__ == write.kind)
    try:
        await send(sending, kind(**write.payload))
    except (Superseded, *INTERRUPTIONS):
        raise
    except GitHubError as error:
        log.warning("Write %d (%s) was not delivered: %s", write.id, write.kind, error)
        # A 401 is the App's key, which the operator mends once for every write.
        if (error.transient or error.status == 401) and write.attempts < ATTEMPTS:
            return "pending", str(error), _wait(write, error)
        return "failed", str(error), 0
    except Exception as error:  # kept for Retry, so that it does not hold up its lane
        log.exception("Write %d (%s) failed", write.id, write.kind)
        return "failed", f"Quorum failed with {type(error).__name__}; see the service's log.", 0
    return "sent", None, 0


def _wait(write: Write, error: GitHubError) -> float:
    least = error.retry_after or (0 if error.status else AFTER_SILENCE_SECONDS)
    return max(least, min(backoff(write.attempts - 1), LONGEST_WAIT_SECONDS))
