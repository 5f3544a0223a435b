"""An account that installs the App again gets back what it had set up, and nobody else does."""

import pytest

from app.pipelines import templates
from app.review.storage import lessons
from app.review.workspace import agents, template_actions, workspaces
from app.review.workspace.agents import Agent
from app.review.workspace.settings import WorkspaceSettings
from app.store import layers
from tests.fakes.panel import bug


@pytest.fixture
async def before(story):
    """A workspace with something of each kind, which is then uninstalled."""
    await story.reviewed({"a.py": "a = 1\n"})
    await story.configure(gate="hold")
    async with story.tx() as tx:
        own = {"instructions": "Money is kept in cents."}
        await layers.save(
            tx, story.services.store.vault, WorkspaceSettings, own, actor="a", repository_id=story.repo.id
        )
        await agents.save(tx, Agent(name="dba", title="Database reviewer", persona="", skills=["SQL"]), "a")
        await template_actions.copy(tx, "a", "pr_review")
        await lessons.remember(tx, story.repo.id, "We never sleep in a request.", "a")
        workspace, roster = await workspaces.get(tx), await agents.every(tx)
    await story.after(story.github.uninstall(workspace.id))
    return workspace, roster


@pytest.mark.parametrize("announced", [True, False])
async def test_settings_agents_templates_and_lessons_return_before_the_first_review(story, before, announced):
    story.github.hold = not announced
    await story.after(story.github.install("acme"))
    story.github.hold = False
    pull = await story.after(story.repo.open({"b.py": bug(priority="p1")}))
    assert pull.conclusion == "failure"
    prompt = str(story.model.requests[0].body)
    assert "Money is kept in cents." in prompt and "We never sleep in a request." in prompt
    async with story.tx() as tx:
        assert await agents.every(tx) == before[1]
        assert [each.name for each in await templates.every(tx)] == ["pr_review", "pr_review_copy"]


async def test_only_the_same_account_on_the_same_github_inherits(story, before):
    workspace, db = before[0], story.services.db
    async with db.system() as tx:
        await tx.execute("UPDATE workspaces SET github_url = 'https://git.example'")
    cases = [({"account_id": 987}, 0), ({"github_url": "https://other.example"}, 0), ({"account": "renamed"}, 1)]
    for new_id, (difference, inherited) in enumerate(cases, 10**6):
        async with db.workspace(new_id) as tx:
            same = {"id": new_id, "github_url": "https://git.example"}
            await workspaces.learn(tx, workspace.model_copy(update=same | difference))
            assert await tx.fetchval("SELECT count(*) FROM lessons") == inherited, difference
