"""From a new process to its first useful act, with Python's bytecode already compiled."""

import asyncio
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

from bench import corpus
from bench.figures import Table, timed
from bench.stage import QUORUM, USUAL_FILES, USUAL_LINES, Stage, staged
from tests.story import until

REPEATS = 3


async def run(*arguments: str, cwd: Path | None = None) -> None:
    process = await asyncio.create_subprocess_exec(*QUORUM, *arguments, cwd=cwd, stdout=-1, stderr=-1)
    said = await process.communicate()
    assert process.returncode == 0, said


async def serve(stage: Stage, **settings: object) -> float:
    began = time.perf_counter()
    async with stage.serving(QUORUM, **settings):
        return 1000 * (time.perf_counter() - began)


async def serve_afresh(stage: Stage) -> float:
    with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
        return await serve(stage, database_url="", data_dir=folder)


async def review(stage: Stage, work: Path) -> float:
    stage.story.model.requests.clear()
    reviewing = asyncio.create_task(run("review", "--full", cwd=work))
    taken = await timed(until(lambda: stage.story.model.requests or reviewing.done(), 120))
    await reviewing
    return taken


def working_copy(work: Path, files: int, lines: int) -> None:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", work], check=True)
    corpus.fill(work / ".git", files)
    subprocess.run(["git", "checkout", "--quiet", "--force", "-b", "topic"], cwd=work, check=True)
    for path, text in corpus.change(files, lines, "local").items():
        (work / path).write_text(text, "utf-8")


async def main() -> None:
    async def row(name: str, measure: Callable[[], Awaitable[float]], target: str = "") -> None:
        taken = [await measure() for _ in range(REPEATS)]
        table.row(name, median(taken), max(taken), target)

    table = Table("", "Median ms", "Worst ms", "Target")
    async with staged() as stage:
        await serve(stage)
        await row("`quorum --help`", lambda: timed(run("--help")), "300")
        await row("`quorum serve`, until ready", partial(serve, stage))
        await row("The same, making its private cluster", partial(serve_afresh, stage))
        for scale in 1, 10:
            files, lines, work = scale * USUAL_FILES, scale * USUAL_LINES, stage.cluster.data_dir / f"work-{scale}"
            working_copy(work, files, lines)
            name = f"`quorum review` of {lines:,} lines in {files:,} files, to its first model call"
            await row(name, partial(review, stage, work), "3,000")


if __name__ == "__main__":
    asyncio.run(main())
