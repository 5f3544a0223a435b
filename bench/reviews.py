"""From a webhook to what its sender sees, in a repository of 1,000 files that has been fetched before."""

import asyncio
from statistics import median

from bench.figures import STALL_TARGET, Table
from bench.stage import USUAL_LINES, Cost, commit, staged, verdict
from tests.fakes.github import Pull
from tests.story import until

REPEATS = 5


async def push(pull: Pull, head: str) -> None:
    await pull.push(head=head)
    await verdict(pull)


async def command(pull: Pull) -> None:
    comment = await pull.comment("maintainer", "/quorum help")
    await until(lambda: pull.reactions(comment), 60)


async def main() -> None:
    def row(name: str, costs: list[Cost]) -> None:
        walls, service, database, stalls = zip(*(vars(cost).values() for cost in costs), strict=True)
        calls = len(stage.story.github.calls)
        table.row(name, median(walls), max(walls), median(service), median(database), calls, max(stalls))

    table = Table(
        "", "Median ms", "Worst ms", "Service CPU ms", "Database CPU ms", "GitHub calls", f"Stall ms ({STALL_TARGET})"
    )
    async with staged() as stage, stage.serving():
        repo = await stage.repository()
        await stage.review(repo, [commit(repo, "first")])
        await stage.settled()
        for lines in USUAL_LINES, 10 * USUAL_LINES:
            heads = [commit(repo, (lines, number), lines) for number in range(REPEATS)]
            row(f"First review of {lines:,} lines", [await stage.cost(stage.review(repo, [head])) for head in heads])
            pulls = list(repo.pulls.values())[-REPEATS:]
            pushes = [push(pull, commit(repo, pull.number, lines // 4, pull.head)) for pull in pulls]
            row(f"Push of {lines // 4} more", [await stage.cost(each) for each in pushes])
        row("A command, to its reaction", [await stage.cost(command(pull)) for pull in pulls])
        ten = list(repo.pulls.values())[-10:]
        row("Ten at once", [await stage.cost(_all(ten)) for _ in range(REPEATS)])


async def _all(pulls: list[Pull]) -> None:
    await asyncio.gather(*map(command, pulls))


if __name__ == "__main__":
    asyncio.run(main())
