"""What a review has to tell GitHub, as outbox writes. A local review has nobody to tell."""

from pydantic import BaseModel

from app.pipelines.runs import Run
from app.review.storage import findings, rounds
from app.review.storage.assignments import digest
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


class ShowComment(Post):
    """Makes the comment that a Comment step keeps say this."""

    mark: str  # the same in every run of the step
    run_id: int
    body: str  # an empty one removes the comment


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
    if after.threaded and after.told_status not in (before.told_status, "proposed"):
        await put(tx, space, NoteThread(space_id=space.id, finding=after))
    reworded = after.wording != before.wording or (after.revision and after.revision.basis is None)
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


def _mark(run: Run, node_id: str) -> str:
    return "step-" + digest([f"{run.template}/{node_id}"])


async def show_comment(tx: Tx, space: Space, run: Run, node_id: str, body: str) -> None:
    comment = ShowComment(space_id=space.id, mark=_mark(run, node_id), run_id=run.id, body=body)
    query = """INSERT INTO step_comments AS old (space_id, mark, run_id) VALUES ($1, $2, $3)
               ON CONFLICT (space_id, mark) DO UPDATE SET run_id = greatest(old.run_id, $3)"""
    await tx.execute(query, space.id, comment.mark, comment.run_id)
    await put(tx, space, comment)


async def remove_stale_comments(tx: Tx, space: Space, run: Run) -> None:
    """Removes the comments of the template's steps that a condition has skipped in this run, or that are gone."""
    skipped = {node for node, step in run.steps.items() if step.status == "skipped"} & run.graph.downstream(run.trigger)
    kept = [_mark(run, node.id) for node in run.graph.nodes if node.id not in skipped]
    query = """DELETE FROM step_comments USING pipeline_runs run
               WHERE space_id = $1 AND run.id = run_id AND run_id <= $2 AND template = $3 AND mark <> ALL($4)
               RETURNING mark"""
    for row in await tx.fetch(query, space.id, run.id, run.template, kept):
        await put(tx, space, ShowComment(space_id=space.id, mark=row["mark"], run_id=run.id, body=""))


async def is_outdated(tx: Tx, comment: ShowComment) -> bool:
    query = "SELECT run_id FROM step_comments WHERE space_id = $1 AND mark = $2"
    latest = await tx.fetchval(query, comment.space_id, comment.mark)
    return bool(comment.body) if latest is None else latest > comment.run_id
