import contextlib
import html
import os
import re
import shutil

import httpx2
import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright, expect

from app.web import sessions

expect.set_options(timeout=20_000)
# Chromium draws its own address bar as a web page, which costs more than ours do. Naming any feature replaces
# Playwright's list, so most of that is repeated.
UNUSED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,InitialWebUI,RenderDocument,"
    "AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,PaintHolding,SpareRendererForSitePerProcess"
)
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the first takes a third less CPU time
AXE = Axe().axe_script
LOOKS = {"phone": ("light", 390), "dark": ("dark", 1280), "light": ("light", 1280)}
RULES = {"light": {}, "dark": {"runOnly": ["color-contrast"]}}
OVERFLOW = """async () => {
    if (window.diagram) await new Promise(fitted => requestAnimationFrame(() => requestAnimationFrame(fitted)));
    return document.documentElement.scrollWidth - innerWidth;
}"""


class Person(httpx2.AsyncClient):
    """A browser without the drawing."""

    csrf = None

    async def act(self, path, do, **fields):
        if self.csrf is None:
            self.csrf = "".join(re.findall(r'name="csrf" value="(\w+)"', (await self.get("/workspaces")).text))
        return await self.post(path, data={"csrf": self.csrf, "do": do, **fields})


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


@pytest.fixture(scope="session")
async def browser():
    async with async_playwright() as playwright:
        switches = ["--disable-gpu", f"--disable-features={UNUSED}"]
        async with await playwright.chromium.launch(executable_path=CHROMIUM, args=switches) as browser:
            yield browser


@pytest.fixture
async def page(browser, unstarted):
    """A tab with cookies of its own. A script's error or a breach of the content security policy fails the test."""
    async with await browser.new_context(
        viewport={"width": 1280, "height": 800}, reduced_motion="reduce", ignore_https_errors=True
    ) as context:
        page, faults = await context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
    assert not faults


async def examine(page, name):
    """Gives what axe-core finds, and any sideways scrolling. With SCREENSHOTS=folder it saves pictures too."""
    faults = []
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE)
    for look, (scheme, width) in LOOKS.items():
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 800})
        if await page.evaluate(OVERFLOW) > 0:
            faults.append((name, look, "scrolls sideways"))
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{look}.png", full_page=True, caret="initial")
        if look in RULES:
            options = RULES[look] | {"resultTypes": ["violations"]}
            found = await page.evaluate("async options => (await axe.run(options)).violations", options)
            faults += [(name, look, each["id"], each["nodes"][0]["html"]) for each in found]
    return faults


def hidden(page):
    """What a browser would send back without anyone typing."""
    return {
        name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(.+?)" value="([^"]*)"', page.text)
    }


async def sign_in(page, url, login):
    await page.goto(url)
    await page.get_by_role("link", name="Sign in with GitHub").click()
    await page.get_by_role("button", name=f"Sign in as {login}").click()
    await page.wait_for_url(url)


async def address(story, pull):
    space = await story.space(pull)
    return f"/workspaces/{space.workspace_id}/spaces/{space.id}"
