"""How reviews are done: set for a workspace, then for a repository, then in the repository's own file."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from app.source import globs
from app.store import layers
from app.store.database import Tx
from app.store.layers import AnyCase, Declared, Entries, Names

MAX_GLOBS = 200


def _few(value: object) -> object:
    """Counted before any glob is compiled, which is the slow part."""
    if isinstance(value, list | dict) and len(value) > MAX_GLOBS:
        raise ValueError(f"give at most {MAX_GLOBS} globs")
    return value


Few = BeforeValidator(_few)
Level = Annotated[Literal["auto", "light", "balanced", "thorough"], AnyCase]
Gate = Annotated[Literal["block", "hold", "never"], AnyCase]
Glob = Annotated[str, AfterValidator(globs.check)]
Globs = Annotated[list[Glob], Few, Entries]
Concurrency = Annotated[int, Field(ge=1, le=8)]
Instructions = Annotated[str, Field(max_length=10_000)]

MAX_REVIEWERS = 20


class ReviewerRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, frozen=True)

    role: str = Field(min_length=1, max_length=100, description="Matched against agents' skills, titles and names.")
    scope: Glob | None = Field(None, description="A glob over the changed files. Unset: all of them.")
    prompt_override: Instructions | None = Field(None, description="Replaces the reviewer's default brief.")


class EnvironmentSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, frozen=True)

    setup: str | None = Field(
        None, max_length=10_000, description="The `sh` command that installs dependencies. Unset: the usual one."
    )


class Shared(Declared):
    """Both on the settings pages and in the repository file."""

    level: Level = Field(
        "auto",
        title="Review level",
        description="`auto` is one careful reviewer, and specialists where needed. `light` is one quick and cheaper "
        "reading, `balanced` three reviewers, and `thorough` five, with a second pass and second opinions.",
    )
    gate: Gate = Field(
        "block",
        title="Gate",
        description="`block` fails the check on a p0 finding, `hold` on a p1 too, and `never` is for a trial.",
    )
    second_person: bool = Field(
        False,
        title="Ask for a second person",
        description="Someone other than the author has to dismiss or defer a p0, or override the check.",
    )
    review_on: Annotated[Literal["every_push", "first_push", "request"], AnyCase] = Field(
        "every_push",
        title="When to review",
        description="With `first_push` or `request`, an unread commit does not pass until someone asks for a review.",
    )
    summary: Annotated[Literal["check", "comment"], AnyCase] = Field(
        "check",
        title="Summary of changes",
        description="With `comment`, what changes is told in one comment, edited in place, as well as in the check.",
    )
    instructions: Instructions = Field("", title="Instructions", description="What every reviewer should know.")
    language: str = Field(
        "English", min_length=1, max_length=40, title="Language", description="The language of findings and answers."
    )
    ignore: Globs = Field([], title="Ignored files", description="Globs of files that are named but not read.")
    guidelines: Globs = Field(
        [], title="More guidelines", description="Globs of further files on the base branch that hold review rules."
    )
    authors: Names = Field([], title="Only these authors", description="Logins. Empty: everyone.")
    skip_authors: Names = Field([], title="Skipped authors", description="Logins, such as `dependabot[bot]`.")
    branches: Globs = Field([], title="Only these base branches", description="Globs. Empty: every branch.")
    skip_branches: Globs = Field([], title="Skipped base branches", description="Globs.")
    skip_head_branches: Globs = Field([], title="Skipped head branches", description="Globs, such as `release/**`.")
    skip_titles: Names = Field([], title="Skipped titles", description="Words that a title holds, such as `WIP`.")
    labels: Names = Field([], title="Only with these labels", description="One is enough. Empty: no label is needed.")
    skip_labels: Names = Field([], title="Skipped labels", description="One is enough to skip the review.")


class ByPath(Declared):
    """Only in the repository file."""

    reviewers: list[ReviewerRequest] = Field(
        [], max_length=MAX_REVIEWERS, title="Extra reviewers", description="They join the level's panel."
    )
    path_instructions: Annotated[dict[Glob, Instructions], Few] = Field(
        {}, title="Instructions by path", description="Each applies when a changed file matches its glob."
    )
    path_levels: Annotated[dict[Glob, Level], Few] = Field(
        {}, title="Levels by path", description="The last glob that matches a file sets its level."
    )
    environment: EnvironmentSettings = Field(
        EnvironmentSettings(), title="Environment for proofs", description="`setup` installs the dependencies."
    )


class Limits(Declared):
    """Only on the workspace's settings page."""

    review_concurrency: Concurrency = Field(
        3,
        title="Reviewers at once",
        description="How many reviewers read one part of a change at once, 1 to 8.",
    )
    round_budget: float = Field(15, gt=0, title="Budget for a round", description="US dollars. Also bounds one answer.")
    month_budget: float | None = Field(
        None, ge=0, title="Budget for a month", description="US dollars. Unset: no limit."
    )
    outside_day_budget: float = Field(
        20,
        ge=0,
        title="Budget for an outside author's day",
        description="US dollars in 24 hours, on the pull requests of one author who has no write access.",
    )
    outside_day_commands: int = Field(
        10, ge=0, title="Commands for an outside author's day", description="Questions and reviews asked for."
    )
    unknown_price: float = Field(
        5,
        gt=0,
        title="Price of an unknown model",
        description="US dollars for a million tokens, which budgets assume when a model has no known price.",
    )


class FileSettings(ByPath, Shared):
    """The keys of `.github/quorum.yml`."""


class WorkspaceSettings(Limits, Shared):
    pass


class ReviewSettings(Limits, FileSettings):
    """What a round runs under."""


async def stored_layers(tx: Tx, repository_id: int) -> dict[str, dict[str, Any]]:
    """None of these settings is a secret, so none is sealed."""
    query = """SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM settings
               WHERE workspace_id = current_workspace() AND repository_id = $1"""
    return {
        "workspace": await tx.fetchval(query, 0),
        "repository": await tx.fetchval(query, repository_id) if repository_id else {},
    }


async def in_force(tx: Tx, repository_id: int, file_values: dict[str, Any]) -> ReviewSettings:
    """As they are now, whatever a round has frozen."""
    return layers.resolve(ReviewSettings, {**await stored_layers(tx, repository_id), "file": file_values}).values
