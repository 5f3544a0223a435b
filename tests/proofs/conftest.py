import shutil
from dataclasses import replace

import pytest

from app.review.text.wording import to_environment
from app.source.git.programs import SourceError
from app.source.sandbox.bubblewrap import PROGRAMS, Sandbox
from app.source.sandbox.proving import proxy, trials
from app.source.sandbox.proving.environments import Environments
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


@pytest.fixture(autouse=True)
def no_list_of_programs(monkeypatch):
    """To list the machine's programs for the environment agent is to start each of them, Java included."""

    def wording(name, **values):
        return "true" if name == "programs" else to_environment(name, **values)

    monkeypatch.setattr("app.review.agents.environment.to_environment", wording)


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

    async def set_up(self, base, command, key="1/2", branch="main", build=None, **settings):
        commands = command or "", build or ""
        async with self.environments.using(key, branch, base, *commands, Instance(**settings)) as environment:
            return environment

    async def run(self, script, commit, environment=None, **settings):
        environment = environment or await self.set_up(commit, None)
        async with replace(environment, settings=Instance(**settings)).built(commit) as built:
            return await trials.run(built, script)

    async def trial(self, script, base, head, environment=None, fix=None):
        environment = environment or await self.set_up(base, None)
        async with environment.built(base) as before, environment.built(head) as after:
            trial = await trials.trial(script, before, after)
            trial.fixed = await trials.run_fixed(script, after, fix) if fix and trial.fails_on_head else None
            return trial


@pytest.fixture
def project(tmp_path, data_dir):
    return Project(Repo(tmp_path / "origin"), data_dir)
