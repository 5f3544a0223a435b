"""What the benches share: a new PostgreSQL cluster, the fakes, and real `quorum serve` processes between them."""

import asyncio
import contextlib
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import asyncpg
import psutil
import pytest

from app.store.cluster import Cluster
from bench import corpus
from tests.fakes.github import Pull, Repository
from tests.story import BUSY, Story, telling, until

QUORUM = sys.executable, "-c", "from app.cli import main; main()"
WATCHED = sys.executable, "-m", "bench.watched"
ROOT = Path(__file__).parent.parent
USUAL_FILES, USUAL_LINES = 1000, 100
PATIENCE_SECONDS = 300


@dataclass
class Replica:
    process: asyncio.subprocess.Process
    url: str

    async def stall(self) -> float:
        """The longest since it was last asked, in milliseconds."""
        self.process.send_signal(signal.SIGUSR1)
        return float(await _printed(self.process, r"stall (\S+)"))

    @property
    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 2**20


@dataclass
class Cost:
    """Milliseconds. The service's CPU time includes that of the programs it ran."""

    wall: float
    service: float
    database: float
    stall: float


@dataclass
class Stage:
    story: Story
    cluster: Cluster
    sql: "asyncpg.Connection[Any]"
    replicas: list[Replica] = field(default_factory=list)

    async def repository(self, files: int = USUAL_FILES) -> Repository:
        repo: Repository = self.story.github.repository(f"acme/files-{files}")
        repo.set_branch("main", await asyncio.to_thread(corpus.fill, repo.history.path, files))
        return repo

    @contextlib.asynccontextmanager
    async def serving(self, program: tuple[str, ...] = WATCHED, **settings: object) -> AsyncIterator[Replica]:
        variables = os.environ | {f"QUORUM_{name.upper()}": str(value) for name, value in settings.items()}
        process = await asyncio.create_subprocess_exec(*program, "serve", stdout=-1, env=variables)
        try:
            self.replicas.append(replica := Replica(process, await _printed(process, r"listening on (\S+)\.")))
            self.send_to(replica)
            yield replica
        finally:
            self.story.github.webhook_url = None
            self.replicas = [other for other in self.replicas if other.process is not process]
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            try:
                await asyncio.wait_for(process.wait(), 60)
            except TimeoutError:
                process.kill()
                raise

    def send_to(self, replica: Replica) -> None:
        self.story.github.webhook_url = f"{replica.url}/webhooks/github"

    async def settled(self) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while await self.sql.fetchval(BUSY):
                await asyncio.sleep(0.05)

    async def cost(self, work: Awaitable[object], *, settle: bool = True) -> Cost:
        """The clock stops when the work ends. The CPU times and the stall also cover what follows from it."""
        self.story.github.calls.clear()
        self.story.model.requests.clear()
        await self._stall()
        (service, database), began = self._cpu(), time.perf_counter()
        await work
        wall = 1000 * (time.perf_counter() - began)
        if settle:
            await self.settled()
        return Cost(wall, self._cpu()[0] - service, self._cpu()[1] - database, await self._stall())

    async def review(self, repo: Repository, heads: list[str]) -> list[Pull]:
        """Opens a pull request for each, by turns on each replica, and waits for their verdicts."""
        pulls = []
        for number, head in enumerate(heads):
            self.send_to(self.replicas[number % len(self.replicas)])
            pulls.append(await repo.open(head=head))
        for pull in pulls:
            await verdict(pull)
        return pulls

    async def _stall(self) -> float:
        return max([await replica.stall() for replica in self.replicas], default=0.0)

    def _cpu(self) -> tuple[float, float]:
        server = psutil.Process(int((self.cluster.data / "postmaster.pid").read_text().split()[0]))
        service = [psutil.Process(replica.process.pid) for replica in self.replicas]
        return sum(map(cpu_time, service)), sum(map(cpu_time, [server, *server.children()]))


def commit(repo: Repository, name: object, lines: int = USUAL_LINES, parent: str = "", files: int = USUAL_FILES) -> str:
    """The fake's share of the work is done here, before any clock starts."""
    head: str = repo.commit(parent or repo.main, corpus.change(files, lines, name))
    repo.history.compare(repo.main, head)
    return head


async def verdict(pull: Pull) -> None:
    """A review that failed quickly must not pass for a quick one."""
    await until(lambda: pull.conclusion, PATIENCE_SECONDS)
    assert pull.conclusion == "neutral", pull.page


@contextlib.asynccontextmanager
async def staged() -> AsyncIterator[Stage]:
    """No service runs yet. The environment points one at the fakes, which answer at once and have no rate limit."""
    async with contextlib.AsyncExitStack() as stack:
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # or the cluster would outlive us
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quorum-")))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if re.match("QUORUM_|OTEL_|PYTHONDONTWRITEBYTECODE", name)]:
            patch.delenv(name)
        patch.setenv("QUORUM_LOG_LEVEL", "warning")
        patch.setenv("PYTHONPATH", str(ROOT))
        stack.callback((cluster := Cluster(folder)).release)
        cluster.start()
        story = await stack.enter_async_context(telling(cluster.url, folder, patch))
        story.github.rate_limit = 10**9
        stack.push_async_callback((sql := await asyncpg.connect(cluster.url)).close)
        yield Stage(story, cluster, sql)


async def _printed(process: asyncio.subprocess.Process, pattern: str) -> str:
    assert process.stdout
    async for line in process.stdout:
        if found := re.search(pattern, line.decode()):
            return found[1]
    raise RuntimeError(f"quorum serve ended with status {await process.wait()}")


def cpu_time(process: psutil.Process) -> float:
    """Milliseconds, with those of its children that have ended."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return 1000 * sum(process.cpu_times()[:4])
    return 0.0
