"""The agent that writes the environment for proofs, where the repository file gives none. It sees only the base."""

import asyncio
import fcntl
import re
from collections.abc import Awaitable
from dataclasses import dataclass
from itertools import filterfalse
from typing import TypeVar

from pydantic import BaseModel

from app.engine import run_logs
from app.engine.task import AgentTask, Layers
from app.engine.tools import Call, Tool, ToolError
from app.review.agents.lookups import Files, Lookups
from app.review.proofs.replay import NotWorking, Replay
from app.review.services import ReviewServices
from app.review.storage import budgets, environments, spaces
from app.review.storage.environments import Answer, Script, WriteEnvironment
from app.review.text.wording import to_environment, to_proofs, to_space
from app.review.workspace import settings
from app.source.diff.change import Change
from app.source.formats.exempt import is_data
from app.source.git.programs import SourceError
from app.source.sandbox.proving.dependency_files import is_manifest
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.source.symbols.outline import clipped, is_surely_test, is_test, language_of
from app.store.files import try_lock

T = TypeVar("T")

STEPS, SECONDS = 20, 2400
MOST_FILES, MOST_QUOTED, MOST_TESTS = 100, 30, 15  # in the prompt
FILE_CHARACTERS, ALL_CHARACTERS = 8000, 32_000  # of the texts in the prompt
CI_FILES = re.compile(r"^(\.github/workflows/|\.circleci/|\.gitlab-ci|\.travis|azure-pipelines)")
RUNS_TESTS = re.compile(r"(?<!la)test|\bci\b")  # not ubuntu-latest
BUILD_FILES = re.compile(
    r"(?i)(^|/)(tox\.ini|makefile|cmakelists\.txt|meson\.build|configure\.ac|\.github/actions/.*action\.ya?ml)$"
)
GUIDES = re.compile(r"(?i)(^|/)contributing(\.\w+)?$")
NOT_QUOTED = re.compile(r"[.-](lock|shrinkwrap|sum|patch)\b")  # long, and the name says enough


class Attempt(BaseModel):
    setup: Script = ""
    build: Script = ""
    script: Script


