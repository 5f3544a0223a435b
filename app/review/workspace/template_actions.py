"""What maintainers can do to pipeline templates. Each action is audited, and raises Refused with its cause."""

import asyncio
from itertools import count

from pydantic import TypeAdapter, ValidationError

from app.pipelines import exchange, templates, validation
from app.pipelines.graph import Graph, Name
from app.pipelines.templates import PR_REVIEW, Template
from app.pipelines.validation import Fault, Invalid, Known
from app.review.workspace import agents, scripts
from app.source import globs
from app.store import audit, yaml_text
from app.store.database import Tx
from app.store.errors import Refused

NAME = TypeAdapter[str](Name)


async def save(tx: Tx, actor: str, name: str, graph: Graph, *, enabled: bool, seen: int, verb: str = "save") -> str:
    """`seen` is the version that was edited, or 0 for a new template. Gives its name as stored."""
    try:
        name = NAME.validate_python(name)
    except ValidationError:
        raise Refused(
            "A template's name has letters, digits, - and _, starts with a letter, and has 40 at most."
        ) from None
    roster = [agent.name for agent in await agents.every(tx) if agent.name != agents.LEAD]
    known = Known(roster, await scripts.every(tx), globs.check, globs.check_scope)
    await asyncio.to_thread(_check, name, graph, known)
    await _put(tx, actor, verb, name, graph, enabled, seen)
    return name


async def switch(tx: Tx, actor: str, name: str, enabled: bool) -> None:
    """Enabling checks the template again, since a script that it names may have gone."""
    if (template := await templates.get(tx, name)).enabled == enabled:
        return
    if enabled:
        await save(tx, actor, name, template.graph, enabled=True, seen=template.version, verb="enable")
    else:
        await _put(tx, actor, "disable", name, template.graph, False, template.version)


async def copy(tx: Tx, actor: str, name: str) -> str:
    """The copy starts disabled."""
    template, taken = await templates.get(tx, name), {each.name for each in await templates.every(tx)}
    free = next(new for n in count(1) if (new := f"{name[:32]}_copy{n if n > 1 else ''}") not in taken)
    return await save(tx, actor, free, template.graph, enabled=False, seen=0, verb="copy")


async def import_(tx: Tx, actor: str, text: str, name: str = "", *, replace: bool = False) -> str:
    """A new template starts disabled, and a replaced one stays as it was."""
    in_file, graph = await asyncio.to_thread(exchange.load, text)
    if not (name := (name or in_file).strip().lower()):
        raise Refused("The file has no name. Give the template one.")
    old = await templates.find(tx, name) if replace else None
    old = old or Template(name=name, graph=graph, enabled=False, version=0)
    return await save(tx, actor, name, graph, enabled=old.enabled, seen=old.version, verb="import")


async def reset(tx: Tx, actor: str) -> None:
    template = await templates.get(tx, PR_REVIEW)
    await _put(tx, actor, "reset", PR_REVIEW, templates.built_in(), template.enabled, template.version)


async def delete(tx: Tx, actor: str, name: str) -> None:
    """Its runs stay, and those under way go on."""
    if (await templates.get(tx, name)).name == PR_REVIEW:
        raise Refused(f"{PR_REVIEW} is built in. It can be disabled or reset, but not deleted.")
    await templates.delete(tx, name)
    await audit.record(tx, actor, "template.delete", name=name)


def _check(name: str, graph: Graph, known: Known) -> None:
    try:
        yaml_text.load(exchange.dump(name, graph))
    except yaml_text.InvalidYaml as error:
        raise Invalid([Fault(None, f"Its export could not be imported again: {error.cause}.")]) from None
    if faults := validation.faults(graph, known):
        raise Invalid(faults)


async def _put(tx: Tx, actor: str, verb: str, name: str, graph: Graph, enabled: bool, seen: int) -> None:
    await templates.put(tx, name, graph, enabled, seen)
    await audit.record(tx, actor, f"template.{verb}", name=name, version=seen + 1, enabled=enabled)
    if enabled:
        await templates.catch_up(tx, name)
