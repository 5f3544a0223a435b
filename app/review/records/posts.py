"""What a review has to tell GitHub, as outbox writes. A local review has nobody to tell."""

from pydantic import BaseModel

from app.review.records import rounds
from app.review.records.ground import Ground
from app.review.records.nodes import ReviewNode, Status
from app.review.records.rounds import Round
from app.review.records.spaces import Space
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
    annotate: list[ReviewNode] = []  # given once, as the round concludes

    @property
    def lane(self) -> str:
        return f"check:{self.head_sha}"  # GitHub shows a commit's newest run, so they are made in order


class ShowSummary(Post):
    """Makes the comment on what changes say what is true when it is delivered."""


class Placed(BaseModel):
    node: ReviewNode
    path: str  # as the diff names the file
    lines: tuple[int, int] | None  # None: listed in the review's body


class PostReview(Post):
    round_id: int
    head_sha: str
    findings: list[Placed]


class NoteThread(Post):
    """Tells a finding's thread, if it has one, of the finding's new status."""

    node: ReviewNode


class Restate(Post):
    """Tells a finding's thread what remains of it after a push."""

    node: ReviewNode
    head_sha: str


class Reply(Post):
    body: str
    thread: int | None = None  # the id of the thread's first comment; None: in the conversation
    holds_while: dict[int, Status] = {}  # it is dropped if one of these findings has another status by then


class React(Post):
    comment: str  # its path below the repository's

    @property
    def lane(self) -> str:
        return self.comment


async def put(tx: Tx, space: Space, post: Post) -> None:
    if not space.is_local:
        await outbox.put(tx, space.repository_id, post.lane, post)


async def show_shared(tx: Tx, space: Space, head_sha: str, but: int | None = None) -> None:
    """A check belongs to a commit, and GitHub heeds the newest, so each at a shared commit shows the worst verdict."""
    shared = await rounds.last_at(tx, space.repository_id, head_sha)
    for round in shared if len(shared) > 1 else []:
        if round.id != but and not round.open:
            await put(tx, space, ShowCheck(space_id=round.space_id, round_id=round.id, head_sha=head_sha))


async def show_check(tx: Tx, space: Space, round: Round, annotate: list[ReviewNode] | None = None) -> None:
    check = ShowCheck(space_id=space.id, round_id=round.id, head_sha=round.head_sha, annotate=annotate or [])
    await put(tx, space, check)
    await show_shared(tx, space, round.head_sha, but=round.id)


async def show_summary(tx: Tx, space: Space, ground: Ground | None) -> None:
    if ground and ground.settings.summary == "comment":
        await put(tx, space, ShowSummary(space_id=space.id))