@dataclass
class Writer:
    replay: Replay
    environment_id: int
    deadline: float = 0  # of the agent's tools

    async def write(self) -> None:
        """Waits for any other writer of the repository on this machine, such as another terminal's."""
        folder = self.replay.reviews.environments.root / self.replay.space.cache_key
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "writer").open("a") as lock:
            while not try_lock(lock, fcntl.LOCK_EX):
                await asyncio.sleep(0.5)
            await self._write()

    async def _write(self) -> None:
        """Ends the row: with an earlier answer if that still works, and otherwise with the agent's."""
        async with self.replay.tx() as tx:
            written = await environments.get(tx, self.environment_id)
            earlier = await environments.earlier_answer(tx, self.replay.space)
        if written.ended_at:
            return
        refusal = ""
        if earlier and not written.run_id:
            refusal = await self._check(earlier, stored=True)
            if not refusal and (not earlier.left_out or self._reach <= earlier.reach):
                async with self.replay.tx() as tx:
                    await environments.end(tx, written.id)
                return
        self.replay.progress("An agent is writing the environment.")
        self.deadline = asyncio.get_running_loop().time() + SECONDS
        log = await self.replay.reviews.engine.run(await self._task(earlier, refusal))
        cause = clipped(mask(log.output["summary"].strip()), 600) if log.output else log.detail
        lasting = log.calls > 0 and log.stop_reason != "provider"  # an outage says nothing of the project
        async with self.replay.tx() as tx:
            await environments.end(tx, written.id, cause or "It gave no cause.", lasting=lasting)

    @property
    def _reach(self) -> set[str]:
        instance = self.replay.reviews.store.settings
        return {*instance.proof_hosts, *instance.proof_folders}

    async def _task(self, earlier: Answer | None, refusal: str) -> AgentTask:
        reviews, space, base = self.replay.reviews, self.replay.space, self.replay.commit
        lookups = Lookups(reviews.db, space, Change(base.git_dir, base.sha, base.sha, []))
        tools = [tool for tool in lookups.all() if tool.name in ("read_file", "list_files", "search")]
        tools.append(Tool("run", to_environment("run"), Attempt, self._run))
        tools.append(Tool("try_environment", to_environment("try_environment"), Answer, self._try))
        programs = await self.replay.run("", "", to_environment("programs"))
        async with self.replay.tx() as tx:
            run_id = await environments.start_run(tx, self.environment_id)
            limits = await settings.in_force(tx, space.repository_id, {})
        assignment = to_environment(
            "assignment",
            settings=reviews.store.settings,
            programs=programs.ending,
            listing=await lookups.list_files(Files(), Call(run_id, 0)),
            earlier=earlier,
            refusal=refusal,
            steps=STEPS,
            **await _project(base),
        )
        # It serves every author, so one whose own budget is spent must not make it fail.
        payer = space.model_copy(update={"outside": False})
        budget = budgets.budget(reviews.db, payer, self.environment_id, limits, SECONDS, STEPS)
        layers, allowed = Layers(identity=to_environment("identity")), frozenset(tool.name for tool in tools)
        return AgentTask(space.workspace_id, run_id, None, layers, "", assignment, tools, allowed, budget)

    async def _run(self, attempt: Attempt, _: Call) -> str:
        self.replay.progress(f"Running: {attempt.script}")
        execution = await self._in_time(self.replay.run(attempt.setup, attempt.build, attempt.script))
        return to_proofs("ran", run=execution)

    async def _try(self, answer: Answer, _: Call) -> str:
        """A refusal is an error, so that a submission in the same reply is refused with it."""
        if refusal := await self._in_time(self._check(answer)):
            raise ToolError(refusal)
        return to_environment("accepted")

    async def _check(self, answer: Answer, *, stored: bool = False) -> str:
        """Stores as much of the answer as works, and returns why the rest does not."""
        working, refusals = await self.replay.check(answer, stored=stored)
        if working:
            async with self.replay.tx() as tx:
                await environments.accept(tx, self.environment_id, working.model_copy(update={"reach": self._reach}))
        for refusal in refusals:
            self.replay.progress(refusal)
        return to_environment("refused", refusals=refusals, working=working) if refusals else ""

    async def _in_time(self, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout_at(self.deadline):
                return await work
        except TimeoutError:
            raise ToolError(to_environment("out_of_time")) from None
        except (NotWorking, SourceError) as error:
            raise ToolError(str(error)) from None


async def write(reviews: ReviewServices, job: WriteEnvironment) -> None:
    async with reviews.db.workspace(job.workspace_id) as tx:
        space, written = await spaces.get(tx, job.space_id), await environments.get(tx, job.environment_id)
    await reviews.environments.check(reviews.store.settings)
    await reviews.host.fetch(space, [written.tip])
    await Writer(Replay(reviews, space, written.tip), written.id).write()


async def give_up(reviews: ReviewServices, job: WriteEnvironment, error: Exception) -> None:
    cause = to_space("gave_up", error=error)
    async with reviews.db.workspace(job.workspace_id) as tx:
        if run_id := (await environments.get(tx, job.environment_id)).run_id:
            await run_logs.fail(tx, run_id, cause)
        await environments.end(tx, job.environment_id, cause, lasting=bool(run_id))


async def _project(base: Snapshot) -> dict[str, object]:
    """What the agent would otherwise spend its first replies on."""
    paths = await base.paths()
    code = [path for path in paths if language_of(path) and not is_data(path)]
    tests = list(filter(is_surely_test, code)) or list(filter(is_test, code))
    kinds = CI_FILES, BUILD_FILES, GUIDES
    files = [path for path in paths if is_manifest(path) or any(kind.search(path) for kind in kinds)]
    files = sorted(files, key=_rank)[:MOST_FILES]
    texts, left = {}, ALL_CHARACTERS
    for path, text in (await base.read_many(filterfalse(NOT_QUOTED.search, files[:MOST_QUOTED]))).items():
        if (size := min(len(text), FILE_CHARACTERS)) <= left and (RUNS_TESTS.search(text) or not CI_FILES.match(path)):
            texts[path] = clipped(text, size)
            left -= size
    return {"files": files, "texts": texts, "tests": tests[:: len(tests) // MOST_TESTS + 1]}


def _rank(path: str) -> tuple[bool, bool, int]:
    """The project's own manifests and the workflows that test it come first, from the top down. Examples come last."""
    folder, _, name = path.rpartition("/")
    if CI_FILES.match(path):
        return False, bool(folder) and not RUNS_TESTS.search(name), 1
    return is_test(f"{folder}/") or path.startswith(("doc/", "docs/")), bool(GUIDES.search(path)), path.count("/")
