"""Installed dependencies and built commits, each made once and kept in a folder. Processes may share the folders."""

import asyncio
import contextlib
import fcntl
import hashlib
import math
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from app.source.sandbox.bubblewrap import Sandbox
from app.source.sandbox.proving import dependency_files, layout, proxy
from app.source.sandbox.proving.set_up import FixedFile, Outcome, Preparation, remove
from app.source.snapshot import Snapshot
from app.store.files import try_lock, whole
from app.store.settings import Instance

AT_ONCE = 2  # set-ups in one process, and as many builds
FAILURE_SECONDS = 1800  # for which a failure is not tried again, unless a setting or a dependency file changes
BUILD_SECONDS = 24 * 3600  # for which a built commit is kept after its last use
SETTINGS_OF_A_SET_UP = {"proof_hosts", "proof_folders", "proof_megabytes", "environment_megabytes"}


class Stored(Outcome):
    made_at: float = 0
    settings: str = ""  # a digest


@dataclass(frozen=True)
class Environment:
    environments: "Environments"
    settings: Instance
    setup: str
    build: str
    folder: Path
    outcome: Outcome

    @contextlib.asynccontextmanager
    async def built(
        self, commit: Snapshot, fix: FixedFile | None = None, *, afresh: bool = False
    ) -> AsyncIterator["Built"]:
        """Builds the commit if that has not been done. Unless `afresh`, a fix is built on top of a copy of that."""
        command, on_top = self.build, fix and not afresh
        name = _digest([self.folder.name, self.outcome, command, commit.sha, fix, afresh])
        folder = self.folder.with_name(f"build-{name}")
        async with self.built(commit) if on_top else contextlib.nullcontext(self) as start:
            before = start.folder if on_top or self.outcome.size else None
            kept = self.environments.kept(folder, self.settings, lambda work: work.build(commit, command, before, fix))
            async with kept as outcome:
                yield Built(self, commit, folder, outcome)


@dataclass(frozen=True)
class Built:
    environment: Environment
    commit: Snapshot
    folder: Path
    outcome: Outcome


class Environments:
    """Each folder has its outcome stored beside it when complete. Its users hold a shared lock."""

    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir / "environments"
        self.common = self.root / "common"
        self._slots = defaultdict[bool, asyncio.Semaphore](lambda: asyncio.Semaphore(AT_ONCE))

    async def check(self, settings: Instance) -> None:
        """Raises SourceError, with the cure, if proofs cannot run on this machine."""
        Sandbox(folders=settings.proof_folders).check_folders(self.root.parent)
        self._make(self.root)
        await Sandbox(folders=[*settings.proof_folders, str(self.root)]).check()

    async def check_with_proxy(self, settings: Instance) -> None:
        await self.check(settings)
        if settings.proof_hosts:
            async with proxy.serving(settings.proof_hosts, seconds=10):
                pass

    @contextlib.asynccontextmanager
    async def using(
        self, repository: str, owner: str, commit: Snapshot, setup: str, build: str, settings: Instance
    ) -> AsyncIterator[Environment]:
        """Runs the set-up if that has not been done. `repository` is its key in the git cache.

        `owner` is a branch or a pull request. Owners share nothing, since a pull request's own branch can be the base
        of another.
        """
        state = setup and await dependency_files.state(commit, setup)
        folder = self.root / repository / _digest([owner, setup, state, settings.proof_folders])
        kept = self.kept(folder, settings, lambda work: work.set_up(commit, setup))
        async with kept if setup else contextlib.nullcontext(Outcome()) as outcome:
            yield Environment(self, settings, setup, build, folder, outcome)

    @contextlib.asynccontextmanager
    async def kept(
        self, folder: Path, settings: Instance, fill: Callable[[Preparation], Awaitable[Outcome]]
    ) -> AsyncIterator[Outcome]:
        """Fills the folder unless that has been done, and keeps it from being deleted while it is used."""
        self._make(folder.parent)
        digest = _digest(settings.model_dump(include=SETTINGS_OF_A_SET_UP))
        in_use = False  # then an old failure serves, since its user may be waiting for us
        while True:
            with folder.with_suffix(".lock").open("a") as lock:
                if _hold(lock, fcntl.LOCK_SH) and (outcome := _read(folder) if in_use else _current(folder, digest)):
                    os.utime(lock.fileno())
                    yield outcome
                    return
                fcntl.flock(lock, fcntl.LOCK_UN)
                async with self._slots[_is_build(folder)]:
                    in_use = not _hold(lock, fcntl.LOCK_EX)
                    if not in_use and not _current(folder, digest):
                        folder.with_suffix(".json").unlink(missing_ok=True)
                        self._make(self.common)
                        await asyncio.to_thread(layout.write_common, self.common)
                        made = await fill(Preparation(folder, self.common, settings))
                        stored = Stored(**made.model_dump(), made_at=time.time(), settings=digest)
                        with whole(folder.with_suffix(".json")) as file:
                            file.write(stored.model_dump_json().encode())
                        os.utime(lock.fileno())
                        await self._trim(settings.environment_megabytes * 2**20)
                        continue
            await asyncio.sleep(0.1)

    async def keep_only(self, repositories: Collection[str]) -> None:
        """Deletes the environments of all other repositories on GitHub, and the builds that are no longer used."""
        for folder in self.root.glob("[0-9]*/*"):
            if folder.relative_to(self.root).as_posix() not in repositories:
                await remove(folder)
        await self._trim(math.inf)

    async def _trim(self, free: float) -> None:
        """Deletes the least recently used past the limit, builds first, and what a killed process left behind."""
        used_at = {}
        for path in self.root.glob("*/*/*.lock"):
            with contextlib.suppress(FileNotFoundError):
                used_at[path] = path.stat().st_mtime
        for path in sorted(used_at, key=lambda path: (_is_build(path), -used_at[path])):
            outcome = _read(path)
            size = outcome.size if outcome else 0
            stale = _is_build(path) and time.time() - used_at[path] > BUILD_SECONDS
            with path.open("a") as lock:
                if _hold(lock, fcntl.LOCK_EX) and (not _read(path) or stale or size > max(free, 0)):
                    path.with_suffix(".json").unlink(missing_ok=True)
                    await remove(path.with_suffix(""), path)
                else:
                    free -= size

    def _make(self, folder: Path) -> None:
        """Under root the sandbox has another user, who must be able to pass through."""
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:
            for each in self.root.parent, self.root, folder.parent, folder:
                each.chmod(each.stat().st_mode | 0o011)


def _is_build(path: Path) -> bool:
    return path.name.startswith("build-")


def _hold(lock: IO[str], kind: int) -> bool:
    """A lock's file is deleted with its folder, and then guards nothing."""
    return try_lock(lock, kind) and os.fstat(lock.fileno()).st_nlink > 0


def _current(folder: Path, settings: str) -> Outcome | None:
    """The stored outcome, unless it is a failure that is due to be tried again."""
    if (outcome := _read(folder)) and outcome.failure:
        return outcome if outcome.settings == settings and time.time() - outcome.made_at <= FAILURE_SECONDS else None
    return outcome


def _read(folder: Path) -> Stored | None:
    try:
        return Stored.model_validate_json(folder.with_suffix(".json").read_bytes())
    except FileNotFoundError:
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
