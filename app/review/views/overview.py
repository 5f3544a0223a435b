"""What people read: a round's check, its review and the comments on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

from app.engine import run_logs
from app.engine.run_logs import Spend
from app.pipelines.graph import Script
from app.review import loading
from app.review.core import required
from app.review.core.state import Route
from app.review.proofs import heads
from app.review.round import rules_loader
from app.review.storage import findings, links, rounds, second_person, spaces, tasks
from app.review.storage.assignments import Assignment
from app.review.storage.findings import Finding, LinkedPlace, Place, Priority
from app.review.storage.posts import Placed
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.storage.verdict import PASSING, Conclusion, worst
from app.review.text import safe_text
from app.review.text.wording import phrase
from app.review.views import changes
from app.review.views.changes import Changes, Entry
from app.review.workspace import levels
from app.source.sandbox.proving.set_up import Outcome
from app.store.database import Tx
from app.store.settings import Instance

MAX_BYTES = 65_000  # GitHub takes 65,535, and a marker is added


@dataclass(frozen=True)
class Links:
    settings: Instance
    space: Space

    def to(self, place: Place) -> str:
        lines = f"L{place.start}" + (f"-L{place.end}" if place.end > place.start else "")
        plain = "?plain=1" if place.path.lower().endswith((".md", ".rst", ".csv")) else ""  # else shown with no lines
        name = place.repository if isinstance(place, LinkedPlace) else self.space.name
        return (
            f"{self.settings.github_url}/{self.space.owner}/{name}/blob/{place.sha}/{quote(place.path)}{plain}#{lines}"
        )

    def citable(self, places: Sequence[LinkedPlace]) -> list[LinkedPlace]:
        """The repository may have turned public since they were found."""
        return [place for place in places if self.space.private or not place.private]

    def to_entry(self, entry: Entry, rules: Rules) -> str:
        line, sha = entry.line or 1, rules.merge_base if entry.removed else rules.head
        return self.to(Place(path=entry.path, start=line, end=line, sha=sha))

    @property
    def repository(self) -> str:
        return f"{self.settings.github_url}/{self.space.owner}/{self.space.name}"

    @property
    def details(self) -> str | None:
        public = self.settings.public_url
        return public and f"{public}/workspaces/{self.space.workspace_id}/spaces/{self.space.id}/review"


@dataclass(frozen=True)
class ScriptOutcome:
    name: str
    status: Literal["passed", "failed", "passed_over", "not_run"]
    output: dict[str, Any]


@dataclass(frozen=True)
class Overview:
    """A round's last verdict, with what people want to know beside it."""

    space: Space
    round: Round
    rules: Rules | None
    prepared: PreparedChange | None
    findings: list[Finding]
    agents: list[tuple[str, str]]  # the name and model of each that finished
    spend: Spend
    changes: Changes
    scripts: list[ScriptOutcome]
    set_up_trouble: Outcome | None  # with the environment for proofs
    accepted_by: str | None  # who has accepted the edits to the rules
    others: dict[int, Conclusion | None]  # of the other open pull requests at this commit, by number
    fetched_links: dict[int, bool]  # by id, the linked repositories that agents asked for

    @cached_property
    def decisive(self) -> list[Finding]:
        """The findings that block or hold."""
        deciding = {"block": Priority.P0, "hold": Priority.P1}.get(self.round.verdict or "")
        return [finding for finding in self.open if finding.priority == deciding]

    @property
    def cleared(self) -> list[Finding]:
        """The serious findings that would count but for a person's word."""
        serious = (finding for finding in self.findings if finding.settled_by_people and finding.priority.serious)
        return sorted(serious, key=lambda finding: finding.priority)

    @property
    def specialists(self) -> list[Assignment]:
        panel = required.panel(self.rules, self.prepared) if self.rules and self.prepared else []
        return [assignment for assignment in (*panel, *self.round.assignments) if assignment.reason]

    @property
    def idle_level(self) -> str | None:
        """A level that was asked for and changes nothing, since the configured ones require as much."""
        if not (self.rules and self.prepared and (asked := self.rules.asked_level)):
            return None
        configured = (self.rules.levels(file.path)[0] for file in self.prepared.files)
        return asked if levels.falls_short(asked, configured) else None

    @property
    def empty_scopes(self) -> list[Assignment]:
        paths = [file.path for file in self.prepared.files] if self.prepared else []
        return [each for each in self.round.assignments if each.scope and paths and not any(map(each.covers, paths))]

    @cached_property
    def open(self) -> list[Finding]:
        return sorted((each for each in self.findings if each.status == "open"), key=lambda each: each.priority)

    @property
    def minor(self) -> list[Finding]:
        return [finding for finding in self.open if self.rules and self.rules.is_minor(finding)]

    @property
    def new(self) -> list[Finding]:
        return [finding for finding in self.open if finding.posted_in in (None, self.round.id)]

    @property
    def fixed(self) -> list[Finding]:
        seen = (finding for finding in self.findings if finding.status == "fixed" and finding.posted_in)
        return [finding for finding in seen if finding.ruling and finding.ruling.sha == self.round.head_sha]

    @property
    def headline(self) -> str:
        return safe_text.plain(" ".join(phrase("check.j2", "headline", overview=self).split()))

    @property
    def conclusion(self) -> Conclusion | None:
        """A commit has one check, so it passes only when every pull request at it does."""
        own, others = self.round.conclusion, list(filter(None, self.others.values()))
        if own is None or None in self.others.values():
            return None if own in PASSING else own
        has_left = self.space.state != "open" or self.space.head_sha != self.round.head_sha
        return worst(others if has_left and others else [own, *others])

    def facts(self) -> dict[str, Any]:
        """For programs."""
        prepared = self.prepared
        return {
            "verdict": self.round.verdict,
            "conclusion": self.round.conclusion,
            "reason": self.headline,
            "head_sha": self.round.head_sha,
            "changes": self.changes.model_dump(),
            "findings": [finding.facts() for finding in self.open],
            "fixed": [finding.id for finding in self.fixed],
            "missing": [work.model_dump() for work in self.round.missing],
            "exempt": {file.path: file.exempt for file in prepared.files if file.exempt} if prepared else {},
            "static_checks": [asdict(alert) for alert in prepared.alerts] if prepared else [],
            "spend": asdict(self.spend),
        }

    def local_result(self) -> dict[str, Any]:
        """All that a terminal shows of a review that is no pull request's, in a form that can also be sent to one."""
        return self.facts() | {
            "space_id": self.space.id,
            "notes": phrase("terminal.j2", "notes", overview=self),
            "bill": phrase("check.j2", "bill", overview=self),
        }


