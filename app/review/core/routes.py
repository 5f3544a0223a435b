"""Which of a template's steps a head requires, and what their results are at that head."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.pipelines.graph import Graph, Node, Trigger
from app.pipelines.runs import Run
from app.pipelines.templates import Template


@dataclass(frozen=True)
class Route:
    """The steps below one trigger of an enabled template."""

    template: str
    trigger: str
    steps: list[Node]
    runs: list[Run]  # the template's at this head, from any trigger, the oldest first

    def succeeded(self, step: Node) -> bool:
        last = self.last_try(step)
        return last is not None and last.steps[step.id].status == "done"

    def passed_over(self, step: Node) -> bool:
        """By a condition on this route. That clears no failure, and another trigger's run has no say."""
        own = (run.steps.get(step.id) for run in self.runs if run.trigger == self.trigger)
        reached = [record.status for record in own if record]
        return self.last_try(step) is None and reached[-1:] == ["skipped"]

    def last_try(self, step: Node) -> Run | None:
        """The last run in which the step came to a result of its own."""
        tries = [run for run in self.runs if step.id in run.steps and run.steps[step.id].status in ("done", "failed")]
        return tries[-1] if tries else None


def routes(stored: Sequence[Template], due: Sequence[tuple[Template, Trigger]], runs: Sequence[Run]) -> list[Route]:
    """One for each trigger that is due at the head, or has fired at it.

    A run keeps the graph that it began with, but a step that has since been taken out of the template is not required.
    """
    graphs: dict[tuple[str, str], Graph] = {(template.name, trigger.id): template.graph for template, trigger in due}
    graphs |= {(run.template, run.trigger): run.graph for run in runs}
    kept = {template.name: {node.id for node in template.graph.nodes} for template in stored if template.enabled}
    found = []
    for (name, trigger), graph in graphs.items():
        if name in kept:
            below = graph.downstream(trigger) & kept[name]
            steps = [node for node in graph.nodes if node.id in below]
            found.append(Route(name, trigger, steps, [run for run in runs if run.template == name]))
    return found
