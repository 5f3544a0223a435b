"""Runs the base branch's commands in a folder on disk: to install the dependencies, and to build a commit."""

import asyncio
import contextlib
import os
import re
import shlex
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from app.source.git.objects import Entry, entries
from app.source.git.programs import Output, SourceError, decode, run
from app.source.sandbox import bubblewrap
from app.source.sandbox.bubblewrap import Disk, Options, Sandbox, Stopped
from app.source.sandbox.proving import installed, layout, proxy
from app.source.sandbox.proving.dependency_files import PYTHON_FILES
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.store.settings import Instance

SECONDS = 900
LEAST_MEGABYTES = 4096  # installers need more memory than tests
MOST_NAMED = 10
FAILED = re.compile(rb"\0failed (\d{1,3}) ([^\n\0]*)\n")
IN_ONE_PART = re.compile(r"\(cd (?:\./|/src/)?(\w[\w/-]*) && (?:(?!\bcd\b|\.\.)[^()])*\)")
LEAVES_ROOT = re.compile(r"(?<!\()\b(cd|pushd)\b")  # for the commands that follow, too
# Runs each complete command of /given/command in one shell, whether or not the one before it failed.
EACH_COMMAND = rf"""
    trap 'printf "\0failed %s %s\n" $? "${{_step%%$_newline*}}"' ERR
    trap 'unset {" ".join(proxy.VARIABLES)}; sh -c "unset PWD OLDPWD; export -p" >{layout.EXPORTED}' EXIT
    _newline=$'\n' _step=
    while IFS= read -r _line <&9; do
        _step+=$_line$_newline
        [[ $_line == *\\ || $(bash -n <<<"$_step" 2>&1) ]] && continue
        [[ $_step != @(\[|test\ )* ]] || _step+=:  # a condition that is false is no failure
        eval "$_step"
        _step=
    done 9</given/command
    eval "$_step"
"""


class Outcome(BaseModel):
    failure: str = ""
    ending: str = ""
    unlisted: list[str] = []  # hosts that were refused
    private: list[str] = []  # listed, but at a private address that is not
    places: list[str] = []  # of the dependencies, under /src
    dropped: list[str] = []  # what else set-up made there
    package_folders: list[str] = []  # as seen in the sandbox
    size: int = 0  # 0 if nothing is kept
    source_size: int = 0  # of the part that each run copies

    def may_lack(self, paths: Collection[str], setup: str) -> bool:
        """Whether what these dependency files ask for may be missing, since a command failed for their part."""
        parts = [IN_ONE_PART.fullmatch(each) for each in re.findall("`(.*?)` exited", self.failure)]
        if not (parts and all(parts)) or LEAVES_ROOT.search(setup):
            return bool(self.failure and paths)
        folders = {f"{part[1].rstrip('/')}/" for part in parts if part}
        holders = {path[: path.rfind("/") + 1] for path in paths}
        return any(folder.startswith(holder) or holder.startswith(folder) for folder in folders for holder in holders)

    @property
    def troubles(self) -> dict[str, Any]:
        return self.model_dump(include={"failure", "unlisted", "private"})


@dataclass(frozen=True)
class FixedFile:
    path: str
    content: bytes


