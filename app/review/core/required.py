"""The work that a head requires before its check can pass, and which of it is missing."""

from collections.abc import Iterable, Iterator

from app.pipelines.graph import Node, Panel, Publish, Reviewer, Script
from app.pipelines.runs import Run
from app.review.core.state import Prepared, Reading, Route, State
from app.review.storage.assignments import Assignment
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rules import Rules
from app.review.storage.verdict import MissingKind, MissingWork
from app.review.text.wording import to_space
from app.review.workspace import agents
from app.review.workspace.levels import PANELS, heeds_signals

SPECIALIST = "security"


def missing_work(state: State) -> list[MissingWork]:
    """Work that is missing for one cause is listed as one entry. A cause only words a message, and excuses nothing."""
    return _grouped(_missing(state))


def _missing(state: State) -> Iterator[MissingWork]:
    halt = state.round.halt
    failed = [task for task in state.tasks if task.error and not halt]
    if prepared := state.prepared:
        yield from _missing_rules(state, prepared)
        for file in prepared.change.files:
            if file.unreadable:
                cause = to_space("unreadable", reason=file.unreadable)
                yield MissingWork(kind="unreadable", cause=cause, cure="mend_file", paths=[file.path])
        yield from _missing_readings(state, prepared, {pair: task.error for task in failed for pair in task.readings})
        yield from _missing_steps(state, prepared)
    else:  # and so nobody knows what else the change requires
        yield _not_reached("not_laid_out", state)

    errors = {number: task.error for task in failed for number in task.findings}
    for finding in state.unruled:
        yield _undone("unruled", errors.get(finding.number), state, findings=[finding.id])

    # The round has to get as far as posting, or findings would count that nobody was told of.
    if halt and any(finding.awaits_posting for finding in state.findings):
        yield _not_reached("unpublished", state)
    if not halt and not may_post(state):
        yield MissingWork(kind="unpublished", cause=to_space("unpublished"), cure="edit_template")


def _missing_rules(state: State, prepared: Prepared) -> Iterator[MissingWork]:
    if state.rules_changed:
        cause = to_space("rules_changed")
        yield MissingWork(kind="rules", cause=cause, cure="resume" if state.space.paused_by else "review")
    mends_file = prepared.change.new_file_faults == []
    if not (prepared.rules.file_known or mends_file):
        yield MissingWork(kind="rules", cause=to_space("no_valid_rules"), cure="mend_rules")
    weakened = prepared.change.rule_edits.weakened
    if weakened and (state.present or prepared.rules).settings.second_person and state.accepted_by is None:
        yield MissingWork(kind="rules", cause=to_space("weakens", weakened=weakened), cure="accept_rules")


def _missing_readings(state: State, prepared: Prepared, errors: dict[tuple[str, str], str]) -> Iterator[MissingWork]:
    """A hunk that is assigned to nobody still needs a reading by someone."""
    assignments = _assignments(state, prepared)
    for hunk in prepared.hunks:
        readings = [Reading(hunk, each) for each in assignments if prepared.is_for(each, hunk.path)]
        if not (readings or prepared.readers[hunk.key]):
            yield _no_reviewer(state).model_copy(update={"paths": [hunk.path]})
        for reading in readings:
            if not prepared.has(reading):
                agent = reading.assignment.agent
                yield _undone("unread", errors.get(reading.key), state, agents=[agent], paths=[hunk.path])


def _missing_steps(state: State, prepared: Prepared) -> Iterator[MissingWork]:
    for route in state.routes:
        for node in route.steps:
            if isinstance(node, Reviewer | Script) and not route.passed_over(node):
                readings = prepared.readings([assignment_of(node)]) if isinstance(node, Reviewer) else []
                if not (route.succeeded(node) and all(map(prepared.has, readings))):
                    yield _missing_step(route, node, state)


def assignment_of(node: Reviewer) -> Assignment:
    return Assignment(agent=node.agent, scope=node.scope or None, brief=node.prompt or None)


def panel(rules: Rules, change: PreparedChange) -> list[Assignment]:
    """The reviewers of each file's level, those that the repository file adds, and a specialist for each signal."""
    levels = {file.path: rules.level(file.path) for file in change.files}
    assignments = []
    for member in dict.fromkeys(member for members in reversed(PANELS.values()) for member in members):
        paths = [path for path, level in levels.items() if member in PANELS[level]]
        if len(paths) == len(levels) and member in PANELS[rules.usual_level]:
            assignments.append(Assignment(**member._asdict()))
        elif paths:
            assignments.append(Assignment(**member._asdict(), paths=paths))
    reason = "the repository's rules ask for it" if rules.usual_level == "auto" else None
    for extra in rules.settings.reviewers:
        if agent := agents.match(rules.agents, extra.role):
            assignments.append(
                Assignment(agent=agent.name, scope=extra.scope, brief=extra.prompt_override, reason=reason)
            )
    signals = {f.path: f.signal for f in change.files if f.signal and heeds_signals(*rules.levels(f.path))}
    if signals and rules.agent(SPECIALIST):
        touched = " and ".join(sorted(set(signals.values())))
        assignments.append(Assignment(agent=SPECIALIST, paths=list(signals), reason=f"the change touches {touched}"))
    return assignments


