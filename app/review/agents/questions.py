"""Has an agent respond to what people write about a pull request or a finding."""

from app.engine import run_logs
from app.engine.task import AgentTask, Layers
from app.engine.tools import Call, ToolError
from app.review import loading
from app.review.agents import context, setup
from app.review.agents.lookups import Lookups
from app.review.core import transitions
from app.review.core.forms import RULE_ON_REVIEW_NODE, Decision, number_of
from app.review.core.rulings import needs_a_person
from app.review.findings import deciding
from app.review.findings.linked import Linked
from app.review.proofs import proof_tools
from app.review.proofs.prover import Prover
from app.review.reconcile import reconcile
from app.review.round import rules_loader
from app.review.services import ReviewServices
from app.review.storage import budgets, findings, lessons, posts, questions, spaces
from app.review.storage.findings import Finding
from app.review.storage.questions import Answer, Asked, Prompt, Question, Triage
from app.review.storage.rounds import Request
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.text.wording import phrase, to_model, to_space
from app.review.workspace import agents, settings
from app.review.workspace.agents import LEAD
from app.source.diff.parts import split
from app.source.secrets.masking import mask
from app.store import audit
from app.store.database import Tx
from app.store.errors import Refused
from app.store.queue.jobs import first_time

MAX_QUESTION_CHARACTERS = 10_000
MAX_DISPUTES = 3  # of one finding, so that two programs cannot argue for ever
MAX_REPLIES = 10  # from one account on one subject, likewise: a program can use a person's account
REMEMBERED_MESSAGES = 10
MAX_LISTED = 50
DIFF_CHARACTERS = 40_000
TRIAGE_SECONDS = 120


async def ask(tx: Tx, space_id: int, asked: Asked) -> None:
    """The answer arrives in the space, and on GitHub if the question came from there."""
    asked.text = mask(asked.text.strip())
    if not 0 < len(asked.text) <= MAX_QUESTION_CHARACTERS:
        raise Refused(f"A question needs some text, of {MAX_QUESTION_CHARACTERS:,} characters at most.")
    space = await spaces.locked(tx, space_id)
    if asked.finding is not None:
        await findings.get(tx, space.id, asked.finding)
    await audit.record(tx, asked.by, "review.ask", repository_id=space.repository_id, pr_number=space.number)
    await spaces.say(tx, space.id, asked.text, author=asked.by, finding=asked.finding)
    said = sum((each.author, each.finding) == (asked.by, asked.finding) for each in await spaces.messages(tx, space.id))
    if not asked.implied or said <= MAX_REPLIES:
        await questions.add(tx, space, asked, "needs_answer" if asked.implied else None)
    elif await first_time(tx, "enough replies", f"{space.id} {asked.finding} {asked.by}"):
        body = phrase("comments.j2", "enough_replies", limit=MAX_REPLIES)
        await posts.put(tx, space, posts.Reply(space_id=space.id, body=body, thread=asked.thread))


async def dispute(tx: Tx, space_id: int, asked: Asked) -> None:
    """Gives the lead a program's reasons against a finding. The same reasons twice running are heard once."""
    assert asked.finding
    space, finding = await spaces.locked(tx, space_id), await findings.get(tx, space_id, asked.finding)
    heard = [each.asked for each in await questions.disputes(tx, space_id, finding.number, only_heard=True)]
    if heard and (heard[-1].by, heard[-1].text) == (asked.by, mask(asked.text.strip())):
        return
    if space.state != "open":
        raise Refused(f"This pull request is {space.state}.")
    if finding.status != "open":
        raise Refused(f"{finding.id} is {finding.status}, and only an open finding can be disputed.")
    if finding.posted_in is None:  # `second_person` undoes a lowering only once the finding is posted
        raise Refused(f"{finding.id} is not posted yet. Wait for the verdict.")
    if len(heard) >= MAX_DISPUTES:
        raise Refused(f"{finding.id} has been disputed {MAX_DISPUTES} times. Fix it, or leave it to a maintainer.")
    await ask(tx, space_id, asked.model_copy(update={"dispute": True}))


