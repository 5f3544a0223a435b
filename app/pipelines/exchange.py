"""A template as a YAML file."""

from collections import Counter

import yaml

from app.pipelines import validation
from app.pipelines.graph import Graph
from app.store import yaml_text
from app.store.errors import Refused

COLUMN, ROW = 220, 120


def dump(name: str, graph: Graph) -> str:
    """Leaves out what is at its default, except each node's type."""
    data = graph.model_dump(exclude_defaults=True)
    data["nodes"] = [{"id": n.id, "type": n.type} | rest for n, rest in zip(graph.nodes, data["nodes"], strict=True)]
    return yaml.dump({"name": name} | data, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=120)


def load(text: str) -> tuple[str, Graph]:
    """The name in the file, if any, and the graph, which is laid out if the file places no node."""
    if not isinstance(data := yaml_text.load(text), dict):
        raise Refused("A template file has the keys name, nodes and edges.")
    name = str(data.pop("name", None) or "")
    graph = validation.parse(data)
    if not any(node.x or node.y for node in graph.nodes):
        _lay_out(graph)
    return name, graph


def _lay_out(graph: Graph) -> None:
    """Each node goes one row below the lowest that leads to it, and rows are centred."""
    rows: dict[str, int] = {}
    for node in sorted(graph.nodes, key=lambda node: len(graph.upstream(node.id))):
        rows[node.id] = max((rows.get(e.source, 0) + 1 for e in graph.edges if e.target == node.id), default=0)
    widths, placed = Counter(rows.values()), Counter[int]()
    for node in graph.nodes:
        row = rows[node.id]
        node.x, node.y = (2 * placed[row] + max(widths.values()) - widths[row]) * COLUMN // 2, row * ROW
        placed[row] += 1
