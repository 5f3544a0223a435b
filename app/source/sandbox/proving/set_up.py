"""Runs the base branch's command on the base branch's code, to install its dependencies."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Never

from pydantic import BaseModel

from app.source.git.programs import SourceError, run
from app.source.sandbox import bubblewrap
from app.source.sandbox.bubblewrap import Sandbox, Stopped
from app.source.sandbox.proving import installed, layout, proxy
from app.source.snapshot import Snapshot
from app.store.settings import Instance
from app.store.watching import first_of

SECONDS = 900
LEAST_MEGABYTES = 4096  # installers need more memory than tests
MEASURE_SECONDS = 1


class Outcome(BaseModel):
    failure: str = ""
    ending: str = ""
    unlisted: list[str] = []  # hosts that were refused
    private: list[str] = []  # listed, but at a private address that is not
    places: list[str] = []  # under /src
    package_folders: list[str] = []  # as seen in the sandbox
    size: int = 0


@dataclass(frozen=True)
class SetUp:
    folder: Path  # gets `home` and `kept`
    settings: Instance

    async def run(self, base: Snapshot, command: str) -> Outcome:
        await remove(self.folder)
        for name in "home", "kept", "src", "tmp":
            (self.folder / name).mkdir(parents=True)
        bubblewrap.hand_over(self.folder)
        self.folder.chmod(0o700)
        outcome = Outcome()
        try:
            async with layout.packed(base) as commit:
                await self._install(commit, command, outcome)
            await run(["chmod", "-R", "u+rwX", self.folder], os.environ)
            await asyncio.to_thread(self._keep_dependencies, commit, outcome)
            await remove(self.folder / "src", self.folder / "tmp")
            outcome.size = await self._checked_size()
        except SourceError as error:
            outcome.failure = str(error)
        except RecursionError:
            outcome.failure = "It left folders that are nested too deeply."
        finally:
            if not outcome.size:
                await remove(self.folder)
        return outcome

    async def _install(self, commit: layout.Packed, command: str, outcome: Outcome) -> None:
        sandbox = Sandbox(SECONDS, max(self.settings.proof_megabytes, LEAST_MEGABYTES), self.settings.proof_folders)
        options = bubblewrap.writable(self.folder / "tmp", "/tmp") + bubblewrap.writable(self.folder / "src", "/src")
        options += bubblewrap.writable(self.folder / "home", layout.HOME) + commit.options(sandbox.folders)
        async with proxy.serving(self.settings.proof_hosts, SECONDS) as network:
            options += network.options + bubblewrap.variables({"SETUP": command})
            # Installers of git hooks, such as husky, fail outside a repository.
            script = f'exec 2>&1; {proxy.BRIDGE}\ngit init -q 2>/dev/null; {layout.UNPACK} && sh -ec "$SETUP"'
            disk = self.settings.environment_megabytes
            # In blocks of 512 bytes. At twice the limit, it only bounds what one file can take between two checks.
            script = f"ulimit -f {disk * 4096}; {script}"
            try:
                output = await first_of(sandbox.execute(script, options, disk), self._watch_disk())
            finally:
                outcome.unlisted, outcome.private = network.refused("unlisted"), network.refused("private")
        outcome.ending = bubblewrap.ending(output)
        if output.status:
            raise SourceError(f"It exited with status {output.status}.")

    def _keep_dependencies(self, commit: layout.Packed, outcome: Outcome) -> None:
        outcome.places = installed.keep(self.folder / "src", self.folder / "kept", commit.files)
        for name, inside in ("kept", "/src"), ("home", layout.HOME):
            installed.link_copies(self.folder / name, commit.files)
            outcome.package_folders += [f"{inside}/{each}" for each in installed.package_folders(self.folder / name)]
        bubblewrap.hand_over(self.folder / "kept")

    async def _watch_disk(self) -> Never:
        while True:
            await self._checked_size()
            await asyncio.sleep(MEASURE_SECONDS)

    async def _checked_size(self) -> int:
        kilobytes = int((await run(["du", "-sk", self.folder], os.environ)).data.split()[0])
        if kilobytes > (limit := self.settings.environment_megabytes) * 1024:
            raise Stopped(f"It wrote more than the {limit:,} MB that dependencies may take.")
        return max(kilobytes, 1) * 1024


async def remove(*folders: Path) -> None:
    """Some installers leave folders that even their owner cannot write."""
    await run(["sh", "-c", 'chmod -R u+rwX "$@"; rm -rf "$@"', "sh", *folders], os.environ)