async def answer(reviews: ReviewServices, job: Answer) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if (question := await questions.unanswered(tx, job.question_id)) is None:
            return
        space = await spaces.get(tx, question.space_id)
    prompt = question.prepared or await _prompt(reviews, space, question)
    await reviews.engine.run(await _agent_task(reviews, space, question, prompt))
    await conclude(reviews, job)


async def conclude(reviews: ReviewServices, job: Answer, error: Exception | None = None) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if question := await questions.close(tx, job.question_id, error):
            await _deliver(tx, question)


async def _deliver(tx: Tx, question: Question) -> None:
    asked = question.asked
    space, log = await spaces.locked(tx, question.space_id), await run_logs.get(tx, question.run_id)
    text = mask((log.output or {}).get("summary", "")).strip()
    if asked.implied and log.output is not None and not text.strip("\"'"):
        return
    text = text or to_space("no_answer", cause=log.detail)
    await spaces.say(tx, space.id, text, author=log.agent, finding=asked.finding)
    finding = await findings.get(tx, space.id, asked.finding) if asked.finding else None
    told_of_withdrawal = (
        finding and finding.threaded and finding.answered and finding.ruling and finding.ruling.run_id == log.id
    )
    if asked.on_github and not told_of_withdrawal:
        body = phrase("comments.j2", "answer", asked=asked, text=text, finding=finding)
        stated = {finding.number: finding.status} if finding else {}
        await posts.put(tx, space, posts.Reply(space_id=space.id, body=body, thread=asked.thread, holds_while=stated))


async def _prompt(reviews: ReviewServices, space: Space, question: Question) -> Prompt:
    asked = question.asked
    rules, change = await rules_loader.load(reviews, space, Request(by=asked.by))
    async with reviews.db.workspace(space.workspace_id) as tx:
        known, messages = await findings.of(tx, space.id), await spaces.messages(tx, space.id)
    finding = known[asked.finding - 1] if asked.finding else None
    hunks = [hunk for hunk in change.hunks if finding is None or hunk.path == finding.place.path]
    said = [m for m in messages if m.author and m.text and m.finding == asked.finding and m.text != asked.text]
    shared = await context.build(rules, change, next(iter(split(hunks, DIFF_CHARACTERS)), []), [])
    prompt = Prompt(
        rules=rules,
        shared=shared.text,
        assignment=to_model(
            "answer",
            agent=LEAD,
            asked=asked,
            finding=finding,
            others=[] if finding else [each for each in known if each.active or each.answered][-MAX_LISTED:],
            may_withdraw=finding is not None and _may_withdraw(asked, rules, finding),
            rules=rules,
            conversation=said[-REMEMBERED_MESSAGES:],
        ),
    )
    async with reviews.db.workspace(space.workspace_id) as tx:
        return await questions.keep_prompt(tx, question.id, prompt)


async def _agent_task(reviews: ReviewServices, space: Space, question: Question, prompt: Prompt) -> AgentTask:
    asked, rules = question.asked, prompt.rules

    async def rule(decision: Decision, call: Call) -> str:
        if (number := number_of(decision.node)) != asked.finding:
            raise ToolError(to_model("not_yours", to_verify=[asked.finding]))
        async with reviews.db.workspace(space.workspace_id) as tx:
            now, finding = await spaces.locked(tx, space.id), await findings.get(tx, space.id, number)
            if asked.wants_proof:
                await findings.save(tx, transitions.judge_proof(finding, decision.unrelated_proof))
            priority = decision.priority or finding.priority
            lowers = decision.ruling == "confirm" and finding.priority.graver_than(priority)
            if not (decision.ruling == "dismiss" or lowers) or finding.status != "open":
                return to_model("ruled", finding=finding, decision=decision, head=rules.head)
            # The agent must have read the present head, and a round must have prepared it for the ruling to rest on.
            change = await loading.change_now(tx, now) if now.head_sha == rules.head else None
            if change is None or not _may_withdraw(asked, rules, finding):
                raise ToolError(to_model("cannot_withdraw"))
            told = await deciding.apply(tx, now, rules, change, finding, decision, call, None)
            about = {"pr_number": now.number, "finding": number}
            action = "review.lower" if lowers else "review.withdraw"
            await audit.record(tx, asked.by, action, repository_id=now.repository_id, **about)
            await reconcile(tx, now)
        return told

    linked = Linked(reviews, space, rules.readable_links) if rules.readable_links else None
    task = setup.agent_task(
        rules,
        Lookups(reviews.db, space, await reviews.change(space, rules), linked),
        {RULE_ON_REVIEW_NODE: rule} if asked.trusted and asked.finding else {},
        run_id=question.run_id,
        charged_to=question.id,
        agent=LEAD,
        shared=prompt.shared,
        prompt=prompt.assignment,
        seconds=reviews.store.settings.review_timeout_seconds,
    )
    to_prove = asked.finding if asked.wants_proof else None
    return await proof_tools.for_question(Prover(reviews, space, rules), task, to_prove)