@dataclass(frozen=True)
class Preparation:
    """Fills a folder with `src`, `home`, and `kept`, which has the dependencies that were in `src`."""

    folder: Path
    common: Path
    settings: Instance
    outcome: Outcome = field(default_factory=Outcome)

    async def set_up(self, commit: Snapshot, command: str) -> Outcome:
        async with self._filling(commit) as files:
            if any(map(PYTHON_FILES.search, files)) or re.search(r"\bpip3?\b", command):
                command = f'python3 -m venv "$VIRTUAL_ENV"\n{command}'
            await layout.write_repository(commit, self.folder / "given/git")
            async with proxy.serving(self.settings.proof_hosts, SECONDS) as network:
                script = f"{proxy.BRIDGE}\n{layout.CHECK_OUT} && bash -c {shlex.quote(EACH_COMMAND)}"
                try:
                    output = await self._execute(script, command, network.options)
                finally:
                    self.outcome.unlisted, self.outcome.private = map(network.refused, ("unlisted", "private"))
            self.outcome.failure = await asyncio.to_thread(_failure, output)
            await self._set_dependencies_apart(files)
            await asyncio.to_thread(self._drop_own_code, files)
            await remove(self.folder / "src")
        return self.outcome

    async def build(self, commit: Snapshot, command: str, before: Path | None, fix: FixedFile | None) -> Outcome:
        """Works on a copy of `before`: an environment, or an earlier build of the commit."""
        async with self._filling(commit) as files:
            options = bubblewrap.variables(layout.OFFLINE | {"EDITED": installed.on_disk(fix.path) if fix else ""})
            options += bubblewrap.read_only(before, "/before") if before else []
            if before and (before / "src").exists():
                # Build tools may compare the times of files in whole seconds.
                steps = ["cp -a /before/src/. /src", f"sleep {1 if command else 0}"]
            else:
                await layout.write_repository(commit, self.folder / "given/git")
                steps = [layout.CHECK_OUT]
            if fix:
                (self.folder / "given/edited").write_bytes(fix.content)
                steps.append('cat /given/edited >"./$EDITED"')
            if before and command:
                steps += ["cp -a /before/home/. ~", "cp -a /before/kept/. /src", layout.RESTORE_VARIABLES]
            output = await self._execute(" && ".join([*steps, "bash -e /given/command"]), command, options)
            if output.status:
                raise SourceError(f"It exited with status {output.status}.")
            await self._set_dependencies_apart(files)
            self.outcome.source_size = await replace(self._disk, folder=self.folder / "src").checked_size()
        return self.outcome

    @contextlib.asynccontextmanager
    async def _filling(self, commit: Snapshot) -> AsyncIterator[Mapping[str, Entry]]:
        """Gives the commit's files. An error becomes the outcome's failure, and leaves no folder."""
        files = await entries(commit.git_dir, commit.sha)
        await remove(self.folder)
        for name in "given", "home", "kept", "src", "tmp":
            (self.folder / name).mkdir(parents=True)
        self.folder.chmod(0o700)
        try:
            yield files
            await remove(self.folder / "given", self.folder / "tmp")
            self.outcome.size = await self._disk.checked_size()
        except SourceError as error:
            self.outcome.failure = str(error)
        except RecursionError:
            self.outcome.failure = "It left folders that are nested too deeply."
        finally:
            if not self.outcome.size:
                self.outcome.places, self.outcome.package_folders = [], []
                await remove(self.folder)

    @property
    def _disk(self) -> Disk:
        return Disk(self.folder, self.settings.environment_megabytes)

    async def _execute(self, script: str, command: str, options: Options) -> Output:
        (self.folder / "given/command").write_text(command.replace("\r\n", "\n") + "\n")
        bubblewrap.hand_over(self.folder)
        sandbox = Sandbox(SECONDS, max(self.settings.proof_megabytes, LEAST_MEGABYTES), self.settings.proof_folders)
        options = layout.options(self.common, sandbox.folders) + options
        options += bubblewrap.read_only(self.folder / "given", "/given")
        for name, inside in ("tmp", "/tmp"), ("src", "/src"), ("home", layout.HOME):
            options += bubblewrap.writable(self.folder / name, inside)
        try:
            output = await sandbox.execute(f"exec 2>&1; {script}", options, self._disk, in_memory={})
        except Stopped as limit:
            printed = replace(limit.output, data=FAILED.sub(b"", limit.output.data))
            self.outcome.ending = await asyncio.to_thread(bubblewrap.ending, printed)
            raise
        to_first_failure = replace(output, data=FAILED.split(output.data, 1)[0])
        self.outcome.ending = await asyncio.to_thread(bubblewrap.ending, to_first_failure)
        return output

    async def _set_dependencies_apart(self, files: Mapping[str, Entry]) -> None:
        await run(["chmod", "-R", "u+rwX", self.folder], os.environ)
        places, others = await asyncio.to_thread(installed.keep, self.folder / "src", self.folder / "kept", files)
        self.outcome.places, self.outcome.dropped = places, others[:MOST_NAMED]
        await asyncio.to_thread(bubblewrap.hand_over, self.folder / "kept")

    def _drop_own_code(self, files: Mapping[str, Entry]) -> None:
        for name, inside in ("kept", "/src"), ("home", layout.HOME):
            installed.link_copies(self.folder / name, files)
            folders = installed.package_folders(self.folder / name)
            self.outcome.package_folders += [f"{inside}/{installed.as_text(each)}" for each in folders]


def _failure(output: Output) -> str:
    statuses = {command: int(status) for status, command in FAILED.findall(output.data)}
    named = [
        f"`{mask(decode(command)).strip()[:200]}` exited with status {status}."
        for command, status in list(statuses.items())[:MOST_NAMED]
    ]
    return " ".join(named) or (f"It exited with status {output.status}." if output.status else "")


async def remove(*folders: Path) -> None:
    """Some installers leave folders that even their owner cannot write."""
    await run(["sh", "-c", 'chmod -R u+rwX "$@"; rm -rf "$@"', "sh", *folders], os.environ)
