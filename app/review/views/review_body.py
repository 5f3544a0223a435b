"""The body of a review: the verdict, the findings that have no inline comment, and a prompt for a coding agent."""

from collections.abc import Sequence

from app.review.storage import rounds
from app.review.storage.posts import Placed
from app.review.storage.spaces import Space
from app.review.text import safe_text
from app.review.text.wording import phrase
from app.review.views import overview
from app.review.views.overview import MAX_BYTES, Links, Overview
from app.store.database import Tx


async def overview_now(tx: Tx, space: Space) -> Overview:
    """A review can be held up, so it speaks of the pull request's newest round."""
    [newest] = await rounds.of(tx, space.id, 1)
    return await overview.load(tx, newest.id)


def text(findings: Sequence[Placed], head: str, now: Overview, links: Links) -> str:
    """What does not fit in full is only named, and the check's annotations have its text."""
    for full, full_prompt in (True, True), (True, False), (False, False):
        body = phrase(
            "comments.j2",
            "review",
            findings=findings,
            head=head,
            now=now,
            links=links,
            full=full,
            full_prompt=full_prompt,
        )
        if len(body.encode()) <= MAX_BYTES:
            break
    return safe_text.cut(body, MAX_BYTES)
