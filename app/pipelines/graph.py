"""A pipeline template's graph: its nodes, with what each may be given, and how they are wired."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from app.store.layers import AnyCase, Entries

MAX_NODES = 100

Event = Literal["ExternalPrDetected", "PullRequestPublished", "PullRequestUpdated", "schedule", "manual"]
EVENTS = {event.lower(): event for event in get_args(Event)}
Key = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,49}$"), AnyCase]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$"), AnyCase]
Line = Annotated[str, Field(max_length=500)]
Lines = Annotated[list[Line], Field(max_length=50), Entries]
Coordinate = Annotated[int, Field(ge=-100_000, le=100_000)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: object) -> object:
        """A key with nothing after it is as good as absent."""
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class BaseNode(Strict):
    id: Key
    x: Coordinate = 0
    y: Coordinate = 0


class Filters(Strict):
    """Each list that is not empty must have a match. `*` stands for any text, and letter case does not matter."""

    repositories: Lines = []
    branches: Lines = []
    authors: Lines = []
    labels: Lines = []


class Trigger(BaseNode):
    type: Literal["trigger"] = "trigger"
    event: Annotated[Event, BeforeValidator(lambda name: EVENTS.get(str(name).strip().lower(), name))]
    enabled: bool = True
    filters: Filters = Filters()
    cron: Line = ""
    timezone: Line = "UTC"
    inputs: Annotated[list[Key], Field(max_length=20), Entries] = []


class EnsureSpace(BaseNode):
    type: Literal["ensure_space"] = "ensure_space"


class Panel(BaseNode):
    """The reviewers of the review level, or those that a dispatch names."""

    type: Literal["panel"] = "panel"
    output_key: Key = "reviewer_findings"


class Reviewer(BaseNode):
    type: Literal["reviewer"] = "reviewer"
    agent: Annotated[Line, AnyCase]
    prompt: str = Field("", max_length=10_000)
    scope: Line = ""
    output_key: Key = "reviewer_findings"


class Consolidate(BaseNode):
    type: Literal["consolidate"] = "consolidate"
    output_key: Key = "consolidated_findings"


class Condition(BaseNode):
    """True if a changed file matches `paths` and the value at `key` passes `test`, as far as each is given."""

    type: Literal["condition"] = "condition"
    paths: Lines = []
    key: Annotated[Line, AnyCase, AfterValidator(lambda key: key.strip("{ }"))] = ""
    test: Annotated[Literal["is_set", "equals", "contains"], AnyCase] = "is_set"
    value: Annotated[Line, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)] = ""


class Script(BaseNode):
    type: Literal["script"] = "script"
    script: Annotated[Line, AnyCase]
    output_key: Key = "script_findings"


class Comment(BaseNode):
    type: Literal["comment"] = "comment"
    text: str = Field("", max_length=10_000)


class Publish(BaseNode):
    type: Literal["publish"] = "publish"


def _type_in_any_case(node: object) -> object:
    return node | {"type": str(node.get("type")).strip().lower()} if isinstance(node, dict) else node


Node = Annotated[
    Trigger | EnsureSpace | Panel | Reviewer | Consolidate | Condition | Script | Comment | Publish,
    Field(discriminator="type"),
    BeforeValidator(_type_in_any_case),
]


class Edge(Strict):
    source: Key
    target: Key
    when: bool | None = None  # which answer of a condition it follows


class Graph(Strict):
    nodes: list[Node] = Field(max_length=MAX_NODES)
    edges: list[Edge] = Field(max_length=MAX_NODES * 5)

    @property
    def triggers(self) -> list[Trigger]:
        return [node for node in self.nodes if isinstance(node, Trigger)]

    def node(self, node_id: str) -> Node:
        return next(node for node in self.nodes if node.id == node_id)

    def after(self, node_id: str) -> set[str]:
        """The nodes that an edge leads to from it."""
        return {edge.target for edge in self.edges if edge.source == node_id}

    def upstream(self, node_id: str) -> set[str]:
        return _reach(node_id, ((edge.target, edge.source) for edge in self.edges))

    def downstream(self, node_id: str) -> set[str]:
        return _reach(node_id, ((edge.source, edge.target) for edge in self.edges))


def _reach(start: str, hops: Iterable[tuple[str, str]]) -> set[str]:
    onward: dict[str, set[str]] = {}
    for here, there in hops:
        onward.setdefault(here, set()).add(there)
    found, reached = set[str](), {start}
    while reached := {there for here in reached for there in onward.get(here, ())} - found:
        found |= reached
    return found


def next_moves(graph: Graph, ended: dict[str, tuple[str, Any]]) -> dict[str, Literal["running", "skipped"]]:
    """Returns the nodes whose inputs have all ended: running if an edge to them was followed, and otherwise skipped.

    `ended` has the status and output of each step that has begun.
    """
    moves: dict[str, Literal["running", "skipped"]] = {}
    steps = dict(ended)
    while True:
        skipped = False
        for node in graph.nodes:
            edges = [edge for edge in graph.edges if edge.target == node.id]
            inputs = [(edge, *steps.get(edge.source, ("pending", None))) for edge in edges]
            if isinstance(node, Condition) and node.key.endswith(".exit_status"):  # a command that failed has one too
                inputs = [(edge, "done" if output else status, output) for edge, status, output in inputs]
            if node.id in steps or any(status not in ("done", "skipped") for _, status, _ in inputs):
                continue
            followed = any(status == "done" and edge.when in (None, output) for edge, status, output in inputs)
            moves[node.id] = "running" if followed else "skipped"
            steps[node.id] = (moves[node.id], None)
            skipped |= not followed
        if not skipped:
            return moves
