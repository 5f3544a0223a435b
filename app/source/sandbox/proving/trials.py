"""Runs a proof: on head, on base, on head again, and on head with the suggestion."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from app.source.git.programs import Output
from app.source.sandbox import bubblewrap
from app.source.sandbox.bubblewrap import Options, Sandbox, Stopped
from app.source.sandbox.proving import installed, layout
from app.source.sandbox.proving.environments import Environment
from app.source.sandbox.proving.layout import Packed
from app.source.sandbox.proving.results import Execution, Result, Trial

STARTED = b"started\n"  # tells the script's exit status from a failure to start it
COPIED = ".cache/go-build"  # the one part of the home folder that must be both warm and writable
NOT_A_VERDICT = (126, 127)  # the shell's own: a program cannot be run, or was not found


@dataclass(frozen=True)
class FixedFile:
    path: str
    content: bytes


@dataclass(frozen=True)
class ProofRunner:
    sandbox: Sandbox
    environment: Environment

    async def trial(self, script: str, base: Packed, head: Packed, fix: FixedFile | None) -> Trial:
        trial = Trial(head=await self.run(script, head))
        if trial.head.result == Result.FAILED:
            trial.base = await self.run(script, base)
            trial.head_again = await self.run(script, head)
        if trial.fails_on_head and fix:
            trial.fixed = await self.run(script, head, fix)
        return trial

    async def run(self, script: str, commit: Packed, fix: FixedFile | None = None) -> Execution:
        """Each run starts from a fresh copy in memory, so nothing that it writes outlives it."""
        size = self.sandbox.megabytes * 2**20
        steps = ["exec 2>&1", layout.UNPACK, f'if [ -d /warm ]; then cp -r /warm/. "$HOME/{COPIED}"; fi']
        options = bubblewrap.in_memory("/src", commit.size + size) + bubblewrap.in_memory(layout.HOME, size)
        options += commit.options(self.sandbox.folders) + self._dependencies(installed.with_folders(commit.files))
        options += bubblewrap.variables({"UV_NO_SYNC": "1"})
        inputs = {"proof.sh": script.replace("\r\n", "\n").encode()}
        if fix:
            inputs["edited"] = fix.content
            options += bubblewrap.variables({"EDITED": fix.path})
            steps.append('cat /input/edited >"/src/$EDITED"')
        command = " && ".join([*steps, "echo started", "sh /input/proof.sh"])
        try:
            async with bubblewrap.scratch(inputs) as given:
                output = await self.sandbox.execute(command, options + bubblewrap.read_only(given, "/input"))
        except Stopped as limit:
            return Execution(result=Result.STOPPED, ending=str(limit))
        if not output.data.startswith(STARTED):
            return Execution(result=Result.STOPPED, ending=await asyncio.to_thread(bubblewrap.ending, output))
        ending = await asyncio.to_thread(bubblewrap.ending, replace(output, data=output.data.removeprefix(STARTED)))
        if output.status in NOT_A_VERDICT:
            return Execution(result=Result.STOPPED, status=output.status, ending=ending)
        return Execution(result=Result.FAILED if output.status else Result.PASSED, status=output.status, ending=ending)

    async def look(self, command: str, values: Mapping[str, str]) -> Output:
        """Runs a command of Quorum's own among the dependencies, with no commit."""
        return await self.sandbox.execute(command, self._dependencies(set()) + bubblewrap.variables(values))

    def _dependencies(self, tracked: set[str]) -> Options:
        """Read-only, at the paths where they were installed, unless the commit has files of its own there."""
        folder, options = self.environment.folder, []
        for place in self.environment.outcome.places:
            if place not in tracked:
                options += bubblewrap.read_only(folder / "kept" / place, f"/src/{place}")
        for path in _parts_of_home(folder / "home"):
            name = path.relative_to(folder / "home").as_posix()
            options += bubblewrap.read_only(path, "/warm" if name == COPIED else f"{layout.HOME}/{name}")
        return [*options, "--dir", f"{layout.HOME}/.cache"]


def _parts_of_home(home: Path) -> Iterator[Path]:
    """One by one, so that a proof can write beside them. A link would be followed outside the sandbox."""
    for path in home.glob("*"):
        if path.is_symlink():
            continue
        if path.name == ".cache":
            yield from (each for each in path.glob("*") if not each.is_symlink())
        else:
            yield path
