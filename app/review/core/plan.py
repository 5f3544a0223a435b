"""Decides what happens next in an open round: which pipeline steps have ended, and which tasks to add and start."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from app.pipelines import placeholders
from app.pipelines.graph import Condition, Consolidate, EnsureSpace, Node, Panel, Publish, Reviewer, Script
from app.pipelines.runs import Run, StepResult
from app.review.core import batching, required
from app.review.core.state import Prepared, State
from app.review.storage.assignments import Assignment
from app.review.storage.findings import Finding
from app.review.storage.tasks import Kind, Task
from app.review.text.wording import to_space
from app.source import globs

DISPATCH = "(dispatch)"  # the template of a run for reviewers that someone asked for; no stored one has this name


@dataclass
class Plan:
    runs: list[Run]  # with the results below
    results: list[tuple[Run, StepResult]] = field(default_factory=list)
    new_tasks: list[Task] = field(default_factory=list)


def plan(state: State) -> Plan:
    planned = _Planner(state, Plan([run.model_copy(update={"steps": dict(run.steps)}) for run in state.runs])).finish()
    sharing = Counter(task.context for task in planned.new_tasks if task.has_agent)
    in_use = {task.context for task in state.tasks}
    for task in planned.new_tasks:
        task.holds_back = sharing[task.context] > 1 and task.context not in in_use
        in_use.add(task.context)
    return planned


def startable(tasks: Sequence[Task]) -> list[Task]:
    """Within each context's limit. A prepare task is started when its round is admitted."""
    held = {task.context for task in tasks if task.holds_back and task.active}
    running = Counter(task.context for task in tasks if task.state == "running" and task.has_agent)
    chosen = []
    for task in (task for task in tasks if task.state == "waiting" and task.kind != "prepare"):
        if not task.has_agent or running[task.context] < (1 if task.context in held else task.concurrency):
            chosen.append(task)
            running[task.context] += task.has_agent
    return chosen


