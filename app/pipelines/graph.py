"""A pipeline template's graph: its nodes, with what each may be given, and how they are wired."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.store.layers import Names

PULL_REQUEST_EVENTS = ("ExternalPrDetected", "PullRequestPublished", "PullRequestUpdated")
MAX_NODES = 100

Event = Literal["ExternalPrDetected", "PullRequestPublished", "PullRequestUpdated", "schedule", "manual"]
Key = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,49}$")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Placed(Strict):
    id: Key
    x: int = 0
    y: int = 0


class Filters(Strict):
    """Each that is not empty must have a match. `*` stands for any text, and letter case does not matter."""

    repositories: Names = []
    branches: Names = []
    authors: Names = []
    labels: Names = []


class Trigger(Placed):
    type: Literal["trigger"] = "trigger"
    event: Event
    enabled: bool = True
    filters: Filters = Filters()
    cron: str = ""
    inputs: list[Key] = []


class EnsureSpace(Placed):
    type: Literal["ensure_space"] = "ensure_space"


class Panel(Placed):
    """The reviewers of the review level, or those that a dispatch names."""

    type: Literal["panel"] = "panel"
    output_key: Key = "reviewer_findings"


class Reviewer(Placed):
    type: Literal["reviewer"] = "reviewer"
    agent: str
    prompt: str = Field("", max_length=10_000)
    scope: str = ""
    output_key: Key = "reviewer_findings"


class Consolidate(Placed):
    type: Literal["consolidate"] = "consolidate"
    output_key: Key = "consolidated_findings"


class Condition(Placed):
    """True if a changed file matches `paths` and the value at `key` passes `test`, as far as each is given."""

    type: Literal["condition"] = "condition"
    paths: Names = []
    key: str = ""
    test: Literal["is_set", "equals", "contains"] = "is_set"
    value: str = ""


class Script(Placed):
    type: Literal["script"] = "script"
    script: str
    output_key: Key = "script_findings"


class Publish(Placed):
    type: Literal["publish"] = "publish"


Node = Annotated[
    Trigger | EnsureSpace | Panel | Reviewer | Consolidate | Condition | Script | Publish, Field(discriminator="type")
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

    def upstream(self, node_id: str) -> set[str]:
        found: set[str] = set()
        reached = {node_id}
        while reached := {edge.source for edge in self.edges if edge.target in reached} - found:
            found |= reached
        return found


def next_moves(graph: Graph, ended: dict[str, tuple[str, Any]]) -> dict[str, Literal["running", "skipped"]]:
    """`ended` has the status and output of each step begun. A node runs once its inputs are in, if any led to it."""
    moves: dict[str, Literal["running", "skipped"]] = {}
    steps = dict(ended)
    while True:
        skipped = False
        for node in graph.nodes:
            edges = [edge for edge in graph.edges if edge.target == node.id]
            inputs = [(edge, *steps.get(edge.source, ("pending", None))) for edge in edges]
            if node.id in steps or any(status not in ("done", "skipped") for _, status, _ in inputs):
                continue
            led = any(status == "done" and edge.when in (None, output) for edge, status, output in inputs)
            moves[node.id] = "running" if led else "skipped"
            steps[node.id] = (moves[node.id], None)
            skipped |= not led
        if not skipped:
            return moves
