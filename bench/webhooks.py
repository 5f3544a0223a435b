"""Webhooks of GitHub's size. Each is stored as a job, and the service works on those jobs meanwhile."""

import asyncio
import json
import sys
from typing import Any

from bench.figures import STALL_TARGET, Table, percentile
from bench.stage import Stage, commit, staged

STEADY_SECONDS = 8
REVIEWS_AT_ONCE = 5


async def load(stage: Stage, body: bytes, count: int, rate: float) -> dict[str, Any]:
    stored = "SELECT count(*) FROM receipts WHERE kind = 'delivery'"
    before, url = await stage.sql.fetchval(stored), stage.story.github.webhook_url
    sender = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench.load", str(url), str(count), str(rate), stdin=-1, stdout=-1
    )
    result: dict[str, Any] = json.loads((await sender.communicate(body))[0])
    assert await stage.sql.fetchval(stored) - before >= count
    return result


async def main() -> None:
    async def row(name: str, count: int, rate: float, rate_target: str, p99_target: str) -> None:
        cost = await stage.cost(sending := asyncio.create_task(load(stage, body, count, rate)), settle=False)
        seconds, cpu, taken = (sending.result()[key] for key in ("seconds", "cpu", "taken"))
        times = percentile(taken, 0.5), percentile(taken, 0.99), p99_target
        spent = "" if rate else (cost.service + cost.database) / count
        table.row(name, count / seconds, rate_target, *times, spent, f"{cpu / seconds:.0%}", cost.stall)

    async def reviews() -> None:
        while heads:
            await stage.review(repo, [heads.pop() for _ in range(REVIEWS_AT_ONCE)])

    table = Table(
        *("Webhooks", "Stored a second", "Target", "Median ms", "p99 ms", "Target"),
        *("CPU ms each", "Sender busy", f"Stall ms ({STALL_TARGET})"),
    )
    async with staged() as stage:
        repo = await stage.repository()
        async with stage.serving():
            [pull] = await stage.review(repo, [commit(repo, "first")])
            await pull.label("ready")
            *_, labelled = (each for each in stage.story.github.deliveries if each.event == "pull_request")
            body = json.dumps(labelled.payload).encode()
            for rate in 10, 100:
                heads = [commit(repo, (rate, number)) for number in range(20 * REVIEWS_AT_ONCE)]
                reviewing = asyncio.create_task(reviews())
                await row(f"{rate} a second, during reviews", rate * STEADY_SECONDS, rate, "", "< 50")
                assert heads, "the reviews ran out before the webhooks did"
                heads.clear()
                await reviewing
                await stage.settled()
            await row("1,000 at once", 1000, 0, "1,000", "")
            await stage.settled()
            await row("10,000 at once", 10_000, 0, "1,000", "")


if __name__ == "__main__":
    asyncio.run(main())
