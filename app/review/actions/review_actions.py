"""What people and their tools can do to a review. Pages, slash commands, MCP and the terminal all come through here.

The caller has checked that the actor may. Each action is audited, and raises Refused with a sentence for the actor.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from app.engine import run_logs as agent_runs
from app.engine.tools import ToolError
from app.pipelines import templates
from app.pipelines.graph import Trigger
from app.pipelines.templates import Template
from app.review import loading
from app.review.core import transitions
from app.review.core.forms import MAX_REASON, NewFinding
from app.review.core.plan import DISPATCH
from app.review.findings import recording
from app.review.reconcile import reconcile
from app.review.round import lifecycle, rules_loader
from app.review.services import ReviewServices
from app.review.storage import branch_rules, findings, lessons, posts, questions, rounds, second_person, spaces
from app.review.storage.assignments import Assignment
from app.review.storage.findings import Finding, Priority, Ruling
from app.review.storage.questions import Asked
from app.review.storage.rounds import Request, Round
from app.review.storage.spaces import Space
from app.review.storage.verdict import Halt, Override
from app.review.text.wording import to_space
from app.review.workspace import agents
from app.review.workspace.settings import MAX_REVIEWERS, Level, ReviewerRequest, in_force
from app.source.secrets.masking import mask
from app.store import audit, outbox
from app.store.database import Tx
from app.store.errors import Refused
from app.store.tokens import person_behind


@dataclass(frozen=True)
class Dispatched:
    dispatched: list[tuple[ReviewerRequest, str]]  # each request, with its agent's name
    unmatched: list[ReviewerRequest]
    round_id: int | None


async def review(tx: Tx, space_id: int, actor: str, *, level: Level | None = None, full: bool = False) -> Round:
    """Without `full`, only what is unread or failed is read."""
    space = await _acting(tx, space_id, actor, "review", level=level, full=full)
    if (running := await rounds.current(tx, space)) and running.open and (level or full):
        await lifecycle.cancel_round(tx, space, running.id, to_space("restarted", actor=actor))
        full = full or running.request.full
    round = await lifecycle.start_templates(tx, space, Request(by=actor, level=level, full=full))
    if round is None:
        raise Refused("No enabled pipeline template applies to this pull request. Enable pr_review in the settings.")
    return round


async def take_up(tx: Tx, round_id: int, actor: str) -> Round | None:
    """Reviews what a round left unread, unless the pull request has moved on, or someone else was quicker."""
    round = await rounds.get(tx, round_id)
    space = await spaces.locked(tx, round.space_id)
    if space.state != "open" or space.paused_by or await rounds.current(tx, space) != round:
        return None
    return await review(tx, space.id, actor, level=round.request.level)


async def dispatch(
    tx: Tx, space_id: int, actor: str, reviewers: Sequence[ReviewerRequest], concurrency: int | None = None
) -> Dispatched:
    if not 0 < len(reviewers) <= MAX_REVIEWERS:
        raise Refused(f"Ask for 1 to {MAX_REVIEWERS} reviewers.")
    space = await _acting(tx, space_id, actor, "dispatch", reviewers=reviewers)
    roster = await agents.every(tx)
    matches = [(request, agents.match(roster, request.role)) for request in reviewers]
    dispatched = [(request, agent.name) for request, agent in matches if agent]
    if unmatched := [request for request, agent in matches if not agent]:
        await spaces.say(tx, space.id, to_space("unmatched", roles=[request.role for request in unmatched]))
    if not dispatched:
        return Dispatched([], unmatched, None)
    assignments = [
        Assignment(agent=name, scope=request.scope, brief=request.prompt_override) for request, name in dispatched
    ]
    await _check_scopes(tx, space, assignments)
    return Dispatched(dispatched, unmatched, (await _start_dispatch(tx, space, actor, assignments, concurrency)).id)


async def add_finding(reviews: ReviewServices, space: Space, actor: str, given: NewFinding) -> Finding:
    """It is proposed like a reviewer's, and counts once the lead has confirmed it."""
    _, change = await rules_loader.load(reviews, space, Request(by=actor))
    try:
        found = await recording.anchored(change, None, given, actor)
    except ToolError as error:
        raise Refused(f"path, quote: {error}") from None
    async with reviews.db.workspace(space.workspace_id) as tx:
        space = await _acting(tx, space.id, actor, "add_finding", path=given.path, title=mask(given.title))
        if space.head_sha != change.head:
            raise Refused(f"The pull request has just moved on to {space.head_sha[:7]}. Quote it as it is now.")
        round = await _start_dispatch(tx, space, actor, [])
        return await recording.record(tx, found.finding.model_copy(update={"space_id": space.id, "round_id": round.id}))


