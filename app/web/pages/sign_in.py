"""Signing in and out, and choosing a workspace."""

import re
import secrets

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.responses import Response

from app.github.api.client import GitHubError, WrongClient
from app.review.views import directory
from app.store import audit
from app.web import rendering, sessions
from app.web.routes import Access, Action, Page
from app.web.visit import View, Visit

PENDING_COOKIE = "quorum_sign_in_"
PENDING_SECONDS = 600


async def use_link(visit: Visit) -> Response:
    if not await sessions.end(visit.services.db, "link", visit.text("token")):
        if visit.session:
            return visit.redirect("/")
        raise HTTPException(401, "link")
    async with visit.services.db.system() as tx:
        await audit.record(tx, "operator", "console.login")
    return _signed_in(visit, await sessions.begin(visit.services.db, "operator"), "/")


async def redirect_to_github(visit: Visit) -> Response:
    """Starts a sign-in. Each attempt has its own cookie, for a second tab, and `state` holds where to return."""
    attempt, verifier = secrets.token_hex(), secrets.token_urlsafe(48)
    state = f"{attempt}.{visit.text('next')[:1000]}"
    response = visit.redirect(visit.people.authorize_url(_callback(visit), state, verifier))
    visit.set_cookie(response, PENDING_COOKIE + attempt, verifier, PENDING_SECONDS)
    response.background = BackgroundTask(rendering.warm)  # while the person is at GitHub
    return response


async def return_from_github(visit: Visit) -> Response:
    attempt, _, destination = visit.text("state").partition(".")
    verifier = visit.request.cookies.get(PENDING_COOKIE + attempt)
    if not (verifier and visit.text("code")):
        raise HTTPException(401, "sign-in")
    try:
        user = await visit.people.sign_in(visit.text("code"), _callback(visit), verifier)
    except GitHubError as error:
        if error.status != 401:
            raise
        raise HTTPException(401, "client" if isinstance(error, WrongClient) else "sign-in") from error
    github_url = visit.services.store.settings.github_url
    token = await sessions.begin(visit.services.db, "maintainer", user.login, user.id, user.token, github_url)
    response = _signed_in(visit, token, destination if re.fullmatch(r"/workspaces[!-~]*", destination) else "/")
    response.delete_cookie(PENDING_COOKIE + attempt)
    return response


async def sign_out(visit: Visit) -> Response:
    assert visit.session
    await sessions.end(visit.services.db, visit.kind, visit.session.token)
    response = visit.redirect("/")
    response.delete_cookie(visit.cookie)
    return response


async def workspaces(visit: Visit) -> View:
    async with visit.services.db.system() as tx:
        known = await directory.workspaces(tx)
    return View("workspaces.html", workspaces=known if visit.console else await visit.people.theirs(visit.user, known))


async def home(visit: Visit) -> Response:
    theirs = (await workspaces(visit)).values["workspaces"]
    return visit.redirect(f"/workspaces/{theirs[0].id}" if len(theirs) == 1 else "/workspaces")


def _callback(visit: Visit) -> str:
    settings = visit.services.store.settings
    if not (visit.services.configured and settings.github_client_id and settings.github_client_secret):
        raise HTTPException(401)
    return f"{visit.origin}/auth/callback"


def _signed_in(visit: Visit, token: str, destination: str) -> Response:
    response = visit.redirect(destination)
    visit.set_cookie(response, visit.cookie, token, sessions.LIFETIMES[visit.kind].total_seconds())
    return response


SHARED = [Page("/workspaces", workspaces, Access.SIGNED_IN, actions={"sign_out": Action(sign_out, Access.SIGNED_IN)})]
CONSOLE = [Page("/login", use_link, Access.ANYONE)]
GATEWAY = [
    Page("/", home, Access.SIGNED_IN),
    Page("/auth/github", redirect_to_github, Access.ANYONE),
    Page("/auth/callback", return_from_github, Access.ANYONE),
]
