"""Questions about a pull request or a finding, which an agent answers from the code."""

from pydantic import BaseModel

from app.engine import run_logs
from app.engine.task import AgentTask
from app.engine.tools import Call, ToolError
from app.review.findings import rulings
from app.review.findings.rulings import Decision
from app.review.panel.agent_tasks import TaskMaker
from app.review.proofs import equipment
from app.review.proofs.prover import Prover
from app.review.records import nodes, posts, spaces
from app.review.records.ground import Ground
from app.review.records.nodes import Priority, ReviewNode, Ruling
from app.review.records.rounds import Request
from app.review.records.seats import Dossier
from app.review.records.spaces import Space
from app.review.round import dossier, judging
from app.review.round.grounding import lay_ground
from app.review.round.services import ReviewServices
from app.review.text.wording import phrase, to_model, to_space
from app.review.workspace.agents import LEAD
from app.source.diff.parts import split
from app.source.secrets.masking import mask
from app.store import audit
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue.jobs import Job, enqueue

MAX_QUESTION_CHARACTERS = 10_000
REMEMBERED_MESSAGES = 10
MAX_LISTED = 50
DIFF_CHARACTERS = 40_000


class Answer(Job):
    priority = 3

    workspace_id: int
    question_id: int


class Asked(BaseModel):
    by: str
    text: str
    trusted: bool = True  # only someone with write access can argue a finding away
    node: int | None = None
    on_github: bool = False
    thread: int | None = None
    implied: bool = False  # it may ask nothing, so the agent can keep silent
    wants_proof: bool = False  # of the finding


class Brief(BaseModel):
    """Kept, so that a resumed run sends what it sent before."""

    ground: Ground
    shared: str
    assignment: str


class Question(BaseModel):
    id: int
    space_id: int
    run_id: int
    asked: Asked
    prepared: Brief | None
    answered: bool


async def ask(tx: Tx, space_id: int, asked: Asked) -> None:
    """The answer arrives in the space, and on GitHub if the question came from there."""
    asked.text = mask(asked.text.strip())
    if not 0 < len(asked.text) <= MAX_QUESTION_CHARACTERS:
        raise Refused(f"A question needs some text, of {MAX_QUESTION_CHARACTERS:,} characters at most.")
    space = await spaces.locked(tx, space_id)
    if asked.node is not None:
        await nodes.get(tx, space.id, asked.node)
    await audit.record(tx, asked.by, "review.ask", repository_id=space.repository_id, pr_number=space.number)
    await spaces.say(tx, space.id, asked.text, author=asked.by, node=asked.node)
    question_id = await tx.fetchval(
        "INSERT INTO questions (space_id, asked) VALUES ($1, $2) RETURNING id", space.id, asked
    )
    run_id = await run_logs.create(tx, agent=LEAD, account=question_id)
    await tx.execute("UPDATE questions SET run_id = $2 WHERE id = $1", question_id, run_id)
    await enqueue(tx, Answer(workspace_id=space.workspace_id, question_id=question_id))


async def answer(reviews: ReviewServices, job: Answer) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if (question := await _find(tx, job.question_id)) is None or question.answered:
            return
        space = await spaces.get(tx, question.space_id)
    brief = question.prepared or await _brief(reviews, space, question)
    await reviews.engine.run(await _task(reviews, space, question, brief))
    async with reviews.db.workspace(job.workspace_id) as tx:
        await _deliver(tx, question)


async def give_up(reviews: ReviewServices, job: Answer, error: Exception) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if question := await _find(tx, job.question_id):
            await run_logs.fail(tx, question.run_id, to_space("gave_up", error=error))
            await _deliver(tx, question)


async def _find(tx: Tx, question_id: int) -> Question | None:
    row = await tx.fetchrow("SELECT * FROM questions WHERE id = $1", question_id)
    return Question(**row) if row else None


async def _deliver(tx: Tx, question: Question) -> None:
    asked = question.asked
    space, log = await spaces.locked(tx, question.space_id), await run_logs.get(tx, question.run_id)
    if not await tx.fetchval(
        "UPDATE questions SET answered = true WHERE id = $1 AND NOT answered RETURNING true", question.id
    ):
        return
    text = mask((log.output or {}).get("summary", "")).strip()
    # If the agent failed, only someone who plainly asked is told so.
    if asked.implied and not text.strip("\"'") and (log.output is not None or "?" not in asked.text):
        return
    text = text or to_space("no_answer", cause=log.detail)
    await spaces.say(tx, space.id, text, author=log.agent, node=asked.node)
    node = await nodes.get(tx, space.id, asked.node) if asked.node else None
    told_of_withdrawal = node and node.threaded and node.answered and node.ruling and node.ruling.run_id == log.id
    if asked.on_github and not told_of_withdrawal:
        body = phrase("comments.j2", "answer", asked=asked, text=text, node=node)
        stated = {node.number: node.status} if node else {}
        await posts.put(tx, space, posts.Reply(space_id=space.id, body=body, thread=asked.thread, holds_while=stated))


