"""The tools' arguments and results."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from app.engine.run_logs import Spend
from app.github.outgoing.publishing import Branch, Proposal
from app.review.actions.local_actions import Estimate
from app.review.agents.questions import MAX_QUESTION_CHARACTERS
from app.review.core import forms
from app.review.core.forms import Citation, NewFinding
from app.review.findings import recording
from app.review.storage.findings import Facts, Finding, LinkedPlace, Status
from app.review.storage.verdict import MissingWork
from app.review.views.changes import Changes
from app.review.workspace.settings import MAX_REVIEWERS, Concurrency, Level, ReviewerRequest
from app.store.layers import AnyCase

PAGE_SIZE = 50


def _finding_id(text: str) -> str:
    if not forms.number_of(text):
        raise ValueError("write a finding's id, such as F7")
    return text


Id = Annotated[int, Field(gt=0, lt=2**53)]  # what every client's JSON can hold
Name = Annotated[str, Field(min_length=1, max_length=100)]
FindingId = Annotated[forms.FindingId, Field(max_length=20, description="Such as F7."), AfterValidator(_finding_id)]
Timeout = Annotated[float, Field(ge=0, le=600, description="Raise it if your client and proxies allow.")]
Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{7,40}$"), AnyCase]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    workspace_id: Id | None = Field(None, description="The token's workspace.")

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[info.field_name or ""].annotation is not bool:
            raise ValueError("it cannot be true or false")
        return value


class InRepository(Arguments):
    repo_owner: Name
    repo_name: Name


class InSpace(Arguments):
    space_id: Id = Field(description="From pr_ensure_space, pr_lifecycle_publish or review_change.")


class EnsureSpace(InRepository):
    workspace_id: Id = Field(description="The token's workspace.")
    pr_number: int = Field(gt=0, lt=2**31)


class Publish(Proposal, InRepository):
    pass


class ReviewChange(InRepository):
    branch: str = Field(min_length=1, max_length=255, description="Your branch. It keeps its findings between calls.")
    parent_sha: Annotated[str, AnyCase] = Field(
        pattern="^[0-9a-f]{40}$", description="A commit that GitHub has, such as `git merge-base origin/main HEAD`."
    )
    diff: str = Field(description="The output of `git diff PARENT_SHA`. It omits new files until they are added.")
    encoding: Annotated[Literal["text", "base64"], AnyCase] = Field("text", description="Of `diff`.")
    base: Branch | None = Field(None, description="The branch to compare with. Unset: the default branch.")
    title: str = Field("", max_length=256)
    body: str = Field("", max_length=60_000, description="What the change is meant to do.")
    level: Level | None = Field(None, description="Unset: as configured.")
    full: bool = Field(False, description="Read again what has been read, at full cost.")
    only_diff: bool = Field(False, description="Leave out the branch's commits up to parent_sha.")
    estimate_only: bool = Field(False, description="Give the likely cost, and start nothing.")


class Dispatch(InSpace):
    workspace_id: Id = Field(description="The token's workspace.")
    reviewers: list[ReviewerRequest] = Field(min_length=1, max_length=MAX_REVIEWERS)
    concurrency: Concurrency | None = Field(None, description="Reviewers at once. Unset: review_concurrency.")


class StartReview(InSpace):
    level: Level | None = Field(None, description="Adds to the configured level, and never lowers it.")
    full: bool = Field(False, description="Read again what has been read, at full cost.")


class Wait(InSpace):
    head_sha: Sha | None = Field(None, description="The commit that you pushed. GitHub can take a moment to show it.")
    timeout_seconds: Timeout = 25


class ListFindings(InSpace):
    status: Annotated[Literal[Status, "all"], AnyCase] = "open"
    offset: int = Field(0, ge=0, description="The next_offset of the page before.")


class AddFinding(NewFinding, InSpace):
    path: str = Field(max_length=4096)
    quote: str = Field(max_length=50_000, description="The lines at fault, copied exactly.")
    title: str = Field(pattern=r"\S", max_length=200)
    line: int | None = Field(None, description="Roughly where, if the quote occurs more than once.")
    confidence: float = Field(0.8, ge=0, le=1)
    evidence: list[Citation] = Field([], max_length=recording.MAX_EVIDENCE)


class OnFinding(InSpace):
    finding_id: FindingId


class Dismiss(OnFinding):
    reason: str = Field(pattern=r"\S", max_length=forms.MAX_REASON, description="Maintainers read it.")


class Dispute(OnFinding):
    reason: str = Field(pattern=r"\S", max_length=MAX_QUESTION_CHARACTERS, description="Cite the code that shows it.")
    timeout_seconds: Timeout = 25


class ListRuns(Arguments):
    space_id: Id | None = Field(None, description="Unset: what is queued or running in the whole workspace.")


class StopRun(Arguments):
    run_id: Id


class Ensured(BaseModel):
    space_id: int
    state: str
    draft: bool
    head_sha: str
    url: str | None = Field(description="The review's page.")


class Published(BaseModel):
    status: Literal["opened", "pending"] = Field(description="pending: GitHub has not answered; Quorum keeps trying.")
    pr_number: int | None = None
    url: str | None = None
    space_id: int | None = None
    pr_id: int | None = None
    head_sha: str | None = None


class Received(BaseModel):
    space_id: int | None = None
    head_sha: str = Field(description="The commit that Quorum made of the diff. It is pushed nowhere.")
    estimate: Estimate | None = None


class Matched(BaseModel):
    role: str
    scope: str | None
    agent: str


class Dispatched(BaseModel):
    dispatched: list[Matched]
    unmatched: list[ReviewerRequest]
    round_id: int | None


class Started(BaseModel):
    round_id: int
    head_sha: str


class Disputed(BaseModel):
    answer: str | None = Field(description="The lead's. Unset if the time ran out: call again with the same reason.")
    finding: Facts


class Findings(BaseModel):
    findings: list[Facts] = []
    next_offset: int | None = Field(None, description="Set if there are more, which list_findings gives.")

    @staticmethod
    def page(found: list[Finding], offset: int = 0) -> dict[str, Any]:
        end = offset + PAGE_SIZE
        return {"findings": [n.facts() for n in found[offset:end]], "next_offset": end if end < len(found) else None}


class Listed(Findings):
    linked_evidence: dict[str, list[LinkedPlace]] = Field(description="By finding, in repositories that you can read.")


class ReviewStatus(Findings):
    status: Literal["concluded", "queued", "running", "cancelled", "skipped", "not_started", "other_head"]
    head_sha: str = Field(description="The pull request's head on GitHub.")
    reason: str
    verdict: Literal["ship", "hold", "block", "incomplete"] | None = Field(None, description="Only once concluded.")
    conclusion: str | None = Field(None, description="Of the check run.")
    changes: Changes | None = None
    fixed: list[str] = []
    missing: list[MissingWork] = []
    spend: Spend | None = None
    exempt: dict[str, str] = Field({}, description="The files that were not read, each with the reason.")
    static_checks: list[dict[str, Any]] = []
    notes: str = Field("", description="For review_change: what `quorum review` prints below the findings.")
    bill: str = ""


class Run(BaseModel):
    run_id: int = Field(validation_alias="id")
    parent_id: int | None
    space_id: int
    agent: str
    status: str
    stop_reason: str | None
    detail: str | None
    model: str | None
    cost: float | None
    started_at: datetime | None
    ended_at: datetime | None


class Runs(BaseModel):
    runs: list[Run]