async def load(tx: Tx, round_id: int) -> Overview:
    round = await rounds.get(tx, round_id)
    space = await spaces.get(tx, round.space_id)
    others = {}
    for other in [] if space.is_local else await spaces.open_at(tx, space.repository_id, round.head_sha):
        if other.id != space.id and (theirs := await rounds.current(tx, other)):
            others[other.number] = theirs.conclusion
    preparing = await loading.preparing_round(tx, space, round) or round
    prepared = await rounds.prepared(tx, preparing.id)
    return Overview(
        space=space,
        round=round,
        rules=await rounds.rules(tx, preparing.id),
        prepared=prepared,
        accepted_by=await second_person.accepted_by(tx, space, prepared.rule_edits) if prepared else None,
        findings=await findings.of(tx, space.id),
        agents=await tasks.finished_agents(tx, round_id),
        spend=await run_logs.spend(tx, charged_to=[round_id]),
        changes=await changes_in(tx, space, round_id, prepared),
        scripts=_scripts(await loading.routes_at(tx, space)) if round.verdict and round.is_at(space) else [],
        set_up_trouble=await heads.trouble(tx, space.id, round.head_sha),
        others=others,
        fetched_links=await links.fetched_at(tx, space.id, round.head_sha),
    )


async def load_newest(tx: Tx, space: Space) -> Overview:
    """A review can be held up, so it speaks of the pull request's newest round."""
    [newest] = await rounds.of(tx, space.id, 1)
    return await load(tx, newest.id)


async def changes_in(tx: Tx, space: Space, round_id: int, prepared: PreparedChange | None) -> Changes:
    if prepared is None:
        return Changes()
    description = rules_loader.description(space)
    # A reviewer that saw only the start of it cannot say what it leaves out.
    whole = description if len(description) <= rules_loader.DESCRIPTION_CHARACTERS else None
    return changes.select(await tasks.submitted(tx, space.id, round_id, whole), prepared)


def _scripts(routes: Sequence[Route]) -> list[ScriptOutcome]:
    outcomes = {}
    for route in routes:
        for step in (step for step in route.steps if isinstance(step, Script)):
            run = route.last_try(step)
            if run:
                output = run.steps[step.id].output or {}
                outcome = ScriptOutcome(step.script, "passed" if route.succeeded(step) else "failed", output)
            else:
                outcome = ScriptOutcome(step.script, "passed_over" if route.passed_over(step) else "not_run", {})
            outcomes[route.template, step.id] = outcome
    return list(outcomes.values())


def summary(overview: Overview, links: Links) -> str:
    return safe_text.cut(phrase("check.j2", "summary", overview=overview, links=links), MAX_BYTES)


def changes_comment(overview: Overview, links: Links) -> str:
    return safe_text.cut(phrase("changes.j2", "comment", overview=overview, links=links), MAX_BYTES)


def review_body(placed: Sequence[Placed], head: str, now: Overview, links: Links) -> str:
    """The verdict, the findings that have no inline comment, and a prompt for a coding agent.

    What does not fit in full is only named, and the check's annotations have its text.
    """
    for full, full_prompt in (True, True), (True, False), (False, False):
        body = phrase(
            "comments.j2",
            "review",
            findings=placed,
            head=head,
            now=now,
            links=links,
            full=full,
            full_prompt=full_prompt,
        )
        if len(body.encode()) <= MAX_BYTES:
            break
    return safe_text.cut(body, MAX_BYTES)


def comment(placed: Placed, links: Links) -> str:
    applies = placed.lines == (placed.finding.place.start, placed.finding.place.end)
    return safe_text.cut(
        phrase("comments.j2", "comment", finding=placed.finding, links=links, applies=applies), MAX_BYTES
    )
