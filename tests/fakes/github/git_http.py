"""Fetching over HTTP, through `git http-backend`. Public repositories need a token too, as in GHES's private mode."""

import asyncio
import base64
import subprocess

from starlette.responses import PlainTextResponse, Response

from tests.fakes.github.objects import git_environment
from tests.fakes.github.routing import allows


def reaches(grant, repo):
    if grant.user:
        return repo.installation is not None and repo.role(grant.user) != "none"
    return repo.installation is grant.installation and (not grant.repository_ids or repo.id in grant.repository_ids)


def token(request):
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    user, _, password = base64.b64decode(secret).decode().partition(":") if scheme.lower() == "basic" else ("", "", "")
    return password if user == "x-access-token" else ""


async def serve(github, request, token, body):
    owner, name, service = request.path_params.values()
    grant, repo = github.tokens.get(token), github.names.get(f"{owner}/{name.removesuffix('.git')}".lower())
    if not grant or grant.expires_at <= github.now():
        return PlainTextResponse("Invalid username or token.", 401, {"www-authenticate": 'Basic realm="GitHub"'})
    if not repo or not reaches(grant, repo):
        return PlainTextResponse("Repository not found.", 404)
    suspended = grant.installation and grant.installation.suspended_at
    fetching = "git-upload-pack" in (service, request.query_params.get("service"))
    if suspended or not fetching or not allows(grant.permissions, "contents", "read"):
        return PlainTextResponse("Access to repository not granted.", 403)

    assert repo.main  # makes the folder, if this is its first use
    environment = git_environment() | {
        "GIT_PROJECT_ROOT": str(repo.history.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_CONFIG_PARAMETERS": "'uploadpack.allowFilter=true' 'uploadpack.allowAnySHA1InWant=true'",
        "PATH_INFO": f"/{service}",
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.url.query,
        "CONTENT_TYPE": request.headers.get("content-type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        "HTTP_GIT_PROTOCOL": request.headers.get("git-protocol", ""),
    }
    done = await asyncio.to_thread(
        subprocess.run, ["git", "http-backend"], input=body, env=environment, capture_output=True
    )
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(content, int(headers.pop("Status", "200").split()[0]), headers)