async def dismiss(tx: Tx, space_id: int, actor: str, number: int, reason: str, *, teach: bool = True) -> None:
    """Takes effect at once. With `teach`, the model decides afterwards whether the reason becomes a lesson."""
    reason = _reason(reason)
    space = await _acting(tx, space_id, actor, "dismiss", closed_too=True, finding=number, reason=reason)
    finding = await findings.get(tx, space.id, number)
    await _check_may_clear(tx, space, actor, finding)
    await _rule(tx, space, finding, transitions.dismiss(finding, _ruling(space, actor, reason)), "dismissed")
    if teach and reason and not space.is_local:
        await questions.add(tx, space, Asked(by=actor, text=reason, finding=number), "states_rule")


async def defer(tx: Tx, space_id: int, actor: str, number: int, reason: str) -> None:
    """Clears a finding for this pull request, and teaches nothing."""
    reason = _reason(reason)
    space = await _acting(tx, space_id, actor, "defer", finding=number, reason=reason)
    finding = await findings.get(tx, space.id, number)
    await _check_may_clear(tx, space, actor, finding)
    await _rule(tx, space, finding, transitions.defer(finding, _ruling(space, actor, reason)), "deferred")


async def reopen(tx: Tx, space_id: int, actor: str, number: int) -> None:
    space = await _acting(tx, space_id, actor, "reopen", closed_too=True, finding=number)
    finding, fingerprint = await findings.get(tx, space.id, number), await rounds.fingerprint(tx, space.id)
    await _rule(tx, space, finding, transitions.reopen(finding, _ruling(space, actor, ""), fingerprint), "reopened")
    await lessons.forget_dismissal(tx, space.repository_id, space.number, number)
    if space.state == "merged":
        await findings.record_outcomes(tx, space.id, number)


async def override(tx: Tx, space_id: int, actor: str, reason: str) -> None:
    if not (reason := _reason(reason)):
        raise Refused("An override needs a reason.")
    space = await _acting(tx, space_id, actor, "override", reason=reason)
    await _check_may_clear(tx, space, actor, None)
    round = await rounds.current(tx, space)
    if round is None or round.status != "concluded":
        await spaces.update(tx, space.id, last_trigger_key=space.trigger_key)
        round = await lifecycle.open_round(tx, space, Request(by=actor))
    prepared = await loading.change_now(tx, space)
    given = Override(by=actor, reason=reason, diff=prepared.fingerprint if prepared else "")
    await rounds.update(tx, round.id, override=given)
    await spaces.say(tx, space.id, to_space("acted", actor=actor, did="overrode the check", reason=reason))
    if round.open:
        await lifecycle.halt(tx, space, round.id, Halt(cause=to_space("overridden", actor=actor)))
    else:
        await reconcile(tx, space)


async def accept_rules(tx: Tx, space_id: int, actor: str) -> None:
    """Accepts the edits to the rules that the present head has, and nothing else that holds the check."""
    space = await _acting(tx, space_id, actor, "accept_rules")
    prepared = await loading.change_now(tx, space)
    if not (prepared and prepared.rule_edits.weakened):
        raise Refused("There is nothing to accept: no review of this commit has found that it may weaken the rules.")
    if person_behind(actor) in await second_person.authors(tx, space):
        raise Refused("Someone other than the author has to accept a change to the rules.")
    await second_person.accept(tx, space.id, prepared.rule_edits, actor)
    await spaces.say(tx, space.id, to_space("acted", actor=actor, did="accepted the change to the rules"))
    await reconcile(tx, space)


async def pause(tx: Tx, space_id: int, actor: str) -> None:
    space = await _acting(tx, space_id, actor, "pause")
    await spaces.update(tx, space.id, paused_by=actor)
    await spaces.say(tx, space.id, to_space("acted", actor=actor, did="paused reviews"))
    if (round := await rounds.current(tx, space)) and round.open:
        await lifecycle.halt(tx, space, round.id, lifecycle.paused(actor))


async def resume(tx: Tx, space_id: int, actor: str) -> None:
    space = await _acting(tx, space_id, actor, "resume")
    if not space.paused_by:
        raise Refused("Reviews of this pull request are not paused.")
    await spaces.update(tx, space.id, paused_by=None)
    await spaces.say(tx, space.id, to_space("acted", actor=actor, did="resumed reviews"))
    round = await rounds.current(tx, space)
    asker = round.request.by if round else None
    finished = round is not None and round.status in ("concluded", "skipped") and not round.missing
    if not finished and (asker or not space.draft):
        await lifecycle.start_templates(tx, await spaces.get(tx, space.id), Request(by=asker))


