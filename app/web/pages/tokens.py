"""MCP tokens, and the configuration that a client needs."""

from starlette.datastructures import FormData

from app.review.views import directory
from app.store import tokens
from app.store.errors import Refused
from app.web.login import local_url
from app.web.routes import WORKSPACE_PATH, Access, Action, Page, calling
from app.web.visit import View, Visit


async def listing(visit: Visit, secret: str | None = None) -> View:
    store = visit.services.store
    gateway = (store.settings.public_url or local_url(store.boot.gateway_addr)) if visit.console else visit.origin
    async with visit.tx() as tx:
        return View("settings/tokens.html", tokens=await tokens.every(tx), secret=secret, url=f"{gateway}/mcp")


async def create(visit: Visit) -> View:
    """Creates a token and shows the list directly, since a redirect would have to carry the secret."""
    if not visit.workspace.id:
        raise Refused("Local reviews have no pull requests for an agent to work on.")
    async with visit.tx() as tx:
        new = tokens.NewToken(
            name=visit.text("name"),
            read_only=visit.text("access") != "write",
            days=visit.number("days", 0) or None,
            repository_ids=await directory.repository_ids(tx, visit.text("repositories").replace(",", " ").split()),
        )
        secret = await tokens.create(tx, new, visit.actor)
    visit.form = FormData()
    return await listing(visit, secret)


ACTIONS = {
    "create": Action(create, Access.OWNER),
    "revoke": Action(calling(tokens.revoke, "token_id", "revoked"), Access.OWNER),
}
PAGES = [Page(f"{WORKSPACE_PATH}/settings/tokens", listing, Access.OWNER, actions=ACTIONS)]
