"""The form that opens a pull request."""

from starlette.responses import Response

from app.github.host import Where
from app.github.outgoing import publishing
from app.web.routes import WORKSPACE_PATH, Access, Action, Page
from app.web.visit import View, Visit


async def form(visit: Visit) -> View:
    writable = [each for each in visit.active if visit.may("write", each.id)]
    asked = visit.text("repository_id") or visit.text("repository")
    chosen = next((each for each in writable if str(each.id) == asked), writable[0] if writable else None)
    branches = await publishing.branches(visit.services, Where.within(visit.workspace.id, chosen)) if chosen else []
    return View("publish.html", writable=writable, chosen=chosen, branches=branches)


async def publish(visit: Visit) -> Response:
    typed = {key: visit.text(key) for key in ("head", "base", "title", "body")}
    proposal = publishing.Proposal(**typed, draft="draft" in visit.form)
    where = Where.within(visit.workspace.id, visit.repository)
    opened = await publishing.publish(visit.services, where, proposal, visit.actor, as_typed=True)
    if opened and opened.space:
        return visit.redirect(f"{visit.base}/spaces/{opened.space.id}", "published")
    return visit.redirect(visit.base, "published" if opened else "publishing")


ACTIONS = {"publish": Action(publish, Access.WRITE, "repository_id")}
PAGES = [Page(f"{WORKSPACE_PATH}/new-pull", form, Access.MEMBER, actions=ACTIONS)]
