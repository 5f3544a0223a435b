"""Every page, in both themes and on a phone. With SCREENSHOTS=folder it also saves a picture of each."""

import pytest

from app.web import sessions
from tests.web.conftest import address, examine, sign_in
from tests.web.shop import furnish

SWAP = """async path => {
    const response = await fetch(path);
    await htmx.swap({text: await response.text(), target: document.body, sourceElement: document.body});
    return response.status;
}"""


@pytest.mark.parametrize("wire", ["anthropic"])  # a model with a price
@pytest.mark.timeout(300)
@pytest.mark.balanced
async def test_every_page_is_accessible_and_fits_a_phone(story, page):
    pull = await furnish(story)
    console, here = story.front.urls["console"], await address(story, pull)
    base, run = f"/workspaces/{story.repo.installation_id}", (await story.findings(pull))[0].run_id
    paths = {
        "pulls": base,
        "open": f"{base}/open",
        "left-behind": f"{base}/left-behind",
        "new-pull": f"{base}/new-pull",
        "overview": here,
        "review": f"{here}/review",
        "space": f"{here}/space",
        "observability": f"{base}/observability",
        "transcript": f"{base}/observability/runs/{run}",
        "insights": f"{base}/insights",
        "general": f"{base}/settings",
        "repositories": f"{base}/settings/repositories",
        "repository": f"{base}/settings/repositories/{story.repo.id}",
        "linked": f"{base}/settings/repositories/{story.repo.id}/linked",
        "agents": f"{base}/settings/agents?role=reviewer",
        "agent": f"{base}/settings/agents/qa",
        "lessons": f"{base}/settings/lessons",
        "tokens": f"{base}/settings/tokens",
        "audit": f"{base}/settings/audit",
        "workspaces": "/workspaces",
        "missing": "/nothing",
    }
    console_paths = {
        "setup": "/setup?step=1",
        "model": "/setup?step=2",
        "instance": "/settings",
        "health": "/health",
    }
    await page.goto(story.url)
    faults = await examine(page, "door")
    await sign_in(page, f"{story.url}/workspaces", "maintainer")
    faults += await tour(page, paths)
    await page.goto(f"{console}/login?token={await sessions.begin(story.services.db, 'link')}")
    faults += await tour(page, console_paths)
    assert not faults


async def tour(page, paths):
    """Each page replaces the body of the one before, since axe-core takes longer to load and warm up than to run."""
    faults = []
    for name, path in paths.items():
        assert await page.evaluate(SWAP, path) == (404 if name == "missing" else 200), name
        if name == "health":
            await page.get_by_role("heading", name="Credentials").wait_for()
        faults += await examine(page, name)
    return faults
