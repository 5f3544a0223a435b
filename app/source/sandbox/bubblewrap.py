"""Runs a command under bubblewrap: no network, no secrets, and bounded time, memory, processes, disk and output."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from app.source.git.programs import Output, SourceError, complaint, decode, run
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot

if TYPE_CHECKING:
    import psutil

MAX_OUTPUT_BYTES = 10 * 2**20
MAX_PROCESSES = 512  # threads count
ENDING_CHARACTERS = 2000
NOBODY = 65534
WATCH_SECONDS = 0.1
PROGRAMS = ["/usr/local/bin", "/usr/bin", "/bin"]
# Programs and their libraries. Not all of /usr or /etc, where deployments keep their configuration.
SYSTEM = [
    f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64", "libexec")
] + ["/usr/share", "/usr/include", "/usr/local/share", "/usr/local/include", "/etc/alternatives", "/etc/ld.so.cache"]
NEVER_SHOWN = ("/proc", "/sys", "/dev", "/run", "/etc", "/src", "/input")  # secrets, sockets, the sandbox's own
VARIABLES = {"PATH": ":".join(PROGRAMS), "HOME": "/tmp", "LANG": "C.UTF-8"}

Options = list[str]  # of bubblewrap


class Stopped(SourceError):
    """The command went past one of its limits."""


@dataclass(frozen=True)
class Sandbox:
    seconds: float = 10
    megabytes: int = 256  # of memory, and again for each folder that can be written
    folders: Sequence[str] = ()  # more of the host to show, read-only
    network: bool = False  # never for a repository's code

    async def check(self) -> None:
        """Raises SourceError, with the cure, if this machine cannot make the sandbox."""
        output = await run([*self._prefix([]), "true"], {}, timeout=10)
        if output.status and self.folders:
            await Sandbox().check()
            raise SourceError(f"One of its folders is out of the sandbox's reach ({complaint(output)}).")
        if output.status:
            raise SourceError(_no_sandbox_message(complaint(output)))

    def check_folders(self, data_dir: Path) -> None:
        """Raises SourceError if it would show what it must not. Checked at each use, since a link can be moved."""
        hidden = [data_dir.resolve(), *map(Path, NEVER_SHOWN)]
        if any(hidden[0].is_relative_to(Path(folder).resolve()) for folder in SYSTEM):
            raise SourceError("The data folder is among the system's programs, which a script can read. Move it.")
        for folder in self.folders:
            if not (path := Path(folder).resolve()).exists():
                raise SourceError(f"There is no folder {folder} on this machine.")
            if near := [each for each in hidden if path.is_relative_to(each) or each.is_relative_to(path)]:
                raise SourceError(f"The folder {folder} cannot be shown to a script, since it overlaps {near[0]}.")

    async def run(self, command: str, source: Snapshot, inputs: Mapping[str, bytes]) -> Output:
        """`command` is run by sh in /src, which holds the source, read-only. `inputs` become files in /input."""
        await self.check()
        async with scratch(inputs) as given, scratch({}) as top:
            await source.export(top / "src")
            await asyncio.to_thread(hand_over, top)
            options = read_only(top / "src", "/src") + read_only(given, "/input")
            return await self.execute(command, [*options, "--chdir", "/src"])

    async def execute(self, command: str, options: Options, deleted_megabytes: int = 0) -> Output:
        """Runs a shell command, and raises Stopped at a limit. Cancelling kills all that the command started.

        `deleted_megabytes` limits files that are deleted but still open, which no folder's size includes.
        """
        with tempfile.TemporaryFile() as info:
            prefix = self._prefix([*options, "--info-fd", str(info.fileno())])
            running = asyncio.ensure_future(
                run([*prefix, "sh", "-c", command], {}, limit=MAX_OUTPUT_BYTES, timeout=2**20, keep=[info.fileno()])
            )
            try:
                async with asyncio.timeout(self.seconds):
                    # A resource limit holds for each process, so their sum is watched from outside.
                    while not (await asyncio.wait([running], timeout=WATCH_SECONDS))[0]:
                        if await asyncio.to_thread(_memory, info) > self.megabytes * 2**20:
                            raise Stopped(f"It used more than its {self.megabytes:,} MB of memory.")
                        if deleted_megabytes and await asyncio.to_thread(_deleted, info) > deleted_megabytes * 2**20:
                            raise Stopped(f"It kept more than {deleted_megabytes:,} MB in deleted files.")
            except TimeoutError:
                raise Stopped(f"It did not finish within {self.seconds:g} s.") from None
            finally:
                running.cancel()
                await asyncio.wait([running])
        if (output := running.result()).cut:
            raise Stopped(f"It printed more than {MAX_OUTPUT_BYTES >> 20} MB.")
        return output

    def _prefix(self, options: Options) -> list[str]:
        size = self.megabytes * 2**20
        prefix = []
        if os.geteuid() == 0:  # root in a namespace would still own root's files, and escape the limit on processes
            prefix += [_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        prefix += [_program("bwrap"), "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
        prefix += ["--die-with-parent", "--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        if self.network:
            prefix.append("--share-net")
        prefix += variables(VARIABLES) + in_memory("/tmp", size) + in_memory("/dev/shm", size) + where_present(SYSTEM)
        prefix += options
        for folder in self.folders:
            prefix += read_only(folder, folder)
        prefix += ["--remount-ro", "/dev", "--remount-ro", "/"]
        # Runtimes reserve more than they use, so this only bounds what one process can take between two checks.
        prefix += ["prlimit", f"--data={2 * size + 2**29}", f"--nproc={MAX_PROCESSES}", "--core=0"]
        return [*prefix, "choom", "-n", "1000", "--", "nice"]  # first to go if the machine runs out of memory


def read_only(outside: Path | str, inside: str) -> Options:
    return ["--ro-bind", str(outside), inside]


def writable(outside: Path, inside: str) -> Options:
    return ["--bind", str(outside), inside]


def in_memory(inside: str, size: int) -> Options:
    return ["--size", str(size), "--tmpfs", inside]


def where_present(paths: Sequence[str]) -> Options:
    return [word for path in paths for word in ("--ro-bind-try", path, path)]


def variables(values: Mapping[str, str]) -> Options:
    return [word for name, value in values.items() for word in ("--setenv", name, value)]


def ending(output: Output) -> str:
    """The end of what a command printed, without colours or credentials."""
    text = "\n".join(filter(None, [decode(output.data).rstrip(), output.errors.rstrip()]))
    text = mask(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text))
    return text if len(text) <= ENDING_CHARACTERS else "…" + text[-ENDING_CHARACTERS:]


@contextlib.asynccontextmanager
async def scratch(files: Mapping[str, bytes]) -> AsyncIterator[Path]:
    """A temporary folder with these files, which the sandbox's user owns."""
    folder = tempfile.TemporaryDirectory(prefix="quorum-")
    try:
        for name, data in files.items():
            Path(folder.name, name).write_bytes(data)
        hand_over(Path(folder.name))
        yield Path(folder.name)
    finally:
        await asyncio.to_thread(folder.cleanup)


