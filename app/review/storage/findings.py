"""Findings, as stored. Only `core/transitions.py` changes their status."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from app.review.storage import spaces
from app.review.storage.proof import Label, Proof
from app.store.database import Tx
from app.store.errors import Refused
from app.store.rows import fetch_all

MAX_FINDINGS = 1000

Status = Literal["proposed", "open", "fixed", "dismissed", "deferred", "duplicate", "inherited"]
Authority = Literal["program", "lead", "person"]

SEVERITIES = {
    "critical": "p0",
    "blocker": "p0",
    "high": "p1",
    "major": "p1",
    "medium": "p2",
    "low": "p3",
    "minor": "p3",
}
SIDES = {"right": "head", "new": "head", "left": "base", "old": "base"}


class Priority(StrEnum):
    """They sort with the gravest first."""

    P0 = "p0"
    P1 = "p1"
    P2 = "p2"
    P3 = "p3"

    @classmethod
    def _missing_(cls, value: object) -> "Priority | None":
        word = str(value).strip().lower()
        return next((each for each in cls if each in (word, f"p{word}", SEVERITIES.get(word))), None)

    @property
    def serious(self) -> bool:
        return self in (Priority.P0, Priority.P1)

    def graver_than(self, other: "Priority") -> bool:
        return self < other


def _side(given: object) -> str:
    word = str(given).strip().lower()
    return SIDES.get(word, word)


Side = Annotated[Literal["head", "base"], BeforeValidator(_side)]
# Described in place, since a reference to a definition would cost tokens in every call to a model.
InlinePriority = Annotated[Priority, WithJsonSchema({"type": "string", "enum": list(map(str, Priority))})]


class Place(BaseModel):
    path: str
    sha: str
    start: int  # 0 while a refused finding waits for the lead to say where it is
    end: int
    code: str = ""


class LinkedPlace(Place):
    """Lines of a linked repository. Their code is only for those who can read that."""

    repository_id: int
    repository: str  # its name, without the owner
    private: bool


class Basis(BaseModel):
    """What the lead's closing of a finding rests on: how the change differed from when the finding last stood."""

    was: Literal["proposed", "open"]
    present: list[str] = []  # the keys of the hunks that had come
    absent: list[str] = []  # the edits that had gone
    merge_base: str | None = None  # set if the hunks were the same, and so only the base can have mended it
    fingerprint: str | None = None  # set if a serious finding was withdrawn, since any edit may undo the reason


class Ruling(BaseModel):
    authority: Authority = "lead"
    by: str
    reason: str
    sha: str
    base: str | None = None  # the base branch, for a ruling of the lead
    code: str = ""  # the finding's lines at that commit
    round_id: int | None = None
    run_id: int | None = None  # also set if an agent withdrew the finding at a person's asking
    turn: int | None = None
    duplicate_of: int | None = None
    basis: Basis | None = None
    lessons: list[int] = []  # those that a dismissal rests on
    undid: Status | None = None  # set by the program, when it finds an earlier ruling void
    undid_reason: str = ""  # the lead's reason for that ruling, if only the code has changed since


class Revision(BaseModel):
    """A finding as it was posted, kept once the lead has reworded it or lowered its priority."""

    title: str
    body: str
    priority: Priority
    last_confirmed_diff: str  # the change in which it last stood whole
    basis: Basis | None  # what the new wording rests on; None once the finding is whole again
    argument: str = ""  # why the lead lowered a serious priority, if that was not for a fix


class FindingText(BaseModel):
    """What a finding says, as a reviewer sends it, as it is stored and as programs are shown it."""

    title: str
    body: str
    priority: InlinePriority
    confidence: float
    suggestion: str | None = Field(None, description="Replaces the lines from start to end.")


