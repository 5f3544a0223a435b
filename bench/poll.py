"""Times sweeps of 100 and 1,000 quiet repositories, and counts their calls and the quota that they cost.

The service and the tests' GitHub fake share one process, and a call has no latency. Sweeps are a minute apart on the
poller's books, though they run back to back. The hour begins with a new token, so every ETag is cold.
"""

import asyncio
import os
from collections.abc import Awaitable
from typing import Any

from bench.figures import Table, timed
from bench.stage import staged
from poller.sweeps import MOST_POLLS, SURVEY_EVERY
from tests.polling import age, charged, deaf, survey, sweep


async def measure(count: int, table: Table) -> None:
    async def minutes(first: int, last: int) -> None:
        for minute in range(first, last):
            await age(story, 60)
            await (sweep if minute % SURVEY_EVERY else survey)(story)

    async def baseline() -> None:
        await deaf(story)
        await minutes(1, 1 + count // MOST_POLLS)

    async def row(name: str, work: Awaitable[Any]) -> None:
        story.github.calls.clear()
        taken, calls = await timed(work), story.github.calls
        reached = {call.path for call in calls if call.path.endswith("/pulls")}
        table.row(name, count, len(calls), len(charged(calls)), len(reached), taken / 1000)

    async with staged() as stage:
        story, os.environ["QUORUM_POLL_SECONDS"] = stage.story, str(10**9)
        story.github.rate_limit = 5000  # the poller paces itself by what is left
        for number in range(1, count):
            story.github.repository(f"acme/quiet-{number}")
        await row("Start-up and baseline", baseline())
        await row("An idle sweep", minutes(1, 2))
        story.github.expire_tokens()
        await row("A sweep with a new token", minutes(1, 2))
        story.github.expire_tokens()
        await row("An hour with a new token", minutes(0, 60))


async def main() -> None:
    table = Table("", "Repositories", "Calls", "Quota used (5,000 an hour)", "Polled", "Seconds")
    for count in 100, 1000:
        await measure(count, table)


if __name__ == "__main__":
    asyncio.run(main())
