"""A level that someone asks for on a pull request."""

import asyncio

import pytest

from tests.fakes.model import Reply
from tests.fakes.panel import report, scripted
from tests.mcp.agents import agent_of


@pytest.mark.parametrize(
    ("rules", "asked", "adds"),
    [
        ("path_levels: {'auth/**': thorough}", "light", False),
        ("level: auto", "balanced", True),
    ],
)
async def test_a_level_that_is_asked_for_only_adds_to_what_the_base_branch_owes(story, rules, asked, adds):
    story.repo.advance({".github/quorum.yml": rules})
    story.model.answer = scripted(security=lambda _: Reply(status=404))
    pull = await story.reviewed({"auth/login.py": "a = 1\n"})
    await story.after(pull.comment("writer", f"/quorum review {asked}"))
    assert pull.conclusion == "action_required" and "- Not read by security: `auth/login.py`." in pull.page
    assert set(story.seats) == ({"qa", "architect", "security"} if adds else {"security"})
    told = f"The level `{asked}` adds nothing"
    assert (told in pull.page, told in pull.comments[-1]["body"]) == (not adds, not adds)


@pytest.mark.parametrize("more", ["security", "thorough"])
async def test_a_token_cannot_take_back_what_a_maintainer_asked_for(story, more):
    pull = await story.reviewed({"a.py": "a = 1\n"})
    finds = scripted(security=[[report("a.py", "a = 1", "Check the tenant")]])
    asked, let_go = asyncio.Event(), asyncio.Event()

    async def slowly(request):
        if request.seat == "security":
            asked.set()
            await let_go.wait()
        return finds(request)

    story.model.answer = slowly
    await pull.comment("maintainer", f"/quorum review {more}")
    await asked.wait()
    async with agent_of(story, person="writer") as agent:
        await agent.call("start_review", space_id=await agent.space(pull), level="light")
    let_go.set()
    await story.settled()
    assert pull.conclusion == "failure"
