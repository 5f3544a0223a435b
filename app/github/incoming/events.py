"""Turns a webhook's payload into the job that it calls for. Only the fields that are used are checked."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from app.github.commands.obeying import Obey, may_be_for_us
from app.github.host import Where
from app.github.incoming.reruns import Rerun
from app.github.mirror.installations import Refresh
from app.github.mirror.sync import BaseRewritten, BranchPushed, Sync
from app.github.outgoing.merge_queue import CheckGroup
from app.store.queue.jobs import Job

Id = Annotated[int, Field(gt=0, lt=2**63)]
Number = Annotated[int, Field(gt=0, lt=2**31)]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]

NEW_CODE = ("opened", "reopened", "synchronize", "ready_for_review")
OTHER_NEWS = ("closed", "edited", "converted_to_draft", "labeled", "unlabeled")
REPOSITORY_NEWS = ("created", "deleted", "renamed", "transferred", "archived", "unarchived", "privatized", "publicized")


class Identified(BaseModel):
    id: Id


class User(BaseModel):
    login: str
    type: str = "User"


class Repository(Identified):
    name: str
    owner: User


class InRepository(BaseModel):
    action: str
    installation: Identified
    repository: Repository

    @property
    def where(self) -> Where:
        found = self.repository
        return Where(
            installation_id=self.installation.id, repository_id=found.id, owner=found.owner.login, name=found.name
        )


class Commit(BaseModel):
    sha: Sha


class PullRequest(BaseModel):
    number: Number
    draft: bool = False
    updated_at: datetime | None = None
    head: Commit
    base: Commit


class PullRequestEvent(InRepository):
    pull_request: PullRequest


class Comment(Identified):
    body: str | None
    user: User | None
    created_at: datetime
    in_reply_to_id: Id | None = None


class Issue(BaseModel):
    number: Number
    pull_request: dict[str, Any] | None = None


class IssueCommentEvent(InRepository):
    issue: Issue
    comment: Comment


class ReviewCommentEvent(InRepository):
    pull_request: Issue
    comment: Comment


class Check(BaseModel):
    head_sha: Sha
    external_id: str | None = None


class Button(BaseModel):
    identifier: str


class CheckEvent(InRepository):
    sender: User
    check_run: Check | None = None
    check_suite: Check | None = None
    requested_action: Button | None = None


class MergeGroup(BaseModel):
    head_sha: Sha
    base_ref: str


class MergeGroupEvent(InRepository):
    merge_group: MergeGroup


class PushEvent(InRepository):
    action: str = "pushed"
    ref: str
    forced: bool = False


class InstallationEvent(BaseModel):
    action: str
    installation: Identified
    repository: Identified | None = None


def comment_job(where: Where, number: int, comment: Comment, *, inline: bool) -> Obey | None:
    """Bots are never heard, so that no two of them can keep each other talking."""
    user, body = comment.user, comment.body or ""
    if user is None or user.type == "Bot" or user.login.endswith("[bot]"):
        return None
    if not (comment.in_reply_to_id or may_be_for_us(body)):
        return None
    return Obey(
        where=where,
        number=number,
        comment_id=comment.id,
        thread=(comment.in_reply_to_id or comment.id) if inline else None,
        author=user.login,
        body=body,
        created_at=comment.created_at,
    )


def _pull_request(payload: dict[str, Any]) -> Job | None:
    event = PullRequestEvent(**payload)
    pull = event.pull_request
    shas = (pull.head.sha, pull.base.sha) if event.action in NEW_CODE and not pull.draft else ()
    return Sync(where=event.where, number=pull.number, updated_at=pull.updated_at, shas=shas)


def _issue_comment(payload: dict[str, Any]) -> Job | None:
    event = IssueCommentEvent(**payload)
    on_pull = event.issue.pull_request is not None
    return comment_job(event.where, event.issue.number, event.comment, inline=False) if on_pull else None


def _review_comment(payload: dict[str, Any]) -> Job | None:
    event = ReviewCommentEvent(**payload)
    return comment_job(event.where, event.pull_request.number, event.comment, inline=True)


def _check(payload: dict[str, Any]) -> Job | None:
    event = CheckEvent(**payload)
    if (check := event.check_run or event.check_suite) is None:
        raise ValueError("it names no check run or suite")
    button = event.requested_action.identifier if event.requested_action else None
    return Rerun(where=event.where, by=event.sender.login, button=button, **check.model_dump())


def _merge_group(payload: dict[str, Any]) -> Job | None:
    event = MergeGroupEvent(**payload)
    group = event.merge_group
    return CheckGroup(where=event.where, head_sha=group.head_sha, base_ref=group.base_ref.removeprefix("refs/heads/"))


def _push(payload: dict[str, Any]) -> Job | None:
    event = PushEvent(**payload)
    branch = event.ref.removeprefix("refs/heads/")
    if branch == event.ref:
        return None
    return (BaseRewritten if event.forced else BranchPushed)(where=event.where, branch=branch)


def _installation(payload: dict[str, Any]) -> Job | None:
    event = InstallationEvent(**payload)
    moved = event.repository.id if event.repository and event.action == "transferred" else None
    return Refresh(installation_id=event.installation.id, transferred=moved)


# By event, its actions that matter and what reads it.
READERS: dict[str, tuple[tuple[str, ...], Callable[[dict[str, Any]], Job | None]]] = {
    "pull_request": (NEW_CODE + OTHER_NEWS, _pull_request),
    "issue_comment": (("created",), _issue_comment),
    "pull_request_review_comment": (("created",), _review_comment),
    "check_run": (("rerequested", "requested_action"), _check),
    "check_suite": (("rerequested",), _check),
    "merge_group": (("checks_requested",), _merge_group),
    "installation": (("created", "deleted", "suspend", "unsuspend", "new_permissions_accepted"), _installation),
    "installation_repositories": (("added", "removed"), _installation),
    "installation_target": (("renamed",), _installation),
    "repository": (REPOSITORY_NEWS, _installation),
}


def job_for(event: str, payload: Any) -> Job | None:
    """None for what Quorum has no use for. Raises ValueError for a malformed payload."""
    if event == "push" and isinstance(payload, dict):  # the one event that has no action
        return _push(payload)
    if event not in READERS:
        return None
    if not isinstance(payload, dict) or not isinstance(payload.get("action"), str):
        raise ValueError("it is not an object with an action")
    actions, read = READERS[event]
    return read(payload) if payload["action"] in actions else None
