"""How reviews are done: set for a workspace, then for a repository, then in the repository's own file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from app.source import globs
from app.store.database import Tx
from app.store.layers import AnyCase, Declared, Entries, Logins, Names, Resolved

MAX_GLOBS = 200
ACCOUNT_FILE = "account's quorum.yml"  # the name of its layer
ADDITIVE = ("instructions", "locked")  # each layer adds to these
FILTERS = (
    "authors",
    "skip_authors",
    "branches",
    "skip_branches",
    "skip_head_branches",
    "skip_titles",
    "labels",
    "skip_labels",
)
# A lock also covers the other ways to say the same thing.
ALSO_LOCKS = {
    "gate": FILTERS,  # a skipped check passes
    "level": ("path_levels",),
    "instructions": ("path_instructions", "guidelines", "language"),
    **dict.fromkeys(FILTERS, FILTERS),
}


def _few(value: object) -> object:
    """Counted before any glob is compiled, which is the slow part."""
    if isinstance(value, list | dict) and len(value) > MAX_GLOBS:
        raise ValueError(f"give at most {MAX_GLOBS} globs")
    return value


def _lockable(key: str) -> str:
    if key not in (keys := ReviewSettings.model_fields.keys() - {"locked"}):
        raise ValueError(f"{key!r} is no setting that can be locked; choose from {', '.join(sorted(keys))}")
    return key


Few = BeforeValidator(_few)
Level = Annotated[Literal["auto", "light", "balanced", "thorough"], AnyCase]
Gate = Annotated[Literal["block", "hold", "never"], AnyCase]
Glob = Annotated[str, AfterValidator(globs.check)]
Scope = Annotated[str, AfterValidator(globs.check_scope)]
Globs = Annotated[list[Glob], Few, Entries]
Concurrency = Annotated[int, Field(ge=1, le=8)]
Instructions = Annotated[str, Field(max_length=10_000)]

MAX_REVIEWERS = 20


class ReviewerRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, frozen=True)

    role: str = Field(min_length=1, max_length=100, description="Matched against agents' skills, titles and names.")
    scope: Scope | None = Field(None, description="A glob over the changed files. Unset: all of them.")
    prompt_override: Instructions | None = Field(None, description="Replaces the reviewer's default brief.")


class EnvironmentSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, frozen=True)

    setup: str | None = Field(None, max_length=10_000, description="Shell commands that install the dependencies.")
    build: str | None = Field(None, max_length=10_000, description="Shell commands that build a commit, offline.")
    notes: str | None = Field(None, max_length=4000, description="For reviewers: what is installed, how to run a test.")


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
        description="Someone other than the author has to clear a p0, override the check or accept weaker rules.",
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
    instructions: Instructions = Field(
        "", title="Instructions", description="What every reviewer should know. Each place adds to them."
    )
    language: str = Field(
        "English", min_length=1, max_length=40, title="Language", description="The language of findings and answers."
    )
    ignore: Globs = Field(
        [], title="Ignored files", description="Globs of files to leave unreviewed. Reviewers can still look them up."
    )
    guidelines: Globs = Field(
        [], title="More guidelines", description="Globs of further files on the base branch that hold review rules."
    )
    authors: Logins = Field([], title="Only these authors", description="Logins. Empty: everyone.")
    skip_authors: Logins = Field([], title="Skipped authors", description="Logins, such as `dependabot[bot]`.")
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
        EnvironmentSettings(), title="Environment for proofs", description="`setup`, `build` and `notes`."
    )


class Locks(Declared):
    """Only for the whole workspace."""

    locked: Annotated[list[Annotated[str, AnyCase, AfterValidator(_lockable)]], Entries] = Field(
        [], title="Locked settings", description="Keys, such as `gate`, that nothing below may change."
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

    @field_validator("round_budget", "month_budget", "outside_day_budget", "unknown_price", mode="before")
    @classmethod
    def _without_dollar_sign(cls, value: object) -> object:
        return value.strip("$ ") if isinstance(value, str) else value


class FileSettings(ByPath, Shared):
    """The keys of `.github/quorum.yml`."""


class AccountSettings(Locks, Shared):
    """The keys of `quorum.yml` in the account's `.github` repository."""


