"""What an agent gains when a head's code may be run. With proofs off, its task is left exactly as it was."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from app.engine.task import AgentTask
from app.engine.tools import Call, Tool, ToolError
from app.review.account import transitions
from app.review.findings.report_form import Report, Script
from app.review.findings.rulings import Decision, number_of
from app.review.proofs import dependencies, heads
from app.review.proofs.prover import Prover, SetUpEnvironment
from app.review.proofs.wording import to_proofs
from app.review.records import nodes, spaces
from app.review.records.nodes import ReviewNode, Side
from app.review.records.proof import Proof
from app.review.records.rounds import Round
from app.source.git.programs import SourceError
from app.source.secrets.masking import mask
from app.store.queue.jobs import enqueue, first_time

MAX_RUNS = 8  # for each seat
TIME_SHARE = 0.4  # of a seat's time, so that a slow set-up or script cannot cost the review


class ReportWithProof(Report):
    proof: Script | None = None


class DecisionOnProof(Decision):
    unrelated_proof: bool | None = None


class Attempt(BaseModel):
    script: Script
    side: Side | None = None
    node: str | None = None


async def for_seat(prover: Prover, task: AgentTask, round: Round, docket: Sequence[int]) -> AgentTask:
    """The lead's seat waits here for the proofs on its docket."""
    if not await _may_run(prover):
        return task
    async with prover.tx() as tx:
        if await first_time(tx, "environment", str(round.id)):
            await enqueue(tx, SetUpEnvironment(workspace_id=round.workspace_id, round_id=round.id))
    if proved := await prover.prove_docket(round, docket):
        task = replace(task, assignment=f"{task.assignment}\n\n{to_proofs('docket', nodes=proved)}")
    return Equipment(prover, task.budget.seconds * TIME_SHARE, docket).given_to(task)


async def for_question(prover: Prover, task: AgentTask, to_prove: int | None) -> AgentTask:
    if not await _may_run(prover):
        return task
    equipment = Equipment(prover, task.budget.seconds * TIME_SHARE, to_prove=to_prove)
    if to_prove:
        await prover.prove(await equipment.node(to_prove), equipment.seconds_left)
        wanted = to_proofs("wanted", node=await equipment.node(to_prove))
        task = replace(task, assignment=f"{task.assignment}\n\n{wanted}")
    return equipment.given_to(task)


async def _may_run(prover: Prover) -> bool:
    async with prover.tx() as tx:
        return await heads.may_run(tx, prover.reviews.store.settings, prover.space, prover.ground.head)


@dataclass
class Equipment:
    prover: Prover
    seconds_left: float
    docket: Sequence[int] = ()
    to_prove: int | None = None  # the finding of which a maintainer has asked for a proof
    calls: set[Call] = field(default_factory=set)

    def given_to(self, task: AgentTask) -> AgentTask:
        run = Tool("run", to_proofs("run", most=MAX_RUNS), Attempt, self._run)
        return replace(task, tools=[*map(self._extended, task.tools), run], allowed=task.allowed | {run.name})

    async def node(self, number: int) -> ReviewNode:
        async with self.prover.tx() as tx:
            return await nodes.get(tx, self.prover.space.id, number)

    def _extended(self, tool: Tool[Any]) -> Tool[Any]:
        async def read(given: BaseModel, call: Call) -> str:
            arguments = given.model_dump()
            if dependencies.concerns(arguments):
                return await self._in_time(dependencies.look(self.prover, tool.name, arguments))
            return await tool.run(given, call)

        async def rule(decision: DecisionOnProof, call: Call) -> str:
            if not await self._is_overruled(decision):
                return await tool.run(decision, call)
            reason = to_proofs("still_fails")
            return f"{reason} {await tool.run(Decision(node=decision.node, ruling='confirm', reason=reason), call)}"

        if tool.arguments is Report:
            return replace(tool, description=f"{tool.description} {to_proofs('proof')}", arguments=ReportWithProof)
        if tool.arguments is Decision:
            return replace(tool, arguments=DecisionOnProof, run=rule)
        return replace(tool, run=read) if tool.name in dependencies.COMMANDS else tool

    async def _run(self, attempt: Attempt, call: Call) -> str:
        if call not in self.calls and len(self.calls) >= MAX_RUNS:
            raise ToolError(to_proofs("no_runs_left", most=MAX_RUNS))
        self.calls.add(call)
        return await self._in_time(self._attempt(attempt))

    async def _attempt(self, attempt: Attempt) -> str:
        script = mask(attempt.script)
        if not (self.to_prove and attempt.node):
            return to_proofs("ran", run=await self.prover.try_out(script, attempt.side or "head"))
        node = await self.node(self.to_prove)
        proof = await self.prover.tried(node, Proof(script=script), self.seconds_left)
        if proof.reproduced or not (node.proof and node.proof.has_reproduced):
            await self.prover.store(node, proof)
        return to_proofs("tried", proof=proof)

    async def _is_overruled(self, decision: DecisionOnProof) -> bool:
        """While a proof that people have seen still fails, it takes a person to close its finding."""
        space = self.prover.space
        async with self.prover.tx() as tx:
            await spaces.locked(tx, space.id)
            node = next((n for n in await nodes.of(tx, space.id) if n.number == number_of(decision.node)), None)
            if node is None or node.proof is None:
                return False
            unseen = node.posted_in is None and node.number in self.docket
            if decision.unrelated_proof and (unseen or node.number == self.to_prove):
                await nodes.save(tx, transitions.set_proof_aside(node))
                return False
        closes = decision.ruling == "fixed" or (decision.ruling != "confirm" and node.status == "open")
        return closes and node.proof.still_fails(self.prover.ground.head)

    async def _in_time(self, work: Awaitable[str]) -> str:
        began = time.monotonic()
        try:
            return await asyncio.wait_for(work, self.seconds_left)
        except TimeoutError:
            raise ToolError(to_proofs("out_of_time")) from None
        except SourceError as error:
            raise ToolError(str(error)) from None
        finally:
            self.seconds_left -= time.monotonic() - began
