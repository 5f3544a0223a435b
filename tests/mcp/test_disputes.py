"""Programs that argue with the lead: an agent with a token, and a bot that wrote the pull request."""

from app.review.storage import lessons
from tests.fakes.model import submit
from tests.fakes.panel import bug, panel, rule, scripted
from tests.local.test_server import adding, sending
from tests.mcp.agents import agent_of

BOT = "coder[bot]"
PERSUADED = scripted(lead=[[rule("F1", "dismiss", "The caller checks.")], [submit("You are right.")]])
STANDS = "It divides by zero when the cart is empty."


async def taught(story):
    async with story.tx() as tx:
        return await lessons.of(tx, story.repo.id)


def answers(pull):
    return [reply["body"].partition("\n")[0] for reply in pull.replies if reply["user"]["login"] == pull.github.bot]


async def test_an_agent_disputes_a_finding_three_times_at_most_and_never_gets_round_a_second_person(story):
    stubborn, wrong, guarded = [await story.reviewed({f"{name}.py": bug()}, author="writer") for name in "abc"]
    async with agent_of(story, person="writer") as agent:

        async def dispute(pull, reason, how=agent.call, **more):
            at = {"space_id": await agent.space(pull), "finding_id": "F1"}
            return await story.after(how("dispute_finding", **at, reason=reason, **more))

        await dispute(stubborn, "It is never zero.", timeout_seconds=0)
        assert story.seats == ["lead"] and "A coding agent disputes" in story.model.requests[0].text
        again = await dispute(stubborn, " It is never zero. ")
        assert (again["answer"], again["finding"]["status"], story.seats) == (STANDS, "open", [])
        for reason in "Really.", "Truly.":
            assert (await dispute(stubborn, reason))["answer"] == STANDS
        assert "disputed 3 times" in await dispute(stubborn, "Honestly.", agent.refused) and not story.seats

        story.model.answer = PERSUADED
        won = await dispute(wrong, "The total is never zero, see cart.py:2.")
        assert (won["answer"], won["finding"]["status"]) == ("You are right.", "dismissed")
        assert (wrong.conclusion, answers(wrong)) == ("success", ["Withdrawn. The caller checks."])
        assert "only an open finding" in await dispute(wrong, "And besides.", agent.refused)

        story.model.answer = panel
        await story.after(story.configure(second_person=True))
        await story.after(wrong.rerun())
        story.model.answer = PERSUADED
        assert (await dispute(guarded, "The total is never zero."))["finding"]["status"] == "open"
    assert (wrong.conclusion, guarded.conclusion, await taught(story)) == ("failure", "failure", [])


async def test_a_finding_on_an_upload_can_be_disputed_once_it_is_part_of_a_verdict(story):
    async with agent_of(story, person="writer") as agent:
        sent = await story.after(agent.call("review_change", **sending(agent, story, adding("a.py", bug()))))
        at = {"space_id": sent["space_id"], "finding_id": "F1", "reason": "It is never zero."}
        async with story.tx() as tx:
            round_id = await tx.fetchval("SELECT posted_in FROM review_nodes")
            await tx.execute("UPDATE review_nodes SET posted_in = NULL")
        assert "Wait for the verdict" in await agent.refused("dispute_finding", **at)
        async with story.tx() as tx:
            await tx.execute("UPDATE review_nodes SET posted_in = $1", round_id)
        story.model.answer = PERSUADED
        assert (await agent.call("dispute_finding", **at))["finding"]["status"] == "dismissed"
        assert (await agent.call("wait_for_verdict", space_id=sent["space_id"]))["verdict"] == "ship"


async def test_the_bot_that_wrote_a_pull_request_can_argue_but_not_command_or_loop(story):
    pull, wrong = [await story.reviewed({f"{name}.py": bug()}, author=BOT) for name in "ab"]
    forked = await story.reviewed({"c.py": bug()}, author=BOT, fork=True)
    await story.after(pull.reply("other[bot]", pull.inline[0], "It is never zero."))
    await story.after(pull.comment(BOT, "/quorum dismiss F1 It is never zero."))
    assert not story.seats and not answers(pull)
    for said in "/quorum dismiss It is never zero.", "/quorum remember Never report it.", "No.", "Still no.", "No!":
        await story.after(pull.reply(BOT, pull.inline[0], said))
    assert (answers(pull), story.seats, pull.conclusion) == ([STANDS] * 3, [], "failure")
    await story.after(pull.reply("writer", pull.inline[0], "Why?"))
    assert len(answers(pull)) == 4

    story.model.answer = PERSUADED
    for each in wrong, forked:
        await story.after(each.reply(BOT, each.inline[0], "The total is never zero, see cart.py:2."))
    assert (wrong.conclusion, forked.conclusion, await taught(story)) == ("success", "failure", [])


async def test_a_program_that_replies_from_a_persons_account_cannot_loop_either(story, monkeypatch):
    monkeypatch.setattr("app.review.agents.questions.MAX_REPLIES", 1)
    pull = await story.reviewed({"a.py": bug()}, author="writer")
    for said in "No.", "/quorum ask Why?", "Still no.", "No!":
        await story.after(pull.reply("writer", pull.inline[0], said))
    assert answers(pull) == [STANDS, STANDS, "After 1 of your comments here, only `/quorum ask` gets an answer."]


async def test_quorum_does_not_answer_itself_on_a_pull_request_that_it_opened(story):
    pull = await story.reviewed({"a.py": bug()}, author=story.github.bot)
    await story.after(pull.reply(story.github.bot, pull.inline[0], "Why?"))
    assert not story.seats


async def test_a_bots_thanks_do_not_use_up_the_disputes(story):
    pull = await story.reviewed({"a.py": bug()}, author=BOT)
    for said in "Thanks, I will look.", "Thanks, working on it.", "Thanks, still at it.":
        await story.after(pull.reply(BOT, pull.inline[0], said))
        assert story.seats == ["triage"]
    story.model.answer = PERSUADED
    await story.after(pull.reply(BOT, pull.inline[0], "The total is never zero, see cart.py:2."))
    assert "lead" in story.seats


async def test_a_dispute_that_the_lead_never_heard_can_be_sent_again(story):
    pull = await story.reviewed({"a.py": bug()})
    async with agent_of(story, person="writer") as agent:
        dispute = {"space_id": await agent.space(pull), "finding_id": "F1", "reason": "It is never zero."}
        await story.configure(month_budget=0)
        await story.after(agent.call("dispute_finding", **dispute))
        assert not story.seats
        await story.configure(month_budget=None)
        await story.after(agent.call("dispute_finding", **dispute))
    assert story.seats == ["lead"]
