"""Runs scripts on one pull request's commits, and stores what they show about its findings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from app.review.core import transitions
from app.review.proofs import heads
from app.review.proofs.heads import Trouble
from app.review.reconcile import reconcile
from app.review.services import ReviewServices
from app.review.storage import environments, findings, rounds, spaces
from app.review.storage.assignments import digest
from app.review.storage.environments import WriteEnvironment, Written
from app.review.storage.findings import Finding, Side
from app.review.storage.proof import Proof
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.spaces import Space
from app.review.text.wording import to_environment, to_proofs
from app.review.workspace import repository_file
from app.review.workspace.settings import EnvironmentSettings
from app.review.workspace.workspaces import LOCAL
from app.source.git.objects import read_files
from app.source.git.programs import SourceError
from app.source.sandbox.proving import dependency_files, trials
from app.source.sandbox.proving.environments import Built, Environment
from app.source.sandbox.proving.results import Execution
from app.source.sandbox.proving.set_up import FixedFile, Outcome
from app.source.secrets.masking import MASK
from app.source.snapshot import Snapshot
from app.store.database import Tx
from app.store.queue.jobs import Job, enqueue_alone

TIME_SHARE = 0.65  # of the review's timeout, after which the lead starts without the proofs that are left


class SetUpEnvironment(Job):
    """Installs and builds what proofs need while the reviewers read. It may outlast its round, to serve the next."""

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

    async def notes(self) -> str:
        """What agents are told of the environment. This does not wait for one to be written."""
        if not (row := await self._written()):
            return to_environment("for_reviewers", notes=self.rules.settings.environment.notes)
        async with self.tx() as tx:
            answer = row.answer if row.ended_at else await environments.earlier_answer(tx, self.space)
        if answer:
            return to_environment("for_reviewers", notes=answer.settings.notes)
        return to_environment("nothing_installed" if row.ended_at else "being_written")

    async def build_both(self) -> None:
        """A written environment that fails for the base is tried at the branch's tip, and else rewritten."""
        async with self.built("head"), self.built("base") as base:
            failed = base.outcome.failure or base.environment.outcome.failure
        if failed and (row := await self._written()) and row.answer and row.tip != self.rules.tip:
            async with self.tx() as tx:
                await environments.set_aside(tx, self.space.repository_id, self.space.base_ref, keep_answers=True)
            await self._wanted()

    async def try_out(self, script: str, side: Side) -> Execution:
        async with self.built(side) as built, self.reviews.proof_turn():
            return await trials.run(built, script)

    async def prove_all(self, round: Round, to_verify: Sequence[int]) -> list[Finding]:
        """Gives those of the findings that have a proof."""
        spent = (datetime.now(UTC) - (round.started_at or round.created_at)).total_seconds()
        seconds = TIME_SHARE * self.reviews.store.settings.review_timeout_seconds - spent
        gravest_first = sorted(await self._with_proofs(to_verify), key=lambda finding: finding.priority)
        await asyncio.gather(*(self.prove(finding, seconds) for finding in gravest_first))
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
        fix = await _fixed_file(self._commit(self.rules.head), finding)
        trial = None
        try:
            async with (
                asyncio.timeout(seconds),
                self.built("head") as head,
                self.built("base") as base,
                self.reviews.proof_turn(),
            ):
                trial = await trials.trial(proof.script, base, head)
                if fix and trial.fails_on_head:
                    trial.fixed = await trials.run_fixed(proof.script, head, fix)
        except (TimeoutError, SourceError) as error:
            if trial is None:  # otherwise only the suggestion is left untested
                return proof.model_copy(update={"not_run": str(error) or to_proofs("out_of_time")})
        return Proof(
            script=proof.script,
            trial=trial,
            head=self.rules.head,
            base=self.rules.merge_base,
            suggestion=finding.suggestion,
            has_reproduced=proof.has_reproduced or trial.reproduced,
            agreed=bool(proof.agreed and proof.trial and proof.trial.head == trial.head),
        )

    async def store(self, finding: Finding, proof: Proof) -> None:
        async with self.tx() as tx:
            if (await spaces.locked(tx, self.space.id)).head_sha == self.rules.head:
                now = await findings.get(tx, finding.space_id, finding.number)
                await findings.save(tx, transitions.prove(now, proof))

    @contextlib.asynccontextmanager
    async def built(self, side: Side) -> AsyncIterator[Built]:
        """Raises SourceError if nothing can be run. What goes wrong for the head is put on the check."""
        commit = self._commit(self.rules.head if side == "head" else self.rules.merge_base)
        async with contextlib.AsyncExitStack() as stack:
            try:
                environment = await stack.enter_async_context(self.environment(side))
                built = await stack.enter_async_context(environment.built(commit))
            except (SourceError, OSError) as error:
                await self._note(Trouble(failure=str(error)))
                raise SourceError(to_proofs("no_environment", cause=str(error))) from error
            if side == "head":
                row = await self._written()
                await self._note(Trouble.of(built, row.answer.left_out if row and row.answer else []))
            yield built

    @contextlib.asynccontextmanager
    async def environment(self, side: Side) -> AsyncIterator[Environment]:
        """Always from the base branch's commands. A pull request that changes the dependencies has two of its own.

        The branch's may be weeks old, and would differ from the head's in whatever was released since.
        """
        folders, settings = self.reviews.environments, self.reviews.store.settings
        await folders.check(settings)
        wanted, cause = await self._wanted()
        setup, build = wanted.setup or "", wanted.build or ""
        owner, commit = await self._installed_from(side, setup)
        async with folders.using(self.space.cache_key, owner, commit, setup, build, settings) as environment:
            yield replace(environment, outcome=Outcome(failure=cause)) if cause else environment

    async def _installed_from(self, side: Side, setup: str) -> tuple[str, Snapshot]:
        """Whose environment it is, and the commit that set-up runs in. Only a branch's tip runs for the branch."""
        tip, base, head = map(self._commit, (self.rules.tip, self.rules.merge_base, self.rules.head))
        if not setup:
            return self.space.base_ref, tip
        # The names have a space in them, so that no branch is called so.
        if (state := await dependency_files.state(head, setup)) != await dependency_files.state(base, setup):
            return f"space {self.space.id} {state}", head if side == "head" else base
        # The tip may have dropped what older code needs, but only it has a script that was added since.
        changed = await dependency_files.changed(base, tip, setup)
        added = changed.difference(await dependency_files.of(base, setup))
        if changed and all(map(dependency_files.is_manifest, added)):
            return f"commit {base.sha}", base
        return self.space.base_ref, tip

    async def _wanted(self) -> tuple[EnvironmentSettings, str]:
        """The base branch's commands, or else none and the cause. A job writes them, and outlasts a caller's time."""
        row, space = await self._written(), self.space
        if not row:
            return await self._given(), ""
        job = WriteEnvironment(workspace_id=space.workspace_id, environment_id=row.id, space_id=space.id)
        with self.reviews.db.watch(environments.topic(row.id)) as ended:
            ended.patience = 1  # a repository has one job at a time, so that the next can reuse its answer
            async for _ in ended:
                async with self.tx() as tx:
                    if (row := await environments.get(tx, row.id)).ended_at:
                        break
                    await enqueue_alone(tx, job, f"environments of {space.repository_id}")
        if row.answer:
            return row.answer.settings, ""
        return EnvironmentSettings(), to_environment("none_written", written=row, local=space.workspace_id == LOCAL)

    async def _given(self) -> EnvironmentSettings:
        """The repository file's. The rules hold it masked, which would garble a test database's address."""
        given = self.rules.settings.environment
        if MASK not in f"{given.setup} {given.build}":
            return given
        file = await repository_file.read(self._commit(self.rules.tip), self.space.name, masked=False)
        return EnvironmentSettings(**file.values.get("environment", dict(given)))

    async def _written(self) -> Written | None:
        """None if the repository file gives the environment."""
        given = self.rules.settings.environment != EnvironmentSettings()
        return None if given else await find_written(self.reviews, self.space, self.rules.tip)

    async def _note(self, trouble: Trouble) -> None:
        async with self.tx() as tx:
            space = await spaces.locked(tx, self.space.id)
            if await heads.note_set_up(tx, space.id, self.rules.head, trouble):
                await reconcile(tx, space)

    async def _with_proofs(self, to_verify: Sequence[int]) -> list[Finding]:
        async with self.tx() as tx:
            return [each for each in await findings.of(tx, self.space.id) if each.number in to_verify and each.proof]

    def _commit(self, sha: str) -> Snapshot:
        return self.reviews.snapshot(self.space, sha)


async def find_written(reviews: ReviewServices, space: Space, tip: str) -> Written:
    """The environment that an agent wrote for this state of the base branch. It may have no answer yet."""
    settings = reviews.store.settings
    async with reviews.db.workspace(space.workspace_id) as tx:
        earlier = await environments.earlier_answer(tx, space)
    files = await dependency_files.state(reviews.snapshot(space, tip), earlier.setup if earlier else "")
    state = digest([files, *settings.proof_hosts, *settings.proof_folders])
    async with reviews.db.workspace(space.workspace_id) as tx:
        return await environments.wanted(tx, space, state, tip)


async def set_up(reviews: ReviewServices, job: SetUpEnvironment) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        if not (round := await rounds.find(tx, job.round_id)) or not (rules := await rounds.rules(tx, round.id)):
            return
        space = await spaces.get(tx, round.space_id)
    await reviews.host.fetch(space, [rules.tip, rules.merge_base, rules.head])
    with contextlib.suppress(SourceError):  # it is on the check
        await Prover(reviews, space, rules).build_both()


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