class WorkspaceSettings(Limits, AccountSettings):
    account_file: bool = Field(
        False,
        title="Settings from git",
        description="Reads review settings and locks from `quorum.yml` in the account's `.github` repository.",
    )


class ReviewSettings(WorkspaceSettings, FileSettings):
    """What a round runs under."""

    instructions: str = ""  # of all layers, so longer than any one may be

    @property
    def takes_own_lessons(self) -> bool:
        """A repository's lessons are instructions too."""
        return "instructions" not in self.locked


class Ignored(BaseModel):
    """A value that a lock has kept from applying."""

    key: str
    value: Any
    origin: str
    locked_by: str = ""  # the layer


@dataclass(frozen=True)
class InForce(Resolved[ReviewSettings]):
    locked_by: dict[str, str]  # by key, the layer that locks it
    ignored: list[Ignored]


def variables() -> dict[str, Any]:
    """What the operator sets, in the form in which the other layers are stored."""
    given = WorkspaceSettings.variables()
    return WorkspaceSettings(**given).model_dump(mode="json", include=set(given))


def resolve(stack: Mapping[str, Mapping[str, Any]]) -> InForce:
    """Merges the named layers, the operator's first. A later one wins, unless an earlier one has locked the key."""
    values, origins, locked_by = dict[str, Any](), dict[str, str](), dict[str, str]()
    instructions, ignored = dict[str, str](), list[Ignored]()
    for origin, layer in {"environment": variables(), **stack}.items():
        if origin == ACCOUNT_FILE and not values.get("account_file"):
            continue
        # Every reviewer reads the notes, so they are instructions too.
        if (by := locked_by.get("instructions")) and (notes := layer.get("environment", {}).get("notes")):
            ignored.append(Ignored(key="environment", value={"notes": notes}, origin=origin, locked_by=by))
            layer = {**layer, "environment": layer["environment"] | {"notes": None}}
        for key, value in layer.items():
            if key in locked_by:
                ignored.append(Ignored(key=key, value=value, origin=origin, locked_by=locked_by[key]))
            elif key in ReviewSettings.model_fields:
                values[key], origins[key] = value, origin
        if layer.get("instructions") and "instructions" not in locked_by:
            instructions.setdefault(layer["instructions"], origin)
        for key in layer.get("locked", ()):
            locked_by = dict.fromkeys((key, *ALSO_LOCKS.get(key, ())), origin) | locked_by
    values |= {"instructions": "\n\n".join(instructions), "locked": sorted(locked_by)}
    origins |= {"instructions": ", ".join(instructions.values()), "locked": ", ".join(sorted({*locked_by.values()}))}
    resolved = ReviewSettings(**values)
    return InForce(
        resolved,
        {key: origins.get(key) or "default" for key in ReviewSettings.model_fields},
        locked_by,
        [each for each in ignored if each.value != resolved.model_dump(mode="json")[each.key]],
    )


async def stored_layers(tx: Tx, repository_id: int) -> dict[str, dict[str, Any]]:
    """None of these settings is a secret, so none is sealed."""
    query = """SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM settings
               WHERE workspace_id = current_workspace() AND repository_id = $1"""
    in_git = await tx.fetchval("SELECT file_values FROM account_files WHERE workspace_id = current_workspace()")
    return {
        "workspace": await tx.fetchval(query, 0),
        ACCOUNT_FILE: in_git or {},
        "repository": await tx.fetchval(query, repository_id) if repository_id else {},
    }


async def in_force(tx: Tx, repository_id: int, file_values: dict[str, Any]) -> ReviewSettings:
    """As they are now, whatever a round has frozen."""
    return resolve({**await stored_layers(tx, repository_id), "file": file_values}).values