async def _brief(reviews: ReviewServices, space: Space, question: Question) -> Brief:
    ground, change = await lay_ground(reviews, space, Request())
    asked = question.asked
    async with reviews.db.workspace(space.workspace_id) as tx:
        known, messages = await nodes.of(tx, space.id), await spaces.messages(tx, space.id)
    node = known[asked.node - 1] if asked.node else None
    hunks = [hunk for hunk in change.hunks if node is None or hunk.path == node.place.path]
    said = [m for m in messages if m.author and m.text and m.node == asked.node and m.text != asked.text]
    shared = await dossier.build(ground, change, next(iter(split(hunks, DIFF_CHARACTERS)), []), [])
    brief = Brief(
        ground=ground,
        shared=shared.text,
        assignment=to_model(
            "answer",
            agent=LEAD,
            asked=asked,
            node=node,
            others=[] if node else [each for each in known if each.stands or each.answered][-MAX_LISTED:],
            may_withdraw=node is not None and _may_withdraw(asked, ground, node),
            head=ground.head,
            conversation=said[-REMEMBERED_MESSAGES:],
        ),
    )
    async with reviews.db.workspace(space.workspace_id) as tx:
        query = "UPDATE questions SET prepared = coalesce(prepared, $2) WHERE id = $1 RETURNING prepared"
        return Brief(**await tx.fetchval(query, question.id, brief))


async def _task(reviews: ReviewServices, space: Space, question: Question, brief: Brief) -> AgentTask:
    asked, ground = question.asked, brief.ground

    async def withdraw(decision: Decision, call: Call) -> str:
        if (number := rulings.number_of(decision.node)) != asked.node:
            raise ToolError(to_model("not_on_docket", docket=[asked.node]))
        reason = mask(decision.reason).strip()[: rulings.MAX_REASON_CHARACTERS]
        ruling = Ruling(by=LEAD, reason=reason, sha=ground.head, run_id=call.run_id, turn=call.turn)
        async with reviews.db.workspace(space.workspace_id) as tx:
            now, node = await spaces.locked(tx, space.id), await nodes.get(tx, space.id, number)
            lowers = decision.ruling == "confirm" and node.priority.graver_than(decision.priority or node.priority)
            if not (decision.ruling == "dismiss" or lowers) or node.status != "open":
                return to_model("ruled", node=node)
            # The agent must have read the present head, and a round must have laid it out for the ruling to rest on.
            inventory = await judging.inventory_now(tx, now) if now.head_sha == ground.head else None
            if inventory is None or not _may_withdraw(asked, ground, node):
                raise ToolError(to_model("cannot_withdraw"))
            told = await rulings.Hearing(tx, now, ground, inventory).rule(node, decision, ruling, None)
            action = "review.lower" if lowers else "review.withdraw"
            await audit.record(tx, asked.by, action, repository_id=now.repository_id, pr_number=now.number, node=number)
            await judging.judge(tx, now)
        return told

    task = TaskMaker(reviews, space, ground, await reviews.change(space, ground), withdraw).task(
        run_id=question.run_id,
        account=question.id,
        agent=LEAD,
        dossier=Dossier(text=brief.shared),
        assignment=brief.assignment,
        may=[rulings.RULE_ON_REVIEW_NODE] if asked.trusted and asked.node else [],
        seconds=reviews.store.settings.review_timeout_seconds,
    )
    return await equipment.for_question(Prover(reviews, space, ground), task, asked.node if asked.wants_proof else None)


def _may_withdraw(asked: Asked, ground: Ground, node: ReviewNode) -> bool:
    """A withdrawal is the lead's ruling, whoever argued for it. So it is no use where a person's word is needed."""
    still_fails = node.proof is not None and node.proof.still_fails(ground.head)
    needs_second_person = ground.settings.second_person and node.priority == Priority.P0
    return asked.trusted and not (asked.wants_proof or node.reopened or still_fails or needs_second_person)
