"""From a new process to its first useful act, with Python's bytecode already compiled."""

import asyncio
import os
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from bench import corpus
from bench.figures import Table
from bench.stage import QUORUM, USUAL_FILES, USUAL_LINES, Stage, cpu_time, staged
from tests.story import until

REPEATS = 3
Times = tuple[float, float]


def stopwatch() -> Callable[[], Times]:
    """Reads the milliseconds since now: on the clock, and of CPU time in the processes that this one starts."""

    def now() -> Times:
        return 1000 * time.perf_counter(), 1000 * sum(os.times()[2:4]) + sum(map(cpu_time, psutil.Process().children()))

    wall, cpu = now()
    return lambda: (now()[0] - wall, now()[1] - cpu)


async def run(*arguments: str, cwd: Path | None = None) -> None:
    process = await asyncio.create_subprocess_exec(*QUORUM, *arguments, cwd=cwd, stdout=-1, stderr=-1)
    said = await process.communicate()
    assert process.returncode == 0, said


async def show_help() -> Times:
    read = stopwatch()
    await run("--help")
    return read()


async def serve(stage: Stage, **settings: object) -> Times:
    read = stopwatch()
    async with stage.serving(QUORUM, **settings):
        return read()


async def serve_afresh(stage: Stage) -> Times:
    with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
        return await serve(stage, database_url="", data_dir=folder)


async def review(stage: Stage, work: Path) -> Times:
    stage.story.model.requests.clear()
    read, reviewing = stopwatch(), asyncio.create_task(run("review", "--full", cwd=work))
    await until(lambda: stage.story.model.requests or reviewing.done(), 120)
    taken = read()
    await reviewing
    return taken


def working_copy(work: Path, files: int, lines: int) -> None:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", work], check=True)
    corpus.fill(work / ".git", files)
    subprocess.run(["git", "checkout", "--quiet", "--force", "-b", "topic"], cwd=work, check=True)
    for path, text in corpus.change(files, lines, "local").items():
        (work / path).write_text(text, "utf-8")


async def main() -> None:
    async def row(name: str, measure: Callable[[], Awaitable[Times]], target: str = "") -> None:
        wall, cpu = zip(*[await measure() for _ in range(REPEATS)], strict=True)
        table.row(name, median(wall), target, max(wall), median(cpu))

    table = Table("", "Median ms", "Target", "Worst ms", "CPU ms")
    async with staged() as stage:
        await serve(stage)
        await row("`quorum --help`", show_help, "300")
        await row("`quorum serve`, until ready", partial(serve, stage))
        await row("The same, making its private cluster", partial(serve_afresh, stage))
        for scale in 1, 10:
            files, lines, work = scale * USUAL_FILES, scale * USUAL_LINES, stage.cluster.data_dir / f"work-{scale}"
            working_copy(work, files, lines)
            name = f"`quorum review` of {lines:,} lines in {files:,} files, to its first model call"
            await row(name, partial(review, stage, work), "3,000")


if __name__ == "__main__":
    asyncio.run(main())
