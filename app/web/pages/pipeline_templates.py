"""Settings, Pipeline templates: the list, the canvas, and YAML in and out."""

from typing import Any

from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.responses import Response
from typing_extensions import TypedDict

from app.pipelines import exchange, placeholders, templates, validation
from app.pipelines.graph import MAX_NODES
from app.pipelines.validation import Invalid
from app.review.workspace import agents, scripts, template_actions
from app.store.errors import Refused
from app.web.routes import WORKSPACE_PATH, Access, Action, Page
from app.web.visit import View, Visit


class Drawing(TypedDict):
    """What the canvas sends. It can be drawn again even if it is not a graph that could run."""

    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]]


DRAWING = TypeAdapter(Drawing)


async def listing(visit: Visit) -> View:
    async with visit.tx() as tx:
        return View("pipelines/templates.html", templates=await templates.every(tx), built_in=templates.built_in())


async def canvas(visit: Visit) -> View:
    drawing, error = getattr(visit.request.state, "refused", (None, None))
    name = visit.request.path_params.get("template", "")
    async with visit.tx() as tx:
        template, roster, defined = await templates.find(tx, name), await agents.every(tx), await scripts.every(tx)
    if name and not template and drawing is None:  # a refused drawing is shown even if its template is gone
        raise HTTPException(404)
    return View(
        "pipelines/canvas.html",
        template=template,
        version=visit.version(template.version if template else 0),
        graph=drawing or (template.graph.model_dump() if template else Drawing(nodes=[], edges=[])),
        faults=error.faults if isinstance(error, Invalid) else [],
        agents=[agent for agent in roster if agent.name != agents.LEAD],
        scripts=defined.values(),
        supplied=placeholders.SUPPLIED,
        most_nodes=MAX_NODES,
    )


async def save(visit: Visit) -> Response:
    drawing = DRAWING.validate_json(visit.text("graph"))
    name, enabled, seen = visit.text("template"), bool(visit.text("enabled")), visit.number("version", 0)
    try:
        graph = validation.parse(drawing)
        async with visit.tx() as tx:
            name = await template_actions.save(tx, visit.actor, name, graph, enabled=enabled, seen=seen)
    except Refused as error:
        visit.request.state.refused = drawing, error
        if isinstance(error, Invalid):
            raise Refused("Nothing was saved. See what is marked below.") from None
        raise
    return await _saved(visit, name)


async def export(visit: Visit) -> Response:
    async with visit.tx() as tx:
        if not (template := await templates.find(tx, visit.request.path_params["template"])):
            raise HTTPException(404)
    headers = {"content-disposition": f'attachment; filename="{template.name}.yml"'}
    return Response(exchange.dump(template.name, template.graph), headers=headers, media_type="application/yaml")


async def import_form(visit: Visit) -> View:
    return View("pipelines/import.html")


async def import_(visit: Visit) -> Response:
    text, replace = str(visit.form.get("yaml", "")), bool(visit.text("replace"))  # as typed, for its line numbers
    async with visit.tx() as tx:
        name = await template_actions.import_(tx, visit.actor, text, visit.text("template"), replace=replace)
    return await _saved(visit, name)


async def switch(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await template_actions.switch(tx, visit.actor, visit.text("template"), bool(visit.text("enabled")))
    return visit.redirect(notice="saved")


async def copy(visit: Visit) -> Response:
    async with visit.tx() as tx:
        return visit.redirect(_address(visit, await template_actions.copy(tx, visit.actor, visit.text("template"))))


async def reset(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await template_actions.reset(tx, visit.actor)
    return visit.redirect(notice="saved")


async def delete(visit: Visit) -> Response:
    async with visit.tx() as tx:
        await template_actions.delete(tx, visit.actor, visit.text("template"))
    return visit.redirect(notice="deleted")


async def _saved(visit: Visit, name: str) -> Response:
    async with visit.tx() as tx:
        template = await templates.get(tx, name)
    return visit.redirect(_address(visit, name), "saved" if template.enabled else "saved_off")


def _address(visit: Visit, name: str) -> str:
    return f"{visit.base}/settings/pipelines/{name}"


BASE = f"{WORKSPACE_PATH}/settings"
LIST_ACTIONS = {run.__name__: Action(run, Access.OWNER) for run in (switch, copy, reset, delete)}
PAGES = [
    Page(f"{BASE}/pipelines", listing, Access.OWNER, actions=LIST_ACTIONS),
    Page(f"{BASE}/new-pipeline", canvas, Access.OWNER, actions={"save": Action(save, Access.OWNER)}),
    Page(f"{BASE}/import-pipeline", import_form, Access.OWNER, actions={"import": Action(import_, Access.OWNER)}),
    Page(f"{BASE}/pipelines/{{template}}", canvas, Access.OWNER, actions={"save": Action(save, Access.OWNER)}),
    Page(f"{BASE}/pipelines/{{template}}/yaml", export, Access.OWNER),
]