async def cancel(tx: Tx, space_id: int, actor: str) -> None:
    space = await _acting(tx, space_id, actor, "cancel")
    if (round := await rounds.current(tx, space)) is None or not round.open:
        raise Refused("No review is running.")
    await lifecycle.cancel_round(tx, space, round.id, to_space("cancelled", actor=actor))


async def stop_run(tx: Tx, run_id: int, actor: str) -> None:
    """Stops one agent. What it was to read stays unread, so its round ends as incomplete."""
    if round := await rounds.find(tx, (await agent_runs.get(tx, run_id)).charged_to):
        await _acting(tx, round.space_id, actor, "stop", closed_too=True, run=run_id)
    else:
        await audit.record(tx, actor, "review.stop", run=run_id)
    await agent_runs.stop(tx, [run_id], to_space("stopped", actor=actor))


async def discard_write(tx: Tx, write_id: int) -> None:
    """The findings of a discarded review were never posted, so the next verdict posts them."""
    if (write := await outbox.discard(tx, write_id)) is None:
        raise Refused("That write was not discarded, since it is being tried again or has been delivered.")
    if write.kind == posts.PostReview.__name__:
        review = posts.PostReview(**write.payload)
        await spaces.locked(tx, review.space_id)
        numbers = {each.finding.number for each in review.findings}
        unseen = (f for f in await findings.of(tx, review.space_id) if f.number in numbers)
        await findings.save(tx, *(transitions.unpost(f) for f in unseen if f.posted_in == review.round_id))


async def _check_may_clear(tx: Tx, space: Space, actor: str, finding: Finding | None) -> None:
    """With no finding, the whole check is to be overridden. The verdict would void it too, but says nothing to them."""
    if (finding and finding.priority != Priority.P0) or person_behind(actor) not in await second_person.authors(
        tx, space
    ):
        return
    present = await branch_rules.present(tx, space)
    if (present.settings if present else await in_force(tx, space.repository_id, {})).second_person:
        raise Refused(to_space("needs_second_person", finding=finding, person=person_behind(actor)))
    # A round that ran to its end and could not read the rules is what an override is for.
    has_tried = any(each.status == "concluded" and not each.halt for each in await rounds.at_this_head(tx, space))
    if present is None and not has_tried:
        raise Refused(to_space("rules_unread"))


async def _acting(tx: Tx, space_id: int, actor: str, verb: str, *, closed_too: bool = False, **detail: object) -> Space:
    space = await spaces.locked(tx, space_id)
    if space.state != "open" and not closed_too:
        raise Refused(f"This pull request is {space.state}.")
    await audit.record(tx, actor, f"review.{verb}", repository_id=space.repository_id, pr_number=space.number, **detail)
    return space


async def _start_dispatch(
    tx: Tx, space: Space, actor: str, assignments: list[Assignment], concurrency: int | None = None
) -> Round:
    """These reviewers, if any, and then the lead, whichever templates are enabled."""
    template = Template(name=DISPATCH, graph=templates.built_in())
    trigger = Trigger(id=template.graph.triggers[-1].id, event="manual")
    inputs = {"assignments": assignments, "concurrency": concurrency}
    round = await lifecycle.start(tx, space, [(template, trigger)], Request(by=actor), inputs)
    await rounds.add_assignments(tx, round, assignments)
    return round


async def _check_scopes(tx: Tx, space: Space, assignments: Sequence[Assignment]) -> None:
    if prepared := await loading.change_now(tx, space):
        paths = [file.path for file in prepared.files if not (file.exempt or file.unreadable)]
        for assignment in assignments:
            if assignment.scope and not any(map(assignment.covers, paths)):
                raise Refused(to_space("empty_scope", assignment=assignment))


def _ruling(space: Space, actor: str, reason: str) -> Ruling:
    return Ruling(authority="person", by=actor, reason=reason, sha=space.head_sha)


async def _rule(tx: Tx, space: Space, before: Finding, after: Finding, did: str) -> None:
    assert after.ruling
    await posts.save_finding(tx, space, before, after)
    message = to_space("acted", actor=after.ruling.by, did=f"{did} {after.id}", reason=after.ruling.reason)
    await spaces.say(tx, space.id, message, finding=after.number)
    await reconcile(tx, space)
    round = await rounds.current(tx, space)
    if round and round.status == "skipped" and space.state == "open" and after.active and after.priority.serious:
        await lifecycle.start_templates(tx, space, Request(by=after.ruling.by))  # a skipped check passes


def _reason(text: str) -> str:
    if len(text := mask(text.strip())) > MAX_REASON:
        raise Refused(f"A reason has {MAX_REASON:,} characters at most.")
    return text
