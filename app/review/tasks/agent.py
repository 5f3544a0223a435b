"""What review and verify tasks share: running an agent on the turn engine, and storing how it ended."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from app.engine.run_logs import AgentRunLog
from app.engine.tools import Call, Submission, ToolError
from app.review.agents import setup
from app.review.agents.lookups import Lookups
from app.review.agents.setup import Handlers
from app.review.core.forms import ADD_REVIEW_NODE, NewFinding
from app.review.findings import recording
from app.review.findings.linked import Linked
from app.review.proofs import proof_tools
from app.review.proofs.prover import Prover
from app.review.reconcile import reconcile
from app.review.storage import rounds, spaces, tasks
from app.review.storage.tasks import Context
from app.review.tasks.work import PreparedWork
from app.review.text.wording import to_model, to_space
from app.source.diff.change import Change
from app.source.secrets.masking import mask
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue.jobs import Obsolete
from app.store.watching import first_of


async def run(
    work: PreparedWork,
    change: Change,
    handlers: Handlers,
    *,
    context: Context,
    prompt: str,
    may_add: bool,
    time_share: float,
    before_submit: Callable[[Submission], Awaitable[None]],
) -> AgentRunLog:
    """With `may_add`, it can record findings. `time_share` is of the review's timeout."""
    task, reviews, rules = work.task, work.reviews, work.rules
    # A brief can be added to a round by someone whose right to read a private repository was not checked.
    is_briefed = task.assignment.brief and task.assignment in work.round.assignments
    linked = Linked(reviews, work.space, [link for link in rules.readable_links if not (link.private and is_briefed)])

    async def on_first_token() -> None:
        async with work.tx() as tx:
            space = await spaces.locked(tx, work.space.id)
            await tasks.stop_holding_back(tx, task.id)
            await reconcile(tx, space)

    async with work.tx() as tx:
        shared, prompt = await tasks.keep_prompt(tx, task, context, prompt)
    assert task.run_id
    agent_task = setup.agent_task(
        rules,
        Lookups(reviews.db, work.space, change, linked if rules.readable_links else None),
        handlers | ({ADD_REVIEW_NODE: partial(_add, work, change, linked)} if may_add else {}),
        run_id=task.run_id,
        charged_to=task.round_id,
        agent=task.assignment.agent,
        shared=shared,
        prompt=prompt,
        seconds=reviews.store.settings.review_timeout_seconds * time_share,
    )
    proving = proof_tools.for_task(Prover(reviews, work.space, rules), agent_task, work.round, task.findings)
    agent_task = await first_of(proving, work.until_stopped())
    return await reviews.engine.run(
        replace(agent_task, on_first_token=on_first_token if task.holds_back else None, before_submit=before_submit)
    )


async def _add(work: PreparedWork, change: Change, linked: Linked, given: NewFinding, call: Call) -> str:
    assignment, elsewhere = work.task.assignment, partial(recording.cited_in_linked, linked, call)
    found = await recording.anchored(change, work.round, given, assignment.agent, elsewhere)
    place, new = found.finding.place, found.finding.model_copy(update={"run_id": call.run_id, "turn": call.turn})
    file = change.by_path.get(place.path)
    if assignment.scope and not assignment.covers((file or place).path, file.old_path if file else None):
        raise ToolError(to_model("out_of_scope", path=place.path, scope=assignment.scope))
    try:
        async with work.tx() as tx:
            await rounds.lock_open(tx, work.round.id)
            return to_model("recorded", finding=await recording.record(tx, new), found=found)
    except (Refused, Obsolete) as error:
        raise ToolError(str(error) or "The round has ended.") from None


async def end(tx: Tx, work: PreparedWork, log: AgentRunLog, *, succeeded: bool, error: str) -> None:
    """`error` is the cause of whatever it left undone, which a task that succeeded can have too."""
    agent, output = work.task.assignment.agent, log.output or {}
    if succeeded:
        await spaces.say(tx, work.space.id, mask(output["summary"].strip()), author=agent)
    if error:
        await spaces.say(tx, work.space.id, to_space("agent_failed", agent=agent, cause=error))
    await work.end(tx, "done" if succeeded else "failed", output, error)
