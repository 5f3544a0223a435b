"""What review and verify tasks share: running an agent on the turn engine, and storing how it ended."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from app.engine.run_logs import AgentRunLog
from app.engine.tools import Submission
from app.review.agents.setup import AgentSetup
from app.review.proofs import proof_tools
from app.review.proofs.prover import Prover
from app.review.reconcile import reconcile
from app.review.storage import spaces, tasks
from app.review.storage.tasks import Context
from app.review.tasks.work import PreparedWork
from app.review.text.wording import to_space
from app.source.secrets.masking import mask
from app.store.database import Tx


async def run(
    work: PreparedWork,
    setup: AgentSetup,
    *,
    context: Context,
    prompt: str,
    tools: Sequence[str],
    time_share: float,
    before_submit: Callable[[Submission], Awaitable[None]],
) -> AgentRunLog:
    """`tools` are those that it may call beyond the reading ones. `time_share` is of the review's timeout."""
    task, reviews = work.task, work.reviews

    async def on_first_token() -> None:
        async with work.tx() as tx:
            space = await spaces.locked(tx, work.space.id)
            await tasks.stop_holding_back(tx, task.id)
            await reconcile(tx, space)

    async with work.tx() as tx:
        shared, prompt = await tasks.keep_prompt(tx, task, context, prompt)
    assert task.run_id
    agent_task = setup.agent_task(
        run_id=task.run_id,
        charged_to=task.round_id,
        agent=task.assignment.agent,
        shared=shared,
        prompt=prompt,
        may=tools,
        seconds=reviews.store.settings.review_timeout_seconds * time_share,
    )
    prover = Prover(reviews, work.space, work.rules)
    agent_task = await proof_tools.for_task(prover, agent_task, work.round, task.findings)
    return await reviews.engine.run(
        replace(agent_task, on_first_token=on_first_token if task.holds_back else None, before_submit=before_submit)
    )


async def end(tx: Tx, work: PreparedWork, log: AgentRunLog, *, succeeded: bool, error: str) -> None:
    """`error` is the cause of whatever it left undone, which a task that succeeded can have too."""
    agent, output = work.task.assignment.agent, log.output or {}
    if succeeded:
        await spaces.say(tx, work.space.id, mask(output["summary"].strip()), author=agent)
    if error:
        await spaces.say(tx, work.space.id, to_space("agent_failed", agent=agent, cause=error))
    await work.end(tx, "done" if succeeded else "failed", output, error)
