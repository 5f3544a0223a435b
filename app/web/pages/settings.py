"""A workspace's settings: General, Repositories, Agents, Lessons, MCP tokens and the audit log."""

import asyncio
from typing import Any

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.responses import Response

from app.github.admin import credentials
from app.github.api.client import only_logged
from app.github.host import Where
from app.github.mirror import settings_files
from app.github.mirror.settings_files import ReadAccountFile
from app.review.storage import account_file, branch_rules, environments, lessons, links
from app.review.views import activity, directory
from app.review.workspace import agents, settings
from app.review.workspace.agents import Agent
from app.review.workspace.repository_file import PATH, RepositoryFile
from app.review.workspace.settings import Shared, WorkspaceSettings
from app.review.workspace.workspaces import Repository
from app.store import audit, tokens
from app.store.errors import Refused
from app.web.forms import SettingsForm
from app.web.login import local_url
from app.web.routes import WORKSPACE_PATH, Access, Action, Page
from app.web.visit import View, Visit

GENERAL = SettingsForm(WorkspaceSettings)


async def general(visit: Visit) -> View:
    async with visit.tx() as tx:
        in_force, file = settings.resolve(await settings.stored_layers(tx, 0)), await account_file.get(tx)
        return View("settings/general.html", settings=await GENERAL.read(tx, visit), in_force=in_force, file=file)


