"""Diffs that an agent sends for review."""

import pytest

from app.github.mirror import installations
from app.review.actions.local_actions import _price
from tests.fakes.panel import bug
from tests.local.test_server import adding, sending
from tests.mcp.agents import agent_of
from tests.repos import Repo


async def test_an_account_that_is_no_longer_admitted_gets_no_review(story):
    repo, store = story.github.repository("other/app"), story.services.store
    await store.save({"admitted_accounts": "other"}, "operator")
    await installations.refresh(story.services)
    async with agent_of(story, repo) as agent:
        await store.save({"admitted_accounts": ""}, "operator")
        await installations.refresh(story.services)
        change = agent.names(repo) | {"branch": "mine", "parent_sha": repo.main, "diff": adding("a.py", bug())}
        await story.after(agent.client.call_tool("review_change", change))
    assert story.seats == []


@pytest.mark.parametrize(
    ("diff", "cause"),
    [
        (adding("a.py", f"total = 1\n+{bug()}"), "more lines than its header says"),
        (adding("src/auth.py", bug()).replace(" a/", " ").replace(" b/", " "), "no prefixes"),
    ],
    ids=["a miscounted hunk", "diff.noprefix"],
)
async def test_a_diff_that_git_would_misread_is_refused(story, diff, cause):
    async with agent_of(story) as agent:
        sent = await agent.client.call_tool("review_change", sending(agent, story, diff))
    assert sent.is_error and cause in sent.content[0].text


@pytest.mark.parametrize(
    "model",
    [
        "azure:prod=gpt-5.4",
        "openrouter:openai/gpt-5.4",
        "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock:arn:aws:bedrock:eu-west-1:1:application-inference-profile/x=anthropic.claude-sonnet-4-5-20250929-v1:0",
    ],
)
def test_an_estimate_has_the_price_that_the_bill_has(model):
    assert _price(model, 100_000, 50_000, 5000)


async def test_a_series_from_format_patch_is_taken(story, tmp_path):
    work = Repo(tmp_path / "laptop", bare=False)
    work.git("fetch", str(story.repo.history.path), story.repo.main)
    tip = work.commit(work.commit(story.repo.main, {"a.py": "a = 1\n"}), {"b.py": "b = 1\n"})
    diff = work.git("format-patch", "--stdout", f"{story.repo.main}..{tip}") + "\n"
    async with agent_of(story) as agent:
        sent = await story.after(agent.client.call_tool("review_change", sending(agent, story, diff)))
    assert not sent.is_error, sent.content[0].text


async def test_the_apps_owner_gets_a_review_after_it_is_renamed(story):
    await story.settled()
    async with agent_of(story) as agent:
        github = story.github
        github.accounts["acme-inc"] = account = github.account("acme")
        account.login = story.repo.owner = github.owner = "acme-inc"
        github.names["acme-inc/shop"] = story.repo
        await installations.refresh(story.services)
        change = sending(agent, story, adding("a.py", "a = 1\n")) | {"repo_owner": "acme-inc"}
        sent = await story.after(agent.client.call_tool("review_change", change))
    assert not sent.is_error, sent.content[0].text
