"""Tries an environment on one commit. Each set-up starts in a clean sandbox, and is kept for the reviews after it."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from app.review.services import ReviewServices
from app.review.storage.environments import Answer, ProjectTest
from app.review.storage.spaces import Space
from app.review.text.wording import to_environment
from app.source.git.objects import read_files
from app.source.sandbox.proving import trials
from app.source.sandbox.proving.dependency_files import is_manifest
from app.source.sandbox.proving.environments import Environment
from app.source.sandbox.proving.results import Execution, Result
from app.source.sandbox.proving.set_up import FixedFile
from app.source.snapshot import Snapshot
from app.source.symbols.outline import is_surely_test
from app.store.database import Tx


class NotWorking(Exception):
    """Its text says which step failed, and what that printed."""


@dataclass(frozen=True)
class Replay:
    reviews: ReviewServices
    space: Space
    sha: str
    progress: Callable[[str], None] = lambda text: None

    @property
    def commit(self) -> Snapshot:
        return self.reviews.snapshot(self.space, self.sha)

    def tx(self) -> AbstractAsyncContextManager[Tx]:
        return self.reviews.db.workspace(self.space.workspace_id)

    async def check(self, answer: Answer, *, stored: bool = False) -> tuple[Answer | None, list[str]]:
        """Returns as much of the answer as works, and why the rest does not.

        The set-up of a stored answer that leaves parts out may always have failed for those, so its tests decide.
        """
        passed, left_out = [], list(answer.left_out)
        async with self._set_up(answer.setup, answer.build) as (environment, failure):
            refusals = [failure] if failure and not (stored and answer.left_out) else []
            if refusals and len(answer.tests) == 1:
                return None, refusals
            for test in answer.tests:
                try:
                    await self._check_test(environment, test)
                    passed.append(test)
                except NotWorking as error:
                    left_out.append(to_environment("did_not_work", test=test))
                    refusals.append(str(error))
        working = answer.model_copy(update={"tests": passed, "left_out": left_out}) if passed else None
        return working, list(dict.fromkeys(refusals))

    async def run(self, setup: str, build: str, script: str) -> Execution:
        """Raises NotWorking if the set-up or the build fails."""
        async with self._set_up(setup, build) as (environment, failure):
            if failure:
                raise NotWorking(failure)
            return await self._run(environment, script)

    @asynccontextmanager
    async def _set_up(self, setup: str, build: str) -> AsyncIterator[tuple[Environment, str]]:
        """Also gives what went wrong, if anything did."""
        if setup:
            self.progress(f"Setting up:\n{setup}")
        key, branch, settings = self.space.cache_key, self.space.base_ref, self.reviews.store.settings
        async with self.reviews.environments.using(key, branch, self.commit, setup, build, settings) as made:
            if (made.outcome.unlisted or made.outcome.private) and not made.outcome.failure:
                self.progress(to_environment("refused_hosts", outcome=made.outcome))
            if build:
                self.progress(f"Building:\n{build}")
            yield made, to_environment("set_up_failed", outcome=made.outcome) if made.outcome.failure else ""

    async def _check_test(self, environment: Environment, test: ProjectTest) -> None:
        """An installed copy of the base's code would pass for every head, so the test must notice an edit."""
        broken = await self._broken(test)
        self.progress(f"Testing: {test.command}")
        if (execution := await self._run(environment, test.command)).result != Result.PASSED:
            raise NotWorking(to_environment("test_failed", test=test, run=execution, outcome=environment.outcome))
        self.progress(f"It passed. Testing again, with {test.source} broken.")
        if not (execution := await self._run(environment, test.command, broken)).status:  # it passed, or met a limit
            raise NotWorking(to_environment("did_not_fail", test=test, run=execution))

    async def _run(self, environment: Environment, script: str, edit: FixedFile | None = None) -> Execution:
        async with environment.built(self.commit, edit) as built:
            if built.outcome.failure:
                raise NotWorking(to_environment("build_failed", outcome=built.outcome, edit=edit))
            async with self.reviews.proof_turn():
                return await trials.run(built, script)

    async def _broken(self, test: ProjectTest) -> FixedFile:
        path = test.source.removeprefix("/src/").removeprefix("./")
        content = (await read_files(self.commit.git_dir, self.sha, [path])).get(path)
        old, new = test.old.encode(), test.new.encode()
        if content is None or is_surely_test(path) or is_manifest(path) or old not in content:
            raise NotWorking(to_environment("not_source", test=test))
        return FixedFile(path, content.replace(old, new, 1) if old else b"%s\n%s\n" % (content, new))
