"""Validates a graph. Each fault names the node that has to change."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from pydantic import ValidationError

from app.pipelines import cron, placeholders
from app.pipelines.graph import Comment, Condition, Graph, Node, Publish, Reviewer, Script, Trigger
from app.store.errors import Refused

MOST_NAMED = 10
MAX_SCHEDULES = 10
KEY_RULE = "use letters, digits and _, starting with a letter, 50 at most"
# The fields of a step's output, and theirs. A script adds whatever it prints.
OUTPUT: dict[str, Any] = {"summary": {}, "findings": {"id": {}, "priority": {}, "path": {}, "title": {}}}
SCRIPT_FIELDS = ("exit_status", "results_elsewhere", "findings")


class Fault(NamedTuple):
    node: str | None  # None if it concerns the whole graph
    text: str

    def __str__(self) -> str:
        return f"{self.node}: {self.text}" if self.node else self.text


class Invalid(Refused):
    def __init__(self, faults: Sequence[Fault]) -> None:
        more = f" And {len(faults) - MOST_NAMED} more." if len(faults) > MOST_NAMED else ""
        super().__init__(" ".join(map(str, faults[:MOST_NAMED])) + more)
        self.faults = faults


@dataclass(frozen=True)
class Known:
    """The agents and scripts that a graph may name, and how its globs are checked."""

    agents: Collection[str]
    scripts: Collection[str]
    check_glob: Callable[[str], object]  # raises ValueError
    check_scope: Callable[[str], object]


def parse(given: Any) -> Graph:
    try:
        return Graph.model_validate(given)
    except ValidationError as error:
        raise Invalid([_fault_at(given, each["loc"], each["type"], each["msg"]) for each in error.errors()]) from None


def _fault_at(given: Any, place: tuple[int | str, ...], kind: str, cause: str) -> Fault:
    cause = {"string_pattern_mismatch": KEY_RULE, "extra_forbidden": "there is no such setting"}.get(kind, cause)
    node = None
    if place[:1] == ("nodes",) and len(place) > 1 and isinstance(item := given["nodes"][place[1]], dict):
        node, place = str(item.get("id", f"node {int(place[1]) + 1}"))[:60], place[3:]
    where = " ".join(str(part + 1) if isinstance(part, int) else part[:60] for part in place)
    return Fault(node, f"{where}: {cause[:1].lower()}{cause[1:300]}." if where else f"{cause[:300]}.")


def faults(graph: Graph, known: Known) -> list[Fault]:
    ids = Counter(node.id for node in graph.nodes)
    if twice := [Fault(name, "Another node has the same id.") for name, times in ids.items() if times > 1]:
        return twice
    if sum(trigger.event == "schedule" for trigger in graph.triggers) > MAX_SCHEDULES:
        return [Fault(None, f"A template has {MAX_SCHEDULES} schedules at most.")]
    below = {name: graph.downstream(name) for name in ids}
    found = list(_wiring(graph, below))
    for node in graph.nodes:
        texts = [*_settings(node, known), *islice(_placeholders(graph, node, below), MOST_NAMED)]
        found += [Fault(node.id, text) for text in texts]
    return list(dict.fromkeys(found))


def _wiring(graph: Graph, below: dict[str, set[str]]) -> Iterator[Fault]:
    for edge in graph.edges:
        if missing := [end for end in (edge.source, edge.target) if end not in below]:
            other = next((end for end in (edge.source, edge.target) if end in below), None)
            yield Fault(other, f"The edge from {edge.source} to {edge.target} dangles: there is no {missing[0]}.")
        elif isinstance(graph.node(edge.target), Trigger):
            yield Fault(edge.target, f"Nothing can lead to a trigger, but {edge.source} does.")
        elif isinstance(graph.node(edge.source), Condition) and edge.when is None:
            yield Fault(edge.source, f"Say whether the edge to {edge.target} follows yes or no.")
        elif not isinstance(graph.node(edge.source), Condition) and edge.when is not None:
            yield Fault(edge.source, f"Only a condition answers yes or no, yet the edge to {edge.target} asks it to.")
    publishing = {node.id for node in graph.nodes if isinstance(node, Publish)}
    if not graph.triggers:
        yield Fault(None, "Add a trigger, or nothing can start this template.")
    if not publishing:
        yield Fault(None, "Add a Publish step, or no verdict is posted.")
    for node in graph.nodes:
        if node.id in below[node.id]:
            loop = [other for other in below if other in below[node.id] and node.id in below[other]]
            yield Fault(node.id, f"It is in a cycle ({', '.join(loop[:MOST_NAMED])}). Remove one of those edges.")
        if isinstance(node, Trigger):
            if publishing and not publishing & below[node.id]:
                yield Fault(node.id, "It leads to no Publish step.")
        elif graph.triggers and not any(node.id in below[trigger.id] for trigger in graph.triggers):
            yield Fault(node.id, "No trigger leads here, so it would never run.")


def _settings(node: Node, known: Known) -> Iterator[str]:
    patterns: list[str] = []
    match node:
        case Trigger():
            yield from _schedule(node)
            if node.inputs and node.event != "manual":
                yield "Only a manual trigger has inputs."
        case Reviewer():
            yield from _one_of("agent", node.agent, known.agents)
            patterns = [node.scope] if node.scope else []
        case Script():
            yield from _one_of("script", node.script, known.scripts)
        case Comment() if not node.text:
            yield "Give the text to post."
        case Condition():
            patterns = node.paths
            if not (node.paths or node.key):
                yield "Give changed paths or a key to test."
            if node.key and node.test == "contains" and not node.value:
                yield "Give the value that it should contain."
            if node.key and node.test == "is_set" and node.value:
                yield "To compare the value, choose the test equals or contains. Otherwise clear the value."
            if node.paths and node.paths[0].startswith("!"):
                yield "A glob with ! only takes paths out. Put ** before it."
    for pattern in patterns:
        try:
            (known.check_scope if isinstance(node, Reviewer) else known.check_glob)(pattern)
        except ValueError as error:
            yield f"The glob cannot be used: {error}."
    for key in _supplies(node) & set(placeholders.SUPPLIED):
        yield f"Every trigger already supplies {key}. Choose another key."


def _schedule(trigger: Trigger) -> Iterator[str]:
    if trigger.event != "schedule":
        yield from ["Only a schedule has a cron expression."] if trigger.cron else []
        return
    try:
        if not cron.next_time(trigger.cron, trigger.timezone, datetime.now(UTC)):
            yield "This schedule never fires."
    except ValueError as error:
        yield f"The schedule cannot be used: {str(error).rstrip('.')}."


def _one_of(kind: str, name: str, names: Collection[str]) -> Iterator[str]:
    if name not in names:
        choice = f"Choose from {', '.join(list(names)[:MOST_NAMED])}." if names else "The operator has defined none."
        yield f"There is no {kind} named {name} to use here. {choice}" if name else f"It has no {kind}. {choice}"


def _placeholders(graph: Graph, node: Node, below: dict[str, set[str]]) -> Iterator[str]:
    """A key has to arrive whichever enabled trigger starts the run."""
    text = node.prompt if isinstance(node, Reviewer) else node.text if isinstance(node, Comment) else ""
    for wrong in placeholders.malformed(text):
        yield f"{wrong[:60]} is no placeholder. Write one as {{{{pr_title}}}}, or part the braces with a space."
    used = [node.key] if isinstance(node, Condition) and node.key else placeholders.PLACEHOLDER.findall(text)
    above = [each for each in graph.nodes if node.id in below[each.id]]
    offered = {
        trigger.id: _supplies(trigger).union(*(_supplies(each) for each in above if each.id in below[trigger.id]))
        for trigger in (above if used else [])
        if isinstance(trigger, Trigger) and trigger.enabled
    }
    for name in dict.fromkeys(used):
        key, *fields = name.lower().split(".")
        lacking = [trigger for trigger, keys in offered.items() if key not in keys]
        if lacking and key not in placeholders.SUPPLIED:
            yield f"{{{{{key[:60]}}}}} is not supplied by the trigger {lacking[0]} or a step on the way."
        elif cause := _no_such_field(key, fields, [each for each in above if key in _supplies(each)]):
            yield f"{{{{{name[:60]}}}}} would always be empty: {cause}."


def _no_such_field(key: str, fields: list[str], suppliers: list[Node]) -> str | None:
    if any(isinstance(each, Script) for each in suppliers) and fields[:1] != ["findings"]:
        meant = placeholders.misspelt(fields[0], SCRIPT_FIELDS) if fields else None
        return meant and f"the field is spelt {meant}"
    shape = OUTPUT if any(not isinstance(each, Trigger) for each in suppliers) else {}
    for field in fields:
        if field not in shape:
            return f"{key[:60]} has only {', '.join(shape)}" if shape else f"{key[:60]} has no fields"
        key, shape = field, shape[field]
    return None


def _supplies(node: Node) -> set[str]:
    return set(node.inputs) if isinstance(node, Trigger) else {getattr(node, "output_key", "")} - {""}
