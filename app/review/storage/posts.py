"""What a review has to tell GitHub, as outbox writes. A local review has nobody to tell."""

from pydantic import BaseModel

from app.review.storage import findings, rounds
from app.review.storage.findings import Finding, Status
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.store import outbox
from app.store.database import Tx


class Post(BaseModel):
    space_id: int

    @property
    def lane(self) -> str:
        return f"pull:{self.space_id}"


class ShowCheck(Post):
    """Makes a round's check run say what is true when it is delivered, so a late delivery is never stale."""

    round_id: int
    head_sha: str
    annotate: list[Finding] = []  # given once, as the round concludes

    @property
    def lane(self) -> str:
        return f"check:{self.head_sha}"  # GitHub shows a commit's newest run, so they are made in order


class ShowSummary(Post):
    """Makes the comment on what changes say what is true when it is delivered."""


class Placed(BaseModel):
    finding: Finding
    path: str  # as the diff names the file
    lines: tuple[int, int] | None  # None: listed in the review's body


class PostReview(Post):
    round_id: int
    head_sha: str
    findings: list[Placed]


class NoteThread(Post):
    """Tells a finding's thread, if it has one, of the finding's new status."""

    finding: Finding


class Restate(Post):
    """Tells a finding's thread what remains of it after a push."""

    finding: Finding
    head_sha: str


class Reply(Post):
    body: str
    thread: int | None = None  # the id of the thread's first comment; None: in the conversation
    finding: Finding | None = None  # in place of `thread`: the reply goes in its thread, if it has one
    holds_while: dict[int, Status] = {}  # it is dropped if one of these findings has another status by then


class React(Post):
    comment: str  # its path below the repository's

    @property
    def lane(self) -> str:
        return self.comment


async def put(tx: Tx, space: Space, post: Post) -> None:
    if not space.is_local:
        await outbox.put(tx, space.repository_id, post.lane, post)


async def save_finding(tx: Tx, space: Space, before: Finding, after: Finding) -> None:
    """Its thread is told when it is closed, comes back or is reworded, once the lead has ruled on that."""
    if after == before:
        return
    await findings.save(tx, after)
    if after.threaded and after.told_status != before.told_status:
        await put(tx, space, NoteThread(space_id=space.id, finding=after))
    reworded = after.revision and (after.wording != before.wording or after.revision.basis is None)
    if after.threaded and after.status == "open" and after.last_ruled_diff and reworded:
        await put(tx, space, Restate(space_id=space.id, finding=after, head_sha=space.head_sha))


async def show_shared(tx: Tx, space: Space, head_sha: str, but: int | None = None) -> None:
    """A check belongs to a commit, and GitHub heeds the newest, so each at a shared commit shows the worst verdict."""
    shared = await rounds.last_at(tx, space.repository_id, head_sha)
    for round in shared if len(shared) > 1 else []:
        if round.id != but and not round.open:
            await put(tx, space, ShowCheck(space_id=round.space_id, round_id=round.id, head_sha=head_sha))


async def show_check(tx: Tx, space: Space, round: Round, annotate: list[Finding] | None = None) -> None:
    check = ShowCheck(space_id=space.id, round_id=round.id, head_sha=round.head_sha, annotate=annotate or [])
    await put(tx, space, check)
    await show_shared(tx, space, round.head_sha, but=round.id)


async def show_summary(tx: Tx, space: Space, rules: Rules | None) -> None:
    if rules and rules.settings.summary == "comment":
        await put(tx, space, ShowSummary(space_id=space.id))
