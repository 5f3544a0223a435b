"""Runs a command over a commit's files under bubblewrap: no network, no secrets, bounded time, memory and output."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from app.source.git import Output, SourceError, complaint, run
from app.source.snapshot import Snapshot

MAX_OUTPUT_BYTES = 10 * 2**20
MAX_PROCESSES = 512  # threads count
NOBODY = 65534
WATCH_SECONDS = 0.1
# Programs and their libraries. Not all of /usr or /etc, where deployments keep their configuration.
SYSTEM = [
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64", "libexec")),
    *("/usr/share", "/usr/include", "/usr/local/share", "/usr/local/include", "/etc/alternatives", "/etc/ld.so.cache"),
]
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class Sandbox:
    seconds: float = 10
    megabytes: int = 256
    folders: Sequence[str] = ()  # more of the host to show, read-only

    async def check(self) -> None:
        """Raises SourceError, with the cure, if this machine cannot make the sandbox."""
        output = await run([*self._walls(), "true"], {}, timeout=10)
        if output.status and self.folders:
            await Sandbox().check()
            raise SourceError(f"One of its folders is out of the sandbox's reach ({complaint(output)}).")
        if output.status:
            raise SourceError(_refusal(complaint(output)))

    async def run(self, command: str, source: Snapshot, inputs: Mapping[str, bytes]) -> Output:
        """`command` is run by sh in /src, which holds the source. `inputs` become files in /input."""
        await self.check()
        scratch = tempfile.TemporaryDirectory(prefix="quorum-")
        try:
            await source.export((top := Path(scratch.name)) / "src")
            await asyncio.to_thread(_furnish, top, inputs)
            mounts = ["--ro-bind", f"{top}/src", "/src", "--ro-bind", f"{top}/input", "/input", "--chdir", "/src"]
            with tempfile.TemporaryFile() as info:
                walls = self._walls(*mounts, "--info-fd", str(info.fileno()))
                return await self._watched([*walls, "sh", "-c", command], info)
        finally:
            await asyncio.to_thread(scratch.cleanup)

    async def _watched(self, command: list[str], info: IO[bytes]) -> Output:
        """A resource limit holds for each process, so their sum is watched from outside."""
        running = asyncio.ensure_future(run(command, {}, limit=MAX_OUTPUT_BYTES, timeout=2**20, keep=[info.fileno()]))
        try:
            async with asyncio.timeout(self.seconds):
                while not (await asyncio.wait([running], timeout=WATCH_SECONDS))[0]:
                    if await asyncio.to_thread(_memory, info) > self.megabytes * 2**20:
                        raise SourceError(f"It used more than its {self.megabytes:,} MB of memory.")
        except TimeoutError:
            raise SourceError(f"It did not finish within {self.seconds:g} s.") from None
        finally:
            running.cancel()
            await asyncio.wait([running])
        if (output := running.result()).cut:
            raise SourceError(f"It printed more than {MAX_OUTPUT_BYTES >> 20} MB.")
        return output

    def _walls(self, *more: str) -> list[str]:
        room = self.megabytes * 2**20
        # Root in a namespace would still own root's files, and escape the limit on processes.
        unprivileged = [_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return [
            *(unprivileged if os.geteuid() == 0 else []),
            *(_program("bwrap"), "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
            *(word for name, value in ENVIRONMENT.items() for word in ("--setenv", name, value)),
            *(word for path in ("/tmp", "/dev/shm") for word in ("--size", str(room), "--tmpfs", path)),
            *(word for path in SYSTEM for word in ("--ro-bind-try", path, path)),
            *(word for path in self.folders for word in ("--ro-bind", path, path)),
            *(*more, "--remount-ro", "/dev", "--remount-ro", "/"),
            # Runtimes reserve more than they use, so this only bounds what one process can take between two looks.
            *("prlimit", f"--data={2 * room + 2**29}", f"--nproc={MAX_PROCESSES}", "--core=0", "nice"),
        ]


def _program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise SourceError(_refusal(f"{name} is not installed"))
    return path


def _refusal(cause: str) -> str:
    return (
        f"There is no working sandbox, so scripts do not run ({cause}). "
        "It needs bubblewrap 0.8 or later, and unprivileged user namespaces."
    )


def _furnish(top: Path, inputs: Mapping[str, bytes]) -> None:
    (top / "input").mkdir()
    for name, data in inputs.items():
        (top / "input" / name).write_bytes(data)
    if os.geteuid() == 0:
        for path in top, *top.rglob("*"):
            os.chown(path, NOBODY, NOBODY, follow_symlinks=False)


def _memory(info: IO[bytes]) -> int:
    """Of all below the sandbox's first process, which adopts its orphans."""
    import psutil

    total = 0
    if first := re.search(rb'"child-pid": (\d+),', os.pread(info.fileno(), 4096, 0)):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in psutil.Process(int(first[1])).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
    return total