async def save_general(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await branch_rules.judge_again(tx)
        response = await GENERAL.save(tx, visit)
    with only_logged("The account's quorum.yml was not read"):
        await settings_files.read_account_file(visit.services, ReadAccountFile(workspace_id=visit.workspace.id))
    return response


async def repositories(visit: Visit) -> View:
    found = [each for each in visit.repositories.values() if visit.text("q").casefold() in each.name.casefold()]
    page = visit.paged(found[visit.offset :])
    managed = [each for each in page["rows"] if visit.may("admin", each.id)]
    details = await asyncio.gather(*(_in_force(visit, each) for each in managed))
    by_id = {each.id: detail for each, detail in zip(managed, details, strict=True)}
    return View("settings/repositories.html", **page, details=by_id)


async def repository(visit: Visit) -> View:
    details = await _in_force(visit, visit.repository)
    async with visit.tx() as tx:
        written = await environments.latest(tx, visit.repository.id)
        form = await SettingsForm(Shared, visit.repository.id).read(tx, visit)
    return View("settings/repository.html", settings=form, environments=written, **details)


async def save_repository(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await branch_rules.judge_again(tx, visit.repository.id)
        return await SettingsForm(Shared, visit.repository.id).save(tx, visit)


async def rewrite_environment(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await environments.set_aside(tx, visit.repository.id)
        await audit.record(tx, visit.actor, "environment.rewrite", repository_id=visit.repository.id)
    return visit.redirect(notice="rewrite")


async def linked(visit: Visit) -> View:
    async with visit.tx() as tx:
        others = await links.of(tx, visit.repository.id)
    return View("settings/linked.html", others=others, version=links.version(others))


async def save_linked(visit: Visit) -> Response:
    ids = directory.repository_ids(visit.repositories.values(), visit.text("linked").replace(",", " ").split())
    others = [visit.repositories[each] for each in ids or ()]
    async with visit.tx() as tx:
        await links.save(tx, visit.repository, others, visit.actor, visit.number("version", links.version([])))
    return visit.redirect(notice="saved")


async def agent_list(visit: Visit) -> View:
    async with visit.tx() as tx:
        every, using = await agents.every(tx), await agents.templates_by_agent(tx)
    role = visit.text("role")
    scores = {agent.name: agents.score(agent, role) for agent in every}
    built_in, winner = {agent.name for agent in agents.seeded()}, agents.match(every, role)
    return View(
        "settings/agents.html", agents=every, using=using, built_in=built_in, role=role, scores=scores, winner=winner
    )


async def agent(visit: Visit) -> View:
    name = visit.request.path_params.get("name", "")
    found = await _stored_agent(visit, name)
    if name and not found and not visit.errors:  # a refused form is shown even if its agent is gone
        raise HTTPException(404)
    return View("settings/agent.html", agent=found)


async def save_agent(visit: Visit) -> Response:
    typed = {key: visit.text(key) for key in ("name", "title", "persona", "skills")}
    edited = Agent.model_validate(typed | {"model": visit.text("model") or None, "version": visit.number("version", 0)})
    stored = await _stored_agent(visit, edited.name)
    if edited.model and edited.model != (stored and stored.model):
        await credentials.test_agent_model(visit.services, edited.model)
    async with visit.tx() as tx:
        await agents.save(tx, edited, visit.actor)
        await branch_rules.judge_again(tx)
    return visit.redirect(f"{visit.base}/settings/agents", "saved")


async def remove_agent(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await agents.remove(tx, visit.text("name"), visit.actor)
        await branch_rules.judge_again(tx)
    return visit.redirect(notice="deleted")


async def lesson_list(visit: Visit) -> View:
    async with visit.tx() as tx:
        return View("settings/lessons.html", **visit.paged(await activity.lessons(tx, visit.scope, visit.offset)))


async def remember(visit: Visit) -> Response:
    repository_id = _lessons_repository(visit)
    async with visit.tx() as tx:
        await lessons.remember(tx, repository_id, visit.text("text"), visit.actor)
    return visit.redirect(f"{visit.request.url.path}?repository={repository_id}" if repository_id else None, "saved")


async def forget(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await lessons.forget(tx, _lessons_repository(visit), visit.number("lesson_id"), visit.actor)
    return visit.redirect(notice="deleted")


def _lessons_repository(visit: Visit) -> int | None:
    """None for an owner's action on the lessons of all repositories."""
    return visit.repository.id if LESSON_ACTIONS[visit.text("do")].subject else None


async def token_list(visit: Visit, secret: str | None = None) -> View:
    store = visit.services.store
    gateway = (store.settings.public_url or local_url(store.boot.gateway_addr)) if visit.console else visit.origin
    async with visit.tx() as tx:
        shown = await tokens.every(tx, None if visit.grant.owner else visit.user.id)
    return View("settings/tokens.html", tokens=shown, secret=secret, url=f"{gateway}/mcp")


async def create_token(visit: Visit) -> View:
    """Creates a token and shows the list directly, since a redirect would have to carry the secret."""
    if not visit.workspace.id:
        raise Refused("Local reviews have no pull requests for an agent to work on.")
    access, names = visit.text("access", "write"), visit.text("repositories").replace(",", " ").split()
    new = tokens.NewToken(
        name=visit.text("name"),
        read_only=access not in ("write", "dismiss"),
        may_dismiss=access == "dismiss",
        days=visit.number("days", 0) or None,
        repository_ids=directory.repository_ids(visit.repositories.values(), names),
        person=None if visit.console else visit.user.login,
        person_id=None if visit.console else visit.user.id,
    )
    async with visit.tx() as tx:
        secret = await tokens.create(tx, new, visit.actor)
    visit.form = FormData()
    return await token_list(visit, secret)


async def revoke_token(visit: Visit) -> Response:
    """An owner can revoke anyone's token, and others their own."""
    person_id = None if await visit.owns_now() else visit.user.id
    async with visit.tx() as tx:
        await tokens.revoke(tx, visit.number("token_id"), visit.actor, person_id)
    return visit.redirect(notice="revoked")


async def audit_log(visit: Visit) -> View:
    scope = visit.scope if visit.text("repository") else None
    async with visit.tx() as tx:
        return View("settings/audit.html", **visit.paged(await activity.audit_log(tx, scope, visit.offset)))


async def _stored_agent(visit: Visit, name: str) -> Agent | None:
    async with visit.tx() as tx:
        return next((each for each in await agents.every(tx) if each.name == name), None)


async def _in_force(visit: Visit, repository: Repository) -> dict[str, Any]:
    """The settings of its default branch, its file there, and the keys that it sets for itself."""
    file = RepositoryFile()
    if repository in visit.active:
        file = await settings_files.of_repository(visit.services, Where.within(visit.workspace.id, repository))
    async with visit.tx() as tx:
        stored = await settings.stored_layers(tx, repository.id)
    in_force = settings.resolve({**stored, PATH: file.values})
    given = stored["repository"] | file.values
    own = [key for key in in_force.origins if key in given and key not in in_force.locked_by]
    return {"in_force": in_force, "file": file, "own": own}


BASE = f"{WORKSPACE_PATH}/settings"
REPOSITORY = f"{BASE}/repositories/{{repository_id:int}}"
REPOSITORY_ACTIONS = {
    "save": Action(save_repository, Access.ADMIN),
    "rewrite_environment": Action(rewrite_environment, Access.ADMIN),
}
LESSON_ACTIONS = {
    "remember": Action(remember, Access.WRITE, "repository_id"),
    "forget": Action(forget, Access.WRITE, "lesson_id"),
    "remember_for_all": Action(remember, Access.OWNER),
    "forget_for_all": Action(forget, Access.OWNER),
}
TOKEN_ACTIONS = {"create": Action(create_token, Access.MEMBER), "revoke": Action(revoke_token, Access.MEMBER)}
PAGES = [
    Page(BASE, general, Access.OWNER, actions={"save": Action(save_general, Access.OWNER)}),
    Page(f"{BASE}/repositories", repositories, Access.MEMBER),
    Page(REPOSITORY, repository, Access.ADMIN, "repository_id", REPOSITORY_ACTIONS),
    Page(f"{REPOSITORY}/linked", linked, Access.OWNER, "repository_id", {"save": Action(save_linked, Access.OWNER)}),
    Page(f"{BASE}/agents", agent_list, Access.OWNER, actions={"remove": Action(remove_agent, Access.OWNER)}),
    Page(f"{BASE}/new-agent", agent, Access.OWNER, actions={"save": Action(save_agent, Access.OWNER)}),
    Page(f"{BASE}/agents/{{name}}", agent, Access.OWNER, actions={"save": Action(save_agent, Access.OWNER)}),
    Page(f"{BASE}/lessons", lesson_list, Access.MEMBER, actions=LESSON_ACTIONS),
    Page(f"{BASE}/tokens", token_list, Access.MEMBER, actions=TOKEN_ACTIONS),
    Page(f"{BASE}/audit", audit_log, Access.OWNER),
]
