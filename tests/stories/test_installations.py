"""Workspaces and repositories follow what owners do on GitHub."""

import asyncio

import pytest

from app.github.mirror import installations
from app.review.storage import rounds
from app.review.views import directory
from app.review.workspace import workspaces
from tests.fakes.panel import panel
from tests.story import until

CLEAN = {"clean.py": "x = 1\n"}


async def known(story):
    """The repositories that are within reach, by account."""
    async with story.services.db.system() as tx:
        found = {workspace.account: workspace.id for workspace in await directory.workspaces(tx)}
    for account, workspace_id in found.items():
        async with story.services.db.workspace(workspace_id) as tx:
            found[account] = [(it.id, it.name) for it in await directory.repositories(tx) if not it.removed_at]
    return found


async def under_review(story):
    async def never(request):
        await asyncio.Event().wait()

    story.model.answer = never
    pull = await story.repo.open(CLEAN)
    await until(lambda: pull.check and story.model.requests)
    story.model.answer = panel
    return pull


async def test_only_admitted_accounts_are_learned_and_a_repository_keeps_its_id(story):
    github, shop = story.github, story.repo
    theirs = github.repository("other/tools")
    await story.after(github.install("other"))
    await story.after(shop.rename("store"))
    assert await known(story) == {"acme": [(shop.id, "store")]}

    await story.services.store.save({"admitted_accounts": ["Other"]}, "operator")
    await installations.refresh(story.services)
    assert (await known(story))["other"] == [(theirs.id, "tools")]

    await story.after(shop.transfer("other"))
    assert await known(story) == {"acme": [], "other": [(shop.id, "store"), (theirs.id, "tools")]}


async def test_without_webhooks_a_refresh_finds_a_renamed_account_and_an_uninstall(story):
    await story.settled()
    github, story.github.webhook_url = story.github, None
    github.accounts["acme-inc"] = account = github.account("acme")
    account.login = story.repo.owner = "acme-inc"
    await installations.refresh(story.services)
    assert await known(story) == {"acme-inc": [(story.repo.id, "shop")]}

    await github.uninstall(story.repo.installation_id)
    await installations.refresh(story.services)
    assert await known(story) == {}


@pytest.mark.parametrize(
    ("away", "back", "title"),
    [
        (
            lambda s: s.github.suspend(s.repo.installation_id),
            lambda s: s.github.unsuspend(s.repo.installation_id),
            "suspended",
        ),
        (lambda s: s.repo.archive(), lambda s: s.repo.archive(False), "archived"),
        (lambda s: s.repo.select(False), lambda s: s.repo.select(), "lost access"),
    ],
    ids=["suspended", "archived", "removed"],
)
async def test_losing_a_repository_calls_off_its_round_and_the_check_says_so_once_it_is_back(story, away, back, title):
    pull = await under_review(story)
    await story.after(away(story))
    assert pull.conclusion is None
    await story.after(back(story))
    assert pull.conclusion == "cancelled" and title in pull.check["output"]["title"]
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert pull.conclusion == "success"


async def test_an_uninstall_calls_off_the_round(story):
    space = await story.space(await under_review(story))
    await story.after(story.github.uninstall(space.workspace_id))
    async with story.services.db.workspace(space.workspace_id) as tx:
        assert (await rounds.latest(tx, space.id)).note == "The App was uninstalled."
        assert (await workspaces.get(tx)).removed_at


async def test_an_accepted_permission_delivers_what_was_refused(unstarted):
    story = unstarted
    story.repo.installation.permissions["checks"] = "read"
    await story.start()
    pull = await story.reviewed(CLEAN)
    assert not pull.checks
    await story.after(story.github.grant(story.repo.installation_id, checks="write"))
    assert [run["conclusion"] for run in pull.checks] == ["success"]
    assert not story.model.requests