class Facts(FindingText, Place):
    """What a program needs to fix a finding."""

    id: str
    status: Status
    side: Side
    evidence: list[Place]
    proof: str | None = Field(description="An `sh` script that shows the fault, and exits 0 once it is fixed.")
    proof_label: Label | None = None
    fix_tested: bool = Field(False, description="The proof passes with the suggestion.")
    agents: list[str]


class Finding(FindingText):
    model_config = ConfigDict(frozen=True)

    space_id: int
    number: int = 0
    round_id: int
    kind: str = ""
    side: Side = "head"
    place: Place  # follows the code; its sha stays behind if the code is gone
    quote: str  # the lines as they were found
    revision: Revision | None = None
    on_added_lines: bool = False
    now_in_base: bool = False  # the change added its lines, and the base branch has since got them too
    evidence: list[Place] = []
    linked_evidence: list[LinkedPlace] = []  # apart, so that nothing shows it unawares
    proof: Proof | None = None
    agents: list[str]  # who found it, then who agreed
    run_id: int | None = None
    turn: int | None = None
    status: Status = "proposed"
    ruling: Ruling | None = None
    # Each of these two is a prepared change's fingerprint.
    last_confirmed_diff: str = ""  # the change in which it was reported or last confirmed
    last_ruled_diff: str = ""  # the change on which it was last ruled; empty if it needs a new ruling in any case
    ruled_under: list[str] = []  # digests of what the maintainers had put into the prompt of its last lead
    posted_in: int | None = None  # the round
    threaded: bool = False  # it has an inline comment

    @property
    def id(self) -> str:
        return f"F{self.number}"

    @property
    def wording(self) -> tuple[str, str, Priority]:
        return self.title, self.body, self.priority

    @property
    def whole(self) -> "Finding | Revision":
        """As it was last confirmed, before any rewording that still holds."""
        return self.revision if self.revision and self.revision.basis else self

    @property
    def lowered_because(self) -> str:
        """Empty unless its present priority rests on an argument."""
        return self.revision.argument if self.revision and self.whole.priority.graver_than(self.priority) else ""

    @property
    def anchored(self) -> bool:
        return self.place.start > 0

    @property
    def active(self) -> bool:
        """Nobody has closed it."""
        return self.status in ("proposed", "open")

    @property
    def settled_by_people(self) -> bool:
        return self.status in ("dismissed", "deferred") and self.ruled_by("person")

    @property
    def answered(self) -> bool:
        """Dismissed or deferred by a person, or withdrawn after people had seen it."""
        return self.settled_by_people or (self.status == "dismissed" and self.posted_in is not None)

    @property
    def reopened(self) -> bool:
        return self.status == "open" and self.ruled_by("person")

    @property
    def told_status(self) -> Status:
        """What its thread should say. A finding that has come back is not announced until the lead has confirmed it."""
        return (self.ruling and self.ruling.undid) or self.status

    @property
    def awaits_posting(self) -> bool:
        return self.told_status == "open" and self.posted_in is None

    def ruled_by(self, authority: Authority) -> bool:
        return self.ruling is not None and self.ruling.authority == authority

    def awaits_ruling(self, fingerprint: str) -> bool:
        return self.status == "proposed" or (self.status == "open" and self.last_ruled_diff != fingerprint)

    def brief(self) -> dict[str, str]:
        """For a pipeline step's output."""
        return {"id": self.id, "priority": self.priority, "path": self.place.path, "title": self.title}

    def facts(self) -> dict[str, Any]:
        own = self.model_dump() | {"proof": None}
        if (proof := self.proof) and proof.label:
            tested = proof.tested(self.suggestion) == "passed"
            own |= {"proof": proof.script, "proof_label": proof.label, "fix_tested": tested}
        return Facts(id=self.id, **self.place.model_dump(), **own).model_dump(mode="json")


COLUMNS = ", ".join(Finding.model_fields)
GIVEN = "jsonb_populate_record(NULL::review_nodes, $1)"


