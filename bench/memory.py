"""One process over 1,000 reviews, ten at a time, each closed after its verdict. The target is a flat line."""

import asyncio

import psutil

from bench.figures import STALL_TARGET, Table
from bench.stage import commit, staged

FILES, LINES = 100, 25
REVIEWS, ROWS, AT_ONCE = 1000, 10, 10


async def main() -> None:
    async def reviews(first: int) -> None:
        for start in range(first, first + step, AT_ONCE):
            heads = [commit(repo, number, LINES, files=FILES) for number in range(start, start + AT_ONCE)]
            for pull in await stage.review(repo, heads):
                await pull.close()

    step = REVIEWS // ROWS
    table = Table(
        "Reviews",
        "Resident MB",
        "Open files",
        "Threads",
        "Service CPU ms each",
        "Database CPU ms each",
        f"Stall ms ({STALL_TARGET})",
    )
    async with staged() as stage, stage.serving() as replica:
        repo, process = await stage.repository(FILES), psutil.Process(replica.process.pid)
        table.row(0, replica.megabytes, process.num_fds(), process.num_threads(), "", "", "")
        for done in range(0, REVIEWS, step):
            cost = await stage.cost(reviews(done))
            held = replica.megabytes, process.num_fds(), process.num_threads()
            table.row(done + step, *held, cost.service / step, cost.database / step, cost.stall)


if __name__ == "__main__":
    asyncio.run(main())
