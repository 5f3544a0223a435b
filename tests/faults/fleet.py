"""Real `quorum serve` processes on one PostgreSQL, between the GitHub fake and a scripted model."""

import asyncio
import contextlib
import os
import re
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path

import asyncpg

from app.store.cluster import Cluster
from app.store.database import DISCONNECTED
from app.store.vault import new_key
from tests.fakes.github import FakeGitHub
from tests.fakes.model import FakeModel
from tests.fakes.serving import serve
from tests.story import variables

ROOT = Path(__file__).parents[2]
SERVE = sys.executable, "-c", "from app.cli import main; main()", "serve"


@dataclass(eq=False)
class Replica:
    folder: Path
    process: asyncio.subprocess.Process = None
    url: str = None  # while it listens


@dataclass
class Fleet:
    github: FakeGitHub
    model: FakeModel
    cluster: Cluster
    environment: dict
    replicas: list = field(default_factory=list)

    async def start(self, replica):
        environment = self.environment | {"QUORUM_DATA_DIR": str(replica.folder)}
        with replica.folder.with_suffix(".log").open("ab") as log:
            replica.process = await asyncio.create_subprocess_exec(
                *SERVE, stdout=asyncio.subprocess.PIPE, stderr=log, env=environment, cwd=ROOT
            )
        async for line in replica.process.stdout:
            if found := re.search(r"listening on (\S+)\.", line.decode()):
                replica.url = found[1]
                return self.send_to(replica)
        raise AssertionError(replica.folder.with_suffix(".log").read_text()[-3000:])

    async def end(self, replica, number):
        """Gives its exit status."""
        replica.url = None
        self.send_to(next((other for other in self.replicas if other.url), replica))
        replica.process.send_signal(number)
        return await replica.process.wait()

    def send_to(self, replica):
        self.github.webhook_url = replica.url and f"{replica.url}/webhooks/github"

    async def restart_database(self, mode, seconds):
        await asyncio.to_thread(self.cluster._run, "pg_ctl", "stop", "-w", "-m", mode, "-D", self.cluster.data)
        await asyncio.sleep(seconds)
        await asyncio.to_thread(self.cluster.start)

    async def fetch(self, query):
        """As a superuser, who sees every workspace."""
        while True:
            with contextlib.suppress(*DISCONNECTED):
                connection = await asyncpg.connect(self.cluster.url)
                try:
                    return await connection.fetch(query)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.2)


@contextlib.asynccontextmanager
async def fleet(folder, **settings):
    """Two replicas that share no disk. Each leaves its log in the folder."""
    model, cluster = FakeModel(), Cluster(folder)
    async with FakeGitHub(folder / "github").serving() as github, serve(model.app) as model_url:
        github.rate_limit, github.echo = 10**9, False
        github.repository("acme/shop")
        own = {"database_url": cluster.url, "master_key": new_key(), "log_format": "text", "level": "balanced"}
        own |= settings
        environment = {
            name: value for name, value in os.environ.items() if not re.match("QUORUM_|OTEL_|OPENAI_|ANTHROPIC_", name)
        }
        environment |= variables(github, model, model_url)
        environment |= {f"QUORUM_{name.upper()}": str(value) for name, value in own.items()}
        made = Fleet(github, model, cluster, environment, [Replica(folder / name) for name in "ab"])
        try:
            await asyncio.to_thread(cluster.start)
            await asyncio.gather(*map(made.start, made.replicas))
            yield made
        finally:
            for replica in made.replicas:
                if replica.process and replica.process.returncode is None:
                    await made.end(replica, signal.SIGKILL)
            cluster.release()