def asked_for(state: State, rules: Rules) -> list[Assignment]:
    """By people and by reviewers, beyond the panel. An agent that the maintainers have since removed is left out."""
    return [each for each in state.round.assignments if rules.agent(each.agent)]


def asked_earlier(state: State, prepared: Prepared) -> Iterator[tuple[str, list[Assignment]]]:
    """The reviewers that a person or a step asked for earlier at this head, with the key of their step, if any."""
    asked = asked_for(state, prepared.rules)
    yield "", [each for each in asked if not each.asked_by]
    for route in state.routes:
        for node in filter(route.succeeded, route.steps):
            if not (run := route.last_try(node)) or run.round_id == state.round.id:
                continue
            if isinstance(node, Panel):
                yield run.key(node.id), [*panel(prepared.rules, prepared.change), *asked]
            elif isinstance(node, Reviewer) and prepared.rules.agent(node.agent):
                yield run.key(node.id), [assignment_of(node)]


def may_post(state: State) -> bool:
    at_this_head = (run for route in state.routes for run in route.runs)
    return not state.round.halt and any(map(_publishes, [*state.runs, *at_this_head]))


def _publishes(run: Run) -> bool:
    """A Publish step that a failure kept from running counts: what the other steps found is still worth posting."""
    results = (run.steps.get(node.id) for node in run.graph.nodes if isinstance(node, Publish))
    return any(result is None or result.status != "skipped" for result in results)


def _assignments(state: State, prepared: Prepared) -> list[Assignment]:
    """The panel is required whatever else ran, unless the maintainers' templates do the reading in their own way."""
    panels = ((route, node) for route in state.routes for node in route.steps if isinstance(node, Panel))
    asked = asked_for(state, prepared.rules)
    if not state.routes or any(not route.passed_over(node) for route, node in panels):
        return [*panel(prepared.rules, prepared.change), *asked]
    return [each for each in asked if not each.asked_by]  # a reviewer's specialist belongs to the panel


def _missing_step(route: Route, node: Node, state: State) -> MissingWork:
    if (run := route.last_try(node)) and not route.succeeded(node):
        return _failure("step", run, node.id)
    own = [run for run in route.runs if run.trigger == route.trigger]
    if halt := state.round.halt:
        stopped = MissingWork(kind="step", cause=halt.cause, cure=halt.cure)
    elif own and own[-1].error:
        stopped = _failure("step", own[-1], None)
    elif own and own[-1].status != "done":
        stopped = MissingWork(kind="step", cause="", cure="retry_run", run_id=own[-1].id)
    else:
        stopped = MissingWork(kind="step", cause="")
    cause = to_space("step_not_run", step=node.id, template=route.template, because=stopped.cause)
    return stopped.model_copy(update={"cause": cause})


def _no_reviewer(state: State) -> MissingWork:
    """For a hunk that no pipeline step reads. Usually the template that has the panel did not run."""
    if state.round.halt or any(run.error for run in state.runs):
        return _not_reached("unread", state)
    ran = {route.template for route in state.routes}
    idle = [t for t in state.templates if t.name not in ran and any(isinstance(n, Panel) for n in t.graph.nodes)]
    if off := [template.name for template in idle if not template.enabled]:
        return MissingWork(cause=to_space("no_template", disabled=off), cure="enable_template")
    cause = to_space("not_triggered", template=idle[0].name, space=state.space) if idle else to_space("no_reviewer")
    return MissingWork(cause=cause, cure="edit_template")


def _undone(kind: MissingKind, error: str | None, state: State, **about: list[str]) -> MissingWork:
    """`error` is that of the last task that had this work to do."""
    found = MissingWork(kind=kind, cause=error) if error else _not_reached(kind, state)
    return found.model_copy(update=about)


def _not_reached(kind: MissingKind, state: State) -> MissingWork:
    """For work that nobody began: the round was halted, or an earlier step failed, or nothing was started for it."""
    if halt := state.round.halt:
        return MissingWork(kind=kind, cause=halt.cause, cure=halt.cure)
    if failed := next((run for run in state.runs if run.error), None):
        return _failure(kind, failed, None).model_copy(update={"cure": "review"})
    return MissingWork(kind=kind, cause=to_space("not_run"))


def _failure(kind: MissingKind, run: Run, step_id: str | None) -> MissingWork:
    step = run.steps[step_id] if step_id else next(step for step in run.steps.values() if step.error)
    cause = to_space("step_failed", step=step.node, template=run.template, error=step.error)
    return MissingWork(kind=kind, cause=cause, cure="retry_run", detail=step.detail, run_id=run.id)


def _grouped(found: Iterable[MissingWork]) -> list[MissingWork]:
    alike: dict[tuple[MissingKind, str], list[MissingWork]] = {}
    for work in found:
        alike.setdefault((work.kind, work.cause), []).append(work)
    return [
        group[0].model_copy(
            update={
                "agents": list(dict.fromkeys(agent for work in group for agent in work.agents)),
                "paths": sorted({path for work in group for path in work.paths}),
                "findings": [finding for work in group for finding in work.findings],
            }
        )
        for group in alike.values()
    ]
