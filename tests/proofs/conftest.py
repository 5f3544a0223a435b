import shutil

import pytest

from app.source.git.programs import SourceError
from app.source.sandbox.bubblewrap import PROGRAMS, Sandbox
from app.source.sandbox.proving import layout, proxy
from app.source.sandbox.proving.environments import Environments
from app.source.sandbox.proving.trials import ProofRunner
from app.source.snapshot import Snapshot
from app.store.settings import Instance
from tests.fakes.registry import Registry
from tests.fakes.serving import serve
from tests.repos import Repo


@pytest.fixture(autouse=True)
async def sandboxed():
    try:
        await Sandbox().check()
        proxy.check()
    except SourceError as error:
        pytest.skip(str(error))


@pytest.fixture
def npm():
    if not shutil.which("npm", path=":".join(PROGRAMS)):
        pytest.skip("npm is not among the system's programs")


@pytest.fixture
async def registry():
    async with serve((registry := Registry()).app) as registry.url:
        registry.host = registry.url.removeprefix("http://")
        yield registry


class Project:
    """A repository whose scripts are run without a review."""

    def __init__(self, repo, data_dir):
        self.repo, self.environments = repo, Environments(data_dir)

    def commit(self, files, parent=None):
        return Snapshot(self.repo.path, self.repo.commit(parent and parent.sha, files))

    async def set_up(self, base, command, key="1/2", branch="main", **settings):
        async with self.environments.using(key, branch, base, command, Instance(**settings)) as environment:
            return environment

    async def run(self, script, commit, environment=None, **limits):
        environment = environment or await self.set_up(commit, None)
        async with layout.packed(commit) as packed:
            return await ProofRunner(Sandbox(**{"seconds": 30} | limits), environment).run(script, packed)

    async def trial(self, script, base, head, environment=None, fix=None):
        runner = ProofRunner(Sandbox(30), environment or await self.set_up(base, None))
        async with layout.both_packed(base, head) as commits:
            return await runner.trial(script, *commits, fix)


@pytest.fixture
def project(tmp_path, data_dir):
    return Project(Repo(tmp_path / "origin"), data_dir)
