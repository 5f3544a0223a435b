"""Runs a proof: on head, on base, on head again, and on head with the suggestion."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from app.source.git.objects import entries
from app.source.git.programs import Output
from app.source.sandbox import bubblewrap
from app.source.sandbox.bubblewrap import Options, Sandbox, Stopped
from app.source.sandbox.proving import dependency_files, installed, layout
from app.source.sandbox.proving.environments import Built, Environment
from app.source.sandbox.proving.results import Execution, Result, Trial
from app.source.sandbox.proving.set_up import FixedFile

COPIED = ".cache/go-build"  # the one part of the home folder that must be both warm and writable
# The last line gives the script's status, and ends with the number of processes that the sandbox has started.
COMMAND = f"""
    exec 2>&1; cp -a /commit/. /src || exit
    if [ -d /warm ]; then cp -r /warm/. "$HOME/{COPIED}"; fi
    ({layout.RESTORE_VARIABLES}; exec sh /input/proof.sh)
    status=$?; read -r load </proc/loadavg; printf '\\0ended %s %s\\n' $status "$load"
"""
ENDED = re.compile(rb"\0ended (\d{1,3}) [\d. /]{,80} (\d{1,9})\n")
NOT_FOUND = (126, 127)  # the shell's own: a program cannot be run, or was not found
NOT_FOUND_ON_THE_WAY = re.compile(
    r"""^\S+:\ (line\ )?\d+:\ \S+:\ (command\ )?not\ found$  # by a shell
      | ^make\S*:\ .*\ Error\ 127$ | \bspawn(Sync)?\ \S+\ ENOENT\b  # by make, or by Node
      | \ in\ _execute_child\n.*\nFileNotFoundError  # by Python""",
    re.MULTILINE | re.VERBOSE,
)
KILLED = 128 + 9  # as by the kernel, when the machine has no memory left


async def trial(script: str, base: Built, head: Built) -> Trial:
    trial = Trial(head=await run(head, script))
    if trial.head.result != Result.FAILED:
        return trial
    setup, set_up = head.environment.setup, head.environment.outcome
    changed = await dependency_files.changed(base.commit, head.commit, setup) if set_up.failure or not setup else ()
    if base.environment.outcome.troubles != set_up.troubles:
        trial.base = _stopped("Set-up went differently for the base and the head, so they cannot be compared.")
    elif changed and (not setup or set_up.may_lack(changed, setup)):
        trial.base = _stopped("The head changes the dependencies, and may fail only because they are not installed.")
    else:
        trial.base = await run(base, script)
    trial.head_again = await run(head, script)
    return trial


async def run_fixed(script: str, head: Built, fix: FixedFile) -> Execution | None:
    """None for an edit to a dependency file, which would not change what is installed."""
    environment = head.environment
    if fix.path in await dependency_files.of(head.commit, environment.setup):
        return None
    async with environment.built(head.commit, fix) as fixed:
        execution = await run(fixed, script)
    if execution.result == Result.PASSED or not environment.build:
        return execution
    # A second build may not notice the edit, or may fail on what the first one left.
    async with environment.built(head.commit, fix, afresh=True) as fixed:
        return await run(fixed, script)


async def run(built: Built, script: str) -> Execution:
    """Each run starts from a fresh copy in memory, so nothing that it writes outlives it."""
    if built.outcome.failure:
        return _stopped(f"{built.outcome.ending}\nThe commit could not be built. {built.outcome.failure}")
    environment, sandbox = built.environment, _sandbox(built.environment)
    files = installed.with_folders(await entries(built.commit.git_dir, built.commit.sha))
    if taken := files.intersection(environment.outcome.places):
        return _stopped(f"The commit has files of its own at {min(taken)}, where the dependencies were installed.")
    writable = {"/src": built.outcome.source_size, layout.HOME: 0, "/tmp": 0}
    options = layout.options(environment.environments.common, sandbox.folders) + bubblewrap.variables(layout.OFFLINE)
    options += bubblewrap.read_only(built.folder / "src", "/commit")
    holder = built if environment.build else environment  # a build has its own copy of the dependencies
    options += _dependencies(holder.folder, holder.outcome.places)
    try:
        async with bubblewrap.scratch({"proof.sh": script.replace("\r\n", "\n").encode()}) as given:
            options += bubblewrap.read_only(given, "/input")
            output = await sandbox.execute(COMMAND, options, in_memory=writable)
    except Stopped as limit:
        return _stopped(f"{await asyncio.to_thread(bubblewrap.ending, limit.output)}\n{limit}")
    return await asyncio.to_thread(_execution, output)


async def look(environment: Environment, command: str, values: Mapping[str, str]) -> Output:
    """Runs a command of Quorum's own among the dependencies, with no commit."""
    options = _dependencies(environment.folder, environment.outcome.places) + bubblewrap.variables(values)
    return await _sandbox(environment).execute(command, options)


def _execution(output: Output) -> Execution:
    if not (ended := ENDED.search(output.data)):
        return _stopped(bubblewrap.ending(output))
    status, ending = int(ended[1]), bubblewrap.ending(replace(output, data=output.data[: ended.start()]))
    if status in NOT_FOUND or NOT_FOUND_ON_THE_WAY.search(ending):
        return Execution(result=Result.STOPPED, status=status, ending=ending)
    if not status:
        return Execution(result=Result.PASSED, status=status, ending=ending)
    if status == KILLED or int(ended[2]) > bubblewrap.KERNEL_PROCESSES - bubblewrap.MAX_PROCESSES:
        return _stopped(f"{ending}\nIt may have met the limit on memory or on processes.")
    return Execution(result=Result.FAILED, status=status, ending=ending)


def _stopped(cause: str) -> Execution:
    return Execution(result=Result.STOPPED, ending=cause.lstrip())


def _sandbox(environment: Environment) -> Sandbox:
    settings = environment.settings
    return Sandbox(settings.proof_seconds, settings.proof_megabytes, settings.proof_folders)


def _dependencies(folder: Path, places: Sequence[str]) -> Options:
    """Read-only, where they were installed. Home is shown in parts, so that a proof can write beside them."""
    options, home = ["--dir", f"{layout.HOME}/.cache"], folder / "home"
    for place in map(installed.on_disk, places):
        options += bubblewrap.read_only(folder / "kept" / place, f"/src/{place}")
    caches = [] if (home / ".cache").is_symlink() else home.glob(".cache/*")
    for path in (*home.glob("*"), *caches):
        name = path.relative_to(home).as_posix()
        if name == ".cache":
            continue
        if path.is_symlink():  # mounted, it would be followed outside the sandbox
            options += ["--symlink", str(path.readlink()), f"{layout.HOME}/{name}"]
        else:
            options += bubblewrap.read_only(path, "/warm" if name == COPIED else f"{layout.HOME}/{name}")
    return options
