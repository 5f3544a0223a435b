"""Pull requests opened all at once, to the last verdict. A second replica gains only if there is a core for it."""

import asyncio
import contextlib

from bench.figures import STALL_TARGET, Table
from bench.stage import commit, staged


async def main() -> None:
    table = Table(
        *("Replicas", "Reviews", "Seconds", "Reviews a minute"),
        *("Service CPU ms each", "Database CPU ms each", f"Stall ms ({STALL_TARGET})"),
    )
    async with staged() as stage, contextlib.AsyncExitStack() as stack:
        repo = await stage.repository()
        for replicas in 1, 2:
            await stack.enter_async_context(stage.serving(data_dir=stage.cluster.data_dir / f"replica-{replicas}"))
            await stage.review(repo, [commit(repo, ("first", replicas, number)) for number in range(4)])
            await stage.settled()
            for count in 5, 50:
                heads = [commit(repo, (replicas, count, number)) for number in range(count)]
                cost = await stage.cost(stage.review(repo, heads))
                each = cost.service / count, cost.database / count
                table.row(replicas, count, cost.wall / 1000, 60_000 * count / cost.wall, *each, cost.stall)


if __name__ == "__main__":
    asyncio.run(main())
