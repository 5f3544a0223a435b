import contextlib
import re
import shutil

import httpx2
import pytest
from playwright.async_api import async_playwright, expect

from app.review import spaces
from app.web import sessions

expect.set_options(timeout=20_000)


class Person(httpx2.AsyncClient):
    """A browser without the drawing."""

    async def act(self, path, do, **fields):
        page = await self.get("/workspaces")
        csrf = re.search(r'name="csrf" value="(\w+)"', page.text)
        return await self.post(path, data={"csrf": csrf[1] if csrf else "", "do": do, **fields})


@pytest.fixture
async def person(unstarted):
    """Gives someone who has signed in with GitHub, "operator" on the console, or with None a visitor."""
    story = unstarted
    async with contextlib.AsyncExitStack() as stack:

        async def arrive(login, console=False):
            console = console or login == "operator"
            url = story.front.urls["console" if console else "gateway"]
            client = await stack.enter_async_context(Person(base_url=url, verify=False, trust_env=False, timeout=20))
            if login == "operator":
                await client.get("/login", params={"token": await sessions.begin(story.services.db, "link")})
            elif login:
                at_github = (await client.get("/auth/github")).headers["location"]
                await client.get((await client.post(at_github, data={"login": login})).headers["location"])
            return client

        yield arrive


@pytest.fixture
async def page(unstarted):
    """A tab in Chromium. A script's error or a breach of the content security policy fails the test."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = await browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
        await browser.close()
        assert not faults


async def sign_in(page, url, login):
    await page.goto(url)
    await page.get_by_role("link", name="Sign in with GitHub").click()
    await page.get_by_role("button", name=f"Sign in as {login}").click()
    await page.wait_for_url(url)


async def address(story, pull):
    async with story.services.db.workspace(pull.repo.installation_id) as tx:
        space = await spaces.find(tx, pull.repo.id, pull.number)
    return f"/workspaces/{space.workspace_id}/spaces/{space.id}"
