"""Times sweeps of 100 and 1,000 quiet repositories, and counts their calls and the quota that they cost.

    python -m bench.poll

The service and the tests' GitHub fake share one process, and a call has no latency. Sweeps are a minute apart on the
poller's books, though they run back to back. The hour begins with a new token, so every ETag is cold.
"""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console
from rich.table import Table

from app.store.cluster import Cluster
from poller.sweeps import MOST_POLLS, SURVEY_EVERY
from tests.polling import age, charged, deaf, survey, sweep
from tests.story import telling


async def measure(count: int, database_url: str, folder: Path, table: Table) -> None:
    async def minutes(first: int, last: int) -> None:
        for minute in range(first, last):
            await age(story, 60)
            await (sweep if minute % SURVEY_EVERY else survey)(story)

    async def baseline() -> None:
        await deaf(story)
        await minutes(1, 1 + count // MOST_POLLS)

    async def row(name: str, work: Awaitable[Any]) -> None:
        story.github.calls.clear()
        began = time.perf_counter()
        await work
        seconds, calls = time.perf_counter() - began, story.github.calls
        reached = {call.path for call in calls if call.path.endswith("/pulls")}
        figures = (count, len(calls), len(charged(calls)), len(reached))
        table.add_row(name, *(f"{figure:,}" for figure in figures), f"{seconds:.2f}")

    with pytest.MonkeyPatch.context() as monkeypatch:
        async with telling(database_url, folder, monkeypatch) as story:
            monkeypatch.setenv("QUORUM_POLL_SECONDS", str(10**9))
            for number in range(1, count):
                story.github.repository(f"acme/quiet-{number}")
            await row("start-up and baseline", baseline())
            await row("an idle sweep", minutes(1, 2))
            story.github.expire_tokens()
            await row("a sweep with a new token", minutes(1, 2))
            story.github.expire_tokens()
            await row("an hour with a new token", minutes(0, 60))


def main() -> None:
    table = Table("", "Repositories", "Calls", "Quota used", "Polled", "Seconds")
    for count in 100, 1000:
        cluster = Cluster(Path(tempfile.mkdtemp(prefix="quorum-")))
        try:
            cluster.start()
            asyncio.run(measure(count, cluster.url, cluster.data_dir, table))
        finally:
            cluster.release()
            shutil.rmtree(cluster.data_dir)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