def user() -> int:
    return os.geteuid() or NOBODY


def hand_over(top: Path) -> None:
    """Makes the sandbox's user the owner of a folder, if that is not our own user."""
    if os.geteuid() == 0:
        for path in top, *top.rglob("*"):
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)


def _program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise SourceError(_no_sandbox_message(f"{name} is not installed"))
    return path


def _no_sandbox_message(cause: str) -> str:
    return (
        f"There is no working sandbox, so scripts do not run ({cause}). "
        "It needs bubblewrap 0.8 or later, and unprivileged user namespaces."
    )


def _processes(info: IO[bytes]) -> list["psutil.Process"]:
    """The descendants of the sandbox's first process, which adopts any orphans."""
    import psutil

    if first := re.search(rb'"child-pid": (\d+),', os.pread(info.fileno(), 4096, 0)):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(int(first[1])).children(recursive=True)
    return []


def _memory(info: IO[bytes]) -> int:
    import psutil

    total = 0
    for process in _processes(info):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def _deleted(info: IO[bytes]) -> int:
    """The bytes in files that the sandbox has deleted and still has open."""
    sizes = {}
    for process in _processes(info):
        with contextlib.suppress(OSError):  # the process has ended, or has closed the file
            for file in map(Path.stat, Path(f"/proc/{process.pid}/fd").iterdir()):
                sizes[file.st_dev, file.st_ino] = 0 if file.st_nlink else file.st_blocks * 512
    return sum(sizes.values())
