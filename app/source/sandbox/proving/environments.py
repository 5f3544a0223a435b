"""Installed dependencies, kept for each base branch and state of its lock files. Processes may share the folder."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path

from app.source.git.objects import entries
from app.source.sandbox.bubblewrap import Sandbox
from app.source.sandbox.proving import proxy
from app.source.sandbox.proving.recipe import Recipe, recipe
from app.source.sandbox.proving.set_up import Outcome, SetUp, remove
from app.source.snapshot import Snapshot
from app.store.files import try_lock, whole
from app.store.settings import Instance

SET_UPS_AT_ONCE = 2  # in one process
FAILURE_SECONDS = 1800  # for which a failed set-up is not tried again, unless a setting or a lock file changes
SETTINGS_OF_A_SET_UP = {"proof_hosts", "proof_folders", "proof_megabytes", "environment_megabytes"}


@dataclass(frozen=True)
class Environment:
    folder: Path
    recipe: Recipe
    outcome: Outcome


class Environments:
    """An environment is a folder, with its outcome stored beside it when complete. Its users hold a shared lock."""

    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir / "environments"
        self._slots = asyncio.Semaphore(SET_UPS_AT_ONCE)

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
        self, repository: str, branch: str, base: Snapshot, setup: str | None, settings: Instance
    ) -> AsyncIterator[Environment]:
        """Runs the set-up if that has not been done. `repository` is its key in the git cache.

        Branches share nothing, since a pull request's own branch can be the base of another.
        """
        wanted = await recipe(base, await entries(base.git_dir, base.sha), setup)
        folder = self.root / repository / _digest([branch, wanted, settings.proof_folders])
        if not wanted.command:
            yield Environment(folder, wanted, Outcome())
            return
        self._make(folder.parent)
        failure = folder.with_suffix(f".{_digest(settings.model_dump(include=SETTINGS_OF_A_SET_UP))}.failed")
        with folder.with_suffix(".lock").open("a") as lock:
            while not (try_lock(lock, fcntl.LOCK_SH) and (outcome := _stored(folder, failure))):
                fcntl.flock(lock, fcntl.LOCK_UN)
                async with self._slots:
                    if try_lock(lock, fcntl.LOCK_EX) and not _stored(folder, failure):
                        outcome = await SetUp(folder, settings).run(base, wanted.command)
                        with whole(failure if outcome.failure else folder.with_suffix(".json")) as file:
                            file.write(outcome.model_dump_json().encode())
                        await self._trim(settings.environment_megabytes * 2**20)
                        continue
                await asyncio.sleep(0.1)
            os.utime(lock.fileno())
            yield Environment(folder, wanted, outcome)

    async def keep_only(self, repositories: Collection[str]) -> None:
        """Deletes the environments of all other repositories on GitHub."""
        for folder in self.root.glob("[0-9]*/*"):
            if folder.relative_to(self.root).as_posix() not in repositories:
                await remove(folder)

    async def _trim(self, limit: int) -> None:
        """Deletes the least recently used past the limit, and any folder that a killed set-up left behind."""
        free = limit
        for path in sorted(self.root.glob("*/*/*.lock"), key=lambda path: -path.stat().st_mtime):
            folder, stored = path.with_suffix(""), path.with_suffix(".json")
            size = outcome.size if (outcome := _read(stored)) else 0
            with path.open("a") as lock:
                if try_lock(lock, fcntl.LOCK_EX) and folder.exists() and not 0 < size <= free:
                    stored.unlink(missing_ok=True)
                    await remove(folder)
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


def _stored(folder: Path, failure: Path) -> Outcome | None:
    with contextlib.suppress(FileNotFoundError):
        if time.time() - failure.stat().st_mtime > FAILURE_SECONDS:
            failure.unlink()
    return _read(folder.with_suffix(".json")) or _read(failure)


def _read(file: Path) -> Outcome | None:
    try:
        return Outcome.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
