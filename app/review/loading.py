"""Loads the snapshot that `core` decides on."""

from app.engine.task import NEAR
from app.pipelines import runs, templates
from app.pipelines.graph import Trigger
from app.pipelines.templates import Template
from app.review.core.state import Prepared, Route, State, routes
from app.review.core.validity import Validity
from app.review.storage import branch_rules, budgets, findings, readings, rounds, second_person, tasks
from app.review.storage.branch_rules import PresentRules
from app.review.storage.prepared_change import PreparedChange
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.store.database import Tx


async def state(tx: Tx, space: Space, round: Round) -> State:
    prepared, own_tasks = await _prepared(tx, space, round), await tasks.of(tx, round.id)
    stored = await templates.every(tx)
    here = await runs.on(tx, *await rounds.ids_at_this_head(tx, space))
    may_try_again = any(task.kind == "review" and task.output and task.error for task in own_tasks)
    spent = await budgets.used(tx, space, round.id, prepared.rules.settings) if prepared and may_try_again else (0, "")
    return State(
        space=space,
        round=round,
        prepared=prepared,
        present=None if space.is_local else await branch_rules.present(tx, space),
        templates=stored,
        routes=routes(stored, await due_templates(tx, space, stored), here),
        runs=[run for run in here if run.round_id == round.id],
        tasks=own_tasks,
        findings=await findings.of(tx, space.id),
        near_budget=spent[0] >= NEAR,
        accepted_by=await second_person.accepted_by(tx, space, prepared.change.rule_edits) if prepared else None,
    )


async def validity(
    tx: Tx, space: Space, present: PresentRules | None, rules: Rules | None, change: PreparedChange | None
) -> Validity:
    is_guarded = present is not None and present.settings.second_person
    lessons = present.lessons if present else frozenset(rules.lessons if rules else ())
    barred = await second_person.authors(tx, space) if is_guarded else frozenset()
    return Validity(space, rules, change, lessons, is_guarded, barred)


async def routes_at(tx: Tx, space: Space) -> list[Route]:
    stored = await templates.every(tx)
    here = await runs.on(tx, *await rounds.ids_at_this_head(tx, space))
    return routes(stored, await due_templates(tx, space, stored), here)


async def due_templates(tx: Tx, space: Space, stored: list[Template]) -> list[tuple[Template, Trigger]]:
    """The triggers of this head's event, and those of the opening that are still owed a run.

    That is so if their last run did not succeed, or if only a later label or base let their filters match.
    """
    due = templates.listening(stored, space.events[:1], space.payload)
    others = templates.distinct([*due, *templates.listening(stored, [space.opening_event], space.payload)])[len(due) :]
    if not others:
        return due
    outcomes = await rounds.last_outcomes(tx, space.id, space.opening_event)
    succeeded = [step for step, outcome in outcomes.items() if outcome == "done"]
    at_first = await rounds.first_payload(tx, space.id) or space.payload | {"labels": [], "base_ref": ""}
    unfinished = [each for each in others if outcomes.get((each[0].name, each[1].id), "done") != "done"]
    never_run = [each for each in others if (each[0].name, each[1].id) not in outcomes]
    matched_later = [each for each in never_run if not templates.admits(each[1].filters, at_first)]
    return due + templates.distinct([*unfinished, *templates.distinct(matched_later, succeeded)])


async def preparing_round(tx: Tx, space: Space, round: Round | None = None) -> Round | None:
    """The round that last prepared the present head.

    Given a round, only one whose work it can be judged on: itself, or an earlier one that was asked for no less.
    """
    if (last := await rounds.last_prepared(tx, space.id)) is None or not last.is_at(space):
        return None
    if round is None or round.id == last.id:
        return last
    asks_for_more = round.request.full or round.request.level != last.request.level
    return last if last.id < round.id and round.is_at(space) and not asks_for_more else None


async def change_now(tx: Tx, space: Space) -> PreparedChange | None:
    last = await preparing_round(tx, space)
    return await rounds.prepared(tx, last.id) if last else None


async def _prepared(tx: Tx, space: Space, round: Round) -> Prepared | None:
    """None once its hunks have passed their retention period, too."""
    if (last := await preparing_round(tx, space, round)) is None:
        return None
    rules, change = await rounds.rules(tx, last.id), await rounds.prepared(tx, last.id)
    hunks = await readings.of(tx, space.id)
    assert rules and change
    return Prepared(last.id, rules, change, hunks) if sum(not hunk.lost for hunk in hunks) == change.hunks else None
