"""Runs scripts on one pull request's commits, and stores what they show about its findings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Never

from app.review.core import transitions
from app.review.proofs import heads
from app.review.proofs.wording import to_proofs
from app.review.reconcile import reconcile
from app.review.services import ReviewServices
from app.review.storage import findings, rounds, spaces
from app.review.storage.findings import Finding, Side
from app.review.storage.proof import Proof
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.source.git.objects import read_files
from app.source.git.programs import SourceError
from app.source.sandbox.bubblewrap import Sandbox
from app.source.sandbox.proving import layout
from app.source.sandbox.proving.environments import Environment
from app.source.sandbox.proving.recipe import lock_state
from app.source.sandbox.proving.results import Execution
from app.source.sandbox.proving.set_up import Outcome
from app.source.sandbox.proving.trials import FixedFile, ProofRunner
from app.source.snapshot import Snapshot
from app.store.database import Tx
from app.store.queue.jobs import Job, Obsolete
from app.store.watching import first_of

TIME_SHARE = 0.65  # of the review's timeout, after which the lead starts without the proofs that are left


class SetUpEnvironment(Job):
    """Builds the environment for proofs while the reviewers read. It may outlast its round, to serve the next."""

    attempts = 2

    workspace_id: int
    round_id: int


@dataclass(frozen=True)
class Prover:
    reviews: ReviewServices
    space: Space
    rules: Rules

    def tx(self) -> contextlib.AbstractAsyncContextManager[Tx]:
        return self.reviews.db.workspace(self.space.workspace_id)

    async def try_out(self, script: str, side: Side) -> Execution:
        commit = self._commit(self.rules.head if side == "head" else self.rules.merge_base)
        async with self.runner() as runner, layout.packed(commit) as packed:
            return await runner.run(script, packed)

    async def prove_all(self, round: Round, to_verify: Sequence[int]) -> list[Finding]:
        """Gives those of the findings that have a proof. Raises Obsolete as soon as the round has ended."""
        spent = (datetime.now(UTC) - (round.started_at or round.created_at)).total_seconds()
        seconds = TIME_SHARE * self.reviews.store.settings.review_timeout_seconds - spent
        gravest_first = sorted(await self._with_proofs(to_verify), key=lambda finding: finding.priority)
        proving = asyncio.gather(*(self.prove(finding, seconds) for finding in gravest_first))
        await first_of(self._until_ended(round), proving)
        return await self._with_proofs(to_verify)

    async def prove(self, finding: Finding, seconds: float) -> None:
        """Runs the finding's proof, unless its result on these commits is stored."""
        proof = finding.proof
        if proof is None or proof.unrelated:
            return
        same_commits = (proof.head, proof.base) == (self.rules.head, self.rules.merge_base)
        if not same_commits or finding.suggestion not in (None, proof.suggestion):
            await self.store(finding, await self.tried(finding, proof, seconds))

    async def tried(self, finding: Finding, proof: Proof, seconds: float) -> Proof:
        base, head = self._commit(self.rules.merge_base), self._commit(self.rules.head)
        try:
            async with asyncio.timeout(seconds), self.runner() as runner, layout.both_packed(base, head) as packed:
                trial = await runner.trial(proof.script, *packed, await _fixed_file(head, finding))
        except TimeoutError:
            return proof.model_copy(update={"not_run": to_proofs("out_of_time")})
        except SourceError as error:
            return proof.model_copy(update={"not_run": str(error)})
        recipe = runner.environment.recipe
        return Proof(
            script=proof.script,
            trial=trial,
            head=head.sha,
            base=base.sha,
            suggestion=finding.suggestion,
            other_dependencies=lock_state(packed[1].files, recipe.command) != recipe.state,
            has_reproduced=proof.has_reproduced or trial.reproduced,
        )

    async def store(self, finding: Finding, proof: Proof) -> None:
        async with self.tx() as tx:
            if (await spaces.locked(tx, self.space.id)).head_sha == self.rules.head:
                now = await findings.get(tx, finding.space_id, finding.number)
                await findings.save(tx, transitions.prove(now, proof))

    @contextlib.asynccontextmanager
    async def runner(self) -> AsyncIterator[ProofRunner]:
        """Waits for the environment, and then for a turn. Raises SourceError if there is no environment."""
        settings = self.reviews.store.settings
        self.reviews.proof_turns.total_tokens = settings.proofs_at_once
        async with self.environment() as environment, self.reviews.proof_turns:
            sandbox = Sandbox(settings.proof_seconds, settings.proof_megabytes, settings.proof_folders)
            yield ProofRunner(sandbox, environment)

    @contextlib.asynccontextmanager
    async def environment(self) -> AsyncIterator[Environment]:
        """Only the base branch's command is run here, on the base branch's code."""
        environments, settings = self.reviews.environments, self.reviews.store.settings
        base, command = self._commit(self.rules.tip), self.rules.settings.environment.setup
        async with contextlib.AsyncExitStack() as stack:
            try:
                await environments.check(settings)
                environment = await stack.enter_async_context(
                    environments.using(self.space.cache_key, self.space.base_ref, base, command, settings)
                )
                outcome = environment.outcome
            except (SourceError, OSError) as error:
                outcome = Outcome(failure=str(error))
            await self._note(outcome)
            if outcome.failure:
                raise SourceError(to_proofs("no_environment", outcome=outcome))
            yield environment

    async def _note(self, outcome: Outcome) -> None:
        async with self.tx() as tx:
            space = await spaces.locked(tx, self.space.id)
            if await heads.note_set_up(tx, space.id, self.rules.head, outcome):
                await reconcile(tx, space)

    async def _with_proofs(self, to_verify: Sequence[int]) -> list[Finding]:
        async with self.tx() as tx:
            return [each for each in await findings.of(tx, self.space.id) if each.number in to_verify and each.proof]

    async def _until_ended(self, round: Round) -> Never:
        with self.reviews.db.watch(spaces.topic(self.space.id)) as changed:
            while True:
                async with self.tx() as tx:
                    if not (await rounds.get(tx, round.id)).open:
                        raise Obsolete
                await anext(changed)

    def _commit(self, sha: str) -> Snapshot:
        return Snapshot(self.reviews.cache.path(self.space.cache_key), sha)


async def set_up(reviews: ReviewServices, job: SetUpEnvironment) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if not (round := await rounds.find(tx, job.round_id)) or not (rules := await rounds.rules(tx, round.id)):
            return
        space = await spaces.get(tx, round.space_id)
    await reviews.host.fetch(space, [rules.tip])
    with contextlib.suppress(SourceError):  # it is on the check
        async with Prover(reviews, space, rules).environment():
            pass


async def _fixed_file(head: Snapshot, finding: Finding) -> FixedFile | None:
    """The file as it would be after a click on the suggestion."""
    place = finding.place
    if finding.suggestion is None or place.sha != head.sha:
        return None
    if (data := (await read_files(head.git_dir, head.sha, [place.path])).get(place.path)) is None:
        return None
    lines = data.split(b"\n")
    ending = b"\r" if lines[place.start - 1].endswith(b"\r") else b""
    lines[place.start - 1 : place.end] = [line + ending for line in finding.suggestion.encode().splitlines()]
    return FixedFile(place.path, b"\n".join(lines))