@dataclass(frozen=True)
class _Planner:
    state: State
    plan: Plan

    @property
    def tasks(self) -> list[Task]:
        return [*self.state.tasks, *self.plan.new_tasks]

    def finish(self) -> Plan:
        # The lead waits for all reviewers, so the steps that can add one go first.
        while self._advance(for_lead=False) or self._advance(for_lead=True):
            pass
        prepared = self.state.prepared
        if prepared and prepared.round_id == self.state.round.id and not any(r.under_way for r in self.plan.runs):
            self._read_again(prepared)
            self._verify(prepared, "")  # findings are verified even if no step asks for it
        return self.plan

    def _read_again(self, prepared: Prepared) -> None:
        """A full review or new rules void the readings of steps that this round does not run, too."""
        concurrency = prepared.rules.settings.review_concurrency
        for key, assignments in required.asked_earlier(self.state, prepared):
            step = batching.ReviewStep(self.state, prepared, key, concurrency, again=False)
            tried = {pair for task in self.tasks if task.step != key for pair in task.readings}
            unread = [reading for reading in step.unread(assignments) if reading.key not in tried]
            self.plan.new_tasks.extend(step.new_tasks(self.tasks, unread))

    def _advance(self, *, for_lead: bool) -> bool:
        """Looks once at each step that has its inputs. True if one of them has ended."""
        before = len(self.plan.results)
        for run in (run for run in self.plan.runs if not run.ended_at):
            for node_id, move in run.next_moves().items():
                node, result = run.graph.node(node_id), None
                if move == "skipped":
                    result = StepResult(node=node_id, status="skipped")
                elif isinstance(node, Consolidate | Publish) == for_lead:
                    result = self._step(run, node)
                if result:
                    run.steps[node_id] = result
                    self.plan.results.append((run, result))
        return len(self.plan.results) > before

    def _step(self, run: Run, node: Node) -> StepResult | None:
        """Adds the tasks that the step still needs. None while it has to wait for them."""
        state, prepared, key = self.state, self.state.prepared, run.key(node.id)
        if prepared is None or prepared.round_id != state.round.id:
            return self._one_task(node, "prepare", "")
        match node:
            case EnsureSpace():
                change = prepared.change
                output = {"space_id": state.space.id, "files": len(change.files), "unread_hunks": change.unread}
                return StepResult(node=node.id, output=output)
            case Condition():
                values = run.state(node.id) | {"repo_local_path": state.space.cache_key}
                paths = (path for file in prepared.change.files for path in (file.path, file.old_path) if path)
                touched = not node.paths or any(globs.matches(path, node.paths) for path in paths)
                passes = not node.key or placeholders.passes(values, node.key, node.test, node.value)
                return StepResult(node=node.id, output=touched and passes)
            case Panel() if run.template == DISPATCH:
                assignments = [Assignment(**each) for each in run.payload["assignments"]]
                return self._review(prepared, run, node, [assignments])
            case Panel():
                every = [*required.panel(prepared.rules, prepared.change), *required.asked_for(state, prepared.rules)]
                specialists = [each for each in every if each.reason]
                return self._review(prepared, run, node, [[each for each in every if not each.reason], specialists])
            case Reviewer():
                return self._review(prepared, run, node, [[required.assignment_of(node)]])
            case Consolidate() | Publish():
                if not self._verify(prepared, key):
                    return None
                if error := batching.verify_failure(state, key):
                    return StepResult(node=node.id, status="failed", error=error)
                return self._agents_result(run, node, lambda finding: finding.status == "open")
            case _:
                return self._one_task(node, "script" if isinstance(node, Script) else "comment", key)

    def _one_task(self, node: Node, kind: Kind, step: str) -> StepResult | None:
        task = next((task for task in self.tasks if (task.kind, task.step) == (kind, step)), None)
        if task is None:
            self.plan.new_tasks.append(Task(round_id=self.state.round.id, kind=kind, step=step))
        elif task.state == "failed":
            return StepResult(
                node=node.id, status="failed", output=task.output or None, error=task.error, detail=task.detail
            )
        elif task.state == "done":
            return StepResult(node=node.id, output=task.output)
        return None

    def _review(
        self, prepared: Prepared, run: Run, node: Panel | Reviewer, stages: Sequence[Sequence[Assignment]]
    ) -> StepResult | None:
        """Each stage's reviewers start once those of the stage before have read everything."""
        if unknown := [each.agent for stage in stages for each in stage if not prepared.rules.agent(each.agent)]:
            return StepResult(node=node.id, status="failed", error=to_space("no_agent", name=unknown[0]))
        step = batching.ReviewStep(
            self.state,
            prepared,
            key=run.key(node.id),
            concurrency=(run.template == DISPATCH and run.payload["concurrency"])
            or prepared.rules.settings.review_concurrency,
            again=run.template == DISPATCH or (run.event == "manual" and isinstance(node, Reviewer)),
        )
        for assignments in stages:
            if unread := step.unread(assignments):
                self.plan.new_tasks.extend(step.new_tasks(self.tasks, unread))
                wanted = {reading.key for reading in unread}
                holders = [task for task in self.tasks if not wanted.isdisjoint(task.readings)]
                if any(task.active for task in holders):
                    return None
                return StepResult(node=node.id, status="failed", error=holders[-1].error)
        if isinstance(node, Panel):
            return self._agents_result(run, node, lambda _: True)
        own = stages[0][0]
        return self._agents_result(run, node, lambda f: own.agent in f.agents and prepared.is_for(own, f.place.path))

    def _verify(self, prepared: Prepared, step: str) -> bool:
        """True once no agent is at work, and the lead has had every finding before it."""
        if any(task.active and task.has_agent for task in self.tasks):
            return False
        new = batching.verify_tasks(self.state, prepared, step)
        self.plan.new_tasks.extend(new)
        return not new

    def _agents_result(self, run: Run, node: Node, chosen: Callable[[Finding], bool]) -> StepResult:
        """What the step's agents submitted. Findings from earlier rounds that stand count too."""
        own = (task for task in self.tasks if task.step == run.key(node.id) and task.state == "done")
        found = [finding.brief() for finding in self.state.findings if finding.active and chosen(finding)]
        summary = "\n\n".join(task.summary for task in own) or self._earlier_summary(run, node)
        return StepResult(node=node.id, output={"summary": summary, "findings": found})

    def _earlier_summary(self, run: Run, node: Node) -> str:
        """For a step that had nothing new to read at this head."""
        earlier = (route.last_try(node) for route in self.state.routes if route.template == run.template)
        outputs = (each.steps[node.id].output for each in earlier if each)
        return next((output.get("summary", "") for output in outputs if isinstance(output, dict)), "")