def _may_withdraw(asked: Asked, rules: Rules, finding: Finding) -> bool:
    """A withdrawal is the lead's ruling, whoever argued for it."""
    return asked.trusted and not (asked.wants_proof or needs_a_person(finding, rules, None))


async def triage(reviews: ReviewServices, job: Triage) -> None:
    """One short model call, with no diff: whether a reply needs an answer, or a dismissal's reason states a rule."""
    async with reviews.db.workspace(job.workspace_id) as tx:
        if (question := await questions.unanswered(tx, job.question_id)) is None:
            return
        space, asked = await spaces.get(tx, question.space_id), question.asked
        finding = await findings.get(tx, space.id, asked.finding) if asked.finding else None
        said = [m for m in await spaces.messages(tx, space.id) if m.author and m.finding == asked.finding]
        limits = await settings.in_force(tx, space.repository_id, {})
        model = next((agent.model for agent in await agents.every(tx) if agent.name == agents.LEAD), None)
    prompt = phrase("triage.j2", job.decides, asked=asked, finding=finding, conversation=said)
    budget = budgets.budget(reviews.db, space, question.id, limits, TRIAGE_SECONDS, steps=1)
    task = AgentTask(job.workspace_id, question.run_id, model, Layers(), "", prompt, [], frozenset(), budget)
    await reviews.engine.run(task)
    await conclude_triage(reviews, job)


async def conclude_triage(reviews: ReviewServices, job: Triage, error: Exception | None = None) -> None:
    """Without a plain yes or no, a reply is answered and a reason teaches nothing."""
    async with reviews.db.workspace(job.workspace_id) as tx:
        if (question := await questions.close(tx, job.question_id, error)) is None:
            return
        space = await spaces.locked(tx, question.space_id)
        output = (await run_logs.get(tx, question.run_id)).output or {}
        decision = output.get("summary", "").strip(" \n.\"'").lower()
        if job.decides == "needs_answer" and decision != "no":
            await questions.add(tx, space, question.asked)
        if job.decides == "states_rule" and decision == "yes" and await lessons.may_teach_repositories(tx):
            await _teach(tx, space, question.asked)


async def _teach(tx: Tx, space: Space, reason: Asked) -> None:
    """Makes a lesson of the reason, unless its dismissal was undone while the model decided."""
    assert reason.finding
    finding = await findings.get(tx, space.id, reason.finding)
    if finding.status != "dismissed" or not finding.ruling or finding.ruling.reason != reason.text:
        return
    await lessons.forget_dismissal(tx, space.repository_id, space.number, finding.number)
    lesson = await lessons.remember(tx, space.repository_id, reason.text, reason.by, space.number, finding)
    await spaces.say(tx, space.id, to_space("taught", lesson=lesson), finding=finding.number)
    body = phrase("comments.j2", "remembered", lesson=lesson)
    reply = posts.Reply(space_id=space.id, body=body, finding=finding, holds_while={finding.number: "dismissed"})
    await posts.put(tx, space, reply)