async def of(tx: Tx, space_id: int) -> list[Finding]:
    query = f"SELECT {COLUMNS} FROM review_nodes WHERE space_id = $1 ORDER BY number"
    return await fetch_all(tx, Finding, query, space_id)


async def raised_in(tx: Tx, space_id: int, round_id: int) -> list[Finding]:
    """With the code, wording and proof that they had in that round, and the status that they have now."""
    query = f"SELECT {COLUMNS}, as_raised FROM review_nodes WHERE space_id = $1 AND round_id = $2 ORDER BY number"
    return [Finding(**dict(row) | (row["as_raised"] or {})) for row in await tx.fetch(query, space_id, round_id)]


async def around(tx: Tx, finding: Finding, named: list[int]) -> list[Finding]:
    """The findings on a finding's lines, those named, its duplicates, and all that these are duplicates of."""
    query = f"""WITH RECURSIVE wanted AS (
                    SELECT number, ruling FROM review_nodes WHERE space_id = $1 AND (number = ANY($2) OR
                        (ruling ->> 'duplicate_of')::int = $6 OR
                        place ->> 'path' = $3 AND (place -> 'start')::int <= $5 AND (place -> 'end')::int >= $4)
                    UNION SELECT n.number, n.ruling FROM wanted
                    JOIN review_nodes n ON n.space_id = $1 AND n.number = (wanted.ruling ->> 'duplicate_of')::int)
                SELECT {COLUMNS} FROM review_nodes WHERE space_id = $1 AND number IN (SELECT number FROM wanted)
                ORDER BY number"""
    place = finding.place
    return await fetch_all(
        tx, Finding, query, finding.space_id, named, place.path, place.start, place.end, finding.number
    )


async def get(tx: Tx, space_id: int, number: int) -> Finding:
    query = f"SELECT {COLUMNS} FROM review_nodes WHERE space_id = $1 AND number = $2::numeric"
    if (row := await tx.fetchrow(query, space_id, number)) is None:
        raise Refused(f"There is no finding F{number} in this review.")
    return Finding(**row)


async def insert(tx: Tx, finding: Finding, fingerprint: str) -> Finding:
    query = "SELECT coalesce(max(number), 0) + 1 FROM review_nodes WHERE space_id = $1"
    finding = finding.model_copy(
        update={"number": await tx.fetchval(query, finding.space_id), "last_confirmed_diff": fingerprint}
    )
    if finding.number > MAX_FINDINGS:
        raise Refused(f"A pull request has {MAX_FINDINGS:,} findings at most.")
    await tx.execute(f"INSERT INTO review_nodes ({COLUMNS}) SELECT {COLUMNS} FROM {GIVEN}", finding)
    await spaces.say(tx, finding.space_id, author=finding.agents[0], finding=finding.number)
    return finding


async def save(tx: Tx, *changed: Finding) -> None:
    await tx.executemany(
        f"UPDATE review_nodes SET ({COLUMNS}) = (SELECT {COLUMNS} FROM {GIVEN}) WHERE space_id = $2 AND number = $3",
        [(finding, finding.space_id, finding.number) for finding in changed],
    )


async def record_outcomes(tx: Tx, space_id: int, only: int | None = None) -> None:
    await tx.execute(
        """UPDATE review_nodes SET outcome = CASE status WHEN 'open' THEN 'ignored' ELSE status END
           WHERE space_id = $1 AND number = coalesce($2, number)
             AND (status IN ('open', 'deferred') OR status IN ('fixed', 'dismissed') AND posted_in IS NOT NULL)""",
        space_id,
        only,
    )


async def record_feedback(tx: Tx, space_id: int, number: int, reactions: dict[str, int], *, resolved: bool) -> None:
    """For Insights. Quorum resolves the threads of closed findings, so only that of an open one says anything."""
    query = """UPDATE review_nodes SET reactions = $3, resolved = $4 AND status = 'open'
               WHERE space_id = $1 AND number = $2"""
    await tx.execute(query, space_id, number, reactions, resolved)
