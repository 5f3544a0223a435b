"""The pages that a person passes through: creating the App, installing it, and signing in."""

import base64
import hashlib
import json
import secrets
from html import escape
from urllib.parse import urlencode

import httpx2
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route


def _page(title, form, action=""):
    return HTMLResponse(
        f'<!doctype html><html lang="en"><title>{escape(title)}</title><main><h1>{escape(title)}</h1>'
        f'<form method="post" action="{escape(action)}">{form}</form></main></html>'
    )


def _buttons(verb, logins):
    return "".join(f'<button name="login" value="{escape(login)}">{verb} {escape(login)}</button> ' for login in logins)


def _redirect(url, **query):
    given = {name: value for name, value in query.items() if value is not None}
    return RedirectResponse(str(httpx2.URL(url).copy_merge_params(given)), 302)


def _new_code(github, kind, seconds, **facts):
    code = secrets.token_hex(10)
    github.codes[kind, code] = facts | {"expires_at": github.now() + seconds}
    return code


def redeem(github, kind, code):
    facts = github.codes.pop((kind, code), None)
    return facts if facts and facts["expires_at"] > github.now() else None


async def create_app(request):
    github, form = request.app.state.github, await request.form()
    manifest = json.loads(form["manifest"])
    hook = manifest.get("hook_attributes")
    if not manifest.get("url") or (hook is not None and not hook.get("url")):
        return PlainTextResponse('Invalid GitHub App configuration: "url" was not supplied.', 422)
    if manifest.get("default_events") and not hook:
        return PlainTextResponse("Invalid GitHub App configuration: hook url cannot be blank.", 422)
    if "name" not in form:
        fields = (
            f'<input type="hidden" name="manifest" value="{escape(form["manifest"])}">'
            f'<label>GitHub App name <input name="name" value="{escape(manifest.get("name", ""))}"></label> '
        )
        return _page("Register new GitHub App", f"{fields}<button>Create GitHub App</button>", str(request.url))
    github.manifest = {
        "default_permissions": {},
        "default_events": [],
        "callback_urls": [],
        **manifest,
        "name": form["name"],
    }
    github.owner = github.account(request.path_params.get("org", "maintainer"), "Organization").login
    github.webhook_url = hook["url"] if hook and hook.get("active", True) else None
    code = _new_code(github, "manifest", 3600)
    return _redirect(manifest["redirect_url"], code=code, state=request.query_params.get("state"))


async def install_app(request):
    github = request.app.state.github
    if request.path_params["slug"] != github.slug:
        return PlainTextResponse("Not Found", 404)
    if request.method == "GET":
        others = [account.login for account in github.accounts.values() if account.type == "Organization"]
        logins = dict.fromkeys([github.owner, *(others if github.manifest.get("public") else [])])
        return _page(f"Install {github.manifest['name']}", _buttons("Install on", logins))
    installation_id = await github.install((await request.form())["login"])
    if setup_url := github.manifest.get("setup_url"):
        state = request.query_params.get("state")
        return _redirect(setup_url, installation_id=installation_id, setup_action="install", state=state)
    return _page("Installed", "")


async def authorize(request):
    """Any callback will do, unless the App's manifest has registered some."""
    github, query = request.app.state.github, request.query_params
    if query.get("client_id") != github.client_id:
        return PlainTextResponse("Not Found", 404)
    callback = query.get("redirect_uri")
    if not callback or callback not in github.manifest.get("callback_urls", [callback]):
        return PlainTextResponse("The redirect_uri is not associated with this application.", 400)
    if "code_challenge" in query and query.get("code_challenge_method") != "S256":
        return PlainTextResponse("code_challenge_method must be S256.", 400)
    if request.method == "GET":
        people = [account.login for account in github.accounts.values() if account.type == "User"]
        return _page("Sign in to GitHub", _buttons("Sign in as", people))
    login = (await request.form())["login"]
    code = _new_code(github, "oauth", 600, login=login, callback=callback, challenge=query.get("code_challenge"))
    return _redirect(callback, code=code, state=query.get("state"))


async def access_token(request):
    """A failure is a 200 too, and the answer is a form unless JSON was asked for."""
    github = request.app.state.github
    sent = await (request.json() if "json" in request.headers.get("content-type", "") else request.form())
    facts = redeem(github, "oauth", sent.get("code"))
    digest = hashlib.sha256(sent.get("code_verifier", "").encode()).digest()
    if (sent.get("client_id"), sent.get("client_secret")) != (github.client_id, github.client_secret):
        reply = {"error": "incorrect_client_credentials", "error_description": "The client id or secret is incorrect."}
    elif not facts or facts["challenge"] not in (None, base64.urlsafe_b64encode(digest).decode().rstrip("=")):
        reply = {"error": "bad_verification_code", "error_description": "The code passed is incorrect or expired."}
    elif sent.get("redirect_uri", facts["callback"]) != facts["callback"]:
        reply = {"error": "redirect_uri_mismatch", "error_description": "The redirect_uri does not match."}
    else:
        reply = {"access_token": github.sign_in(facts["login"]), "token_type": "bearer", "expires_in": 8 * 3600}
    if "application/json" in request.headers.get("accept", ""):
        return JSONResponse(reply)
    return Response(urlencode(reply), media_type="application/x-www-form-urlencoded")


ROUTES = [
    Route("/settings/apps/new", create_app, methods=["POST"]),
    Route("/organizations/{org}/settings/apps/new", create_app, methods=["POST"]),
    Route("/apps/{slug}/installations/new", install_app, methods=["GET", "POST"]),
    Route("/login/oauth/authorize", authorize, methods=["GET", "POST"]),
    Route("/login/oauth/access_token", access_token, methods=["POST"]),
]
