"""Draws up a head's account from what is stored, and makes the round and its check say the same."""

from app.pipelines import runs, templates
from app.review.account import decision
from app.review.account.gaps import Attempt, gaps
from app.review.account.owed import Head, Layout
from app.review.account.routes import Route, routes
from app.review.records import nodes, posts, readings, rounds, seats, spaces
from app.review.records.inventory import Inventory
from app.review.records.rounds import Round
from app.review.records.spaces import Space
from app.review.round import round_log
from app.review.text.wording import to_space
from app.review.workspace import repository_file, settings
from app.review.workspace.settings import ReviewSettings
from app.store.database import Tx


async def judge(tx: Tx, space: Space) -> None:
    """Under the space's lock. An open round is left alone, since it is judged when it concludes."""
    if (round := await rounds.current(tx, space)) is None or round.status != "concluded":
        return
    layout = await _layout(tx, space, round)
    head = Head(layout, round.duties, await routes_at(tx, space), await nodes.of(tx, space.id))
    missing = gaps(head, Attempt(await seats.of(tx, round.id), await runs.on(tx, round.id), round.halt))
    verdict = decision.verdict(head.nodes, missing)
    rules = layout.ground.settings if layout else await settings_now(tx, space)
    gate = rules.gate if rules else "block"  # only the base branch's own rules can make a check lenient
    await rounds.set_account(tx, round.id, missing, verdict, decision.conclusion(verdict, gate, round.override))
    annotate = []
    if round.verdict is None:
        annotate = [n for n in head.nodes if n.status == "open" and n.place.sha == round.head_sha and not n.threaded]
        round_log.ended(space, round, verdict, " ".join(gap.cause for gap in missing))
        await spaces.say(tx, space.id, to_space("concluded", round=round, verdict=verdict))
    await posts.show_check(tx, space, round, annotate)
    await posts.show_summary(tx, space, layout.ground if layout else None)


async def routes_at(tx: Tx, space: Space) -> list[Route]:
    enabled = [template for template in await templates.every(tx) if template.enabled]
    due = templates.listening(enabled, space.events[:1], space.payload)
    here = [round.id for round in await rounds.at_this_head(tx, space) if round.status != "skipped"]
    return routes(enabled, due, await runs.on(tx, *here))


async def settings_now(tx: Tx, space: Space) -> ReviewSettings | None:
    """The stored settings as they are, under the base branch's file as it was last read. None if it never was."""
    if (ground := await rounds.newest_ground(tx, space)) is None:
        return None
    from_file = {key: ground.values[key] for key, origin in ground.origins.items() if origin == repository_file.PATH}
    return await settings.in_force(tx, space.repository_id, from_file)


async def laid_out(tx: Tx, space: Space, round: Round | None = None) -> Round | None:
    """The round that last laid out the present head.

    Given a round, only one whose layout it can be judged on: itself, or an earlier one that was asked for no less.
    """
    if (last := await rounds.last_laid_out(tx, space.id)) is None or not last.is_at(space):
        return None
    if round is None or round.id == last.id:
        return last
    asks_for_more = round.request.full or round.request.level != last.request.level
    return last if last.id < round.id and round.is_at(space) and not asks_for_more else None


async def inventory_now(tx: Tx, space: Space) -> Inventory | None:
    last = await laid_out(tx, space)
    return await rounds.inventory(tx, last.id) if last else None


async def _layout(tx: Tx, space: Space, round: Round) -> Layout | None:
    """None once its hunks have passed their retention period, too."""
    if (last := await laid_out(tx, space, round)) is None:
        return None
    ground, inventory = await rounds.ground(tx, last.id), await rounds.inventory(tx, last.id)
    hunks = await readings.of(tx, space.id)
    assert ground and inventory
    return Layout(ground, inventory, hunks) if sum(not hunk.lost for hunk in hunks) == inventory.hunks else None
