"""Quorum's own time for a warm proof: four runs of a script that does nothing."""

import asyncio
import tempfile
from pathlib import Path
from statistics import median

from app.source.sandbox.proving import trials
from app.source.sandbox.proving.environments import Environments
from app.source.sandbox.proving.set_up import FixedFile
from app.source.snapshot import Snapshot
from app.store.settings import Instance
from bench import corpus
from bench.figures import Table, timed
from tests.repos import Repo

SIZES, REPEATS = (50, 5000), 5


async def proof(environments: Environments, base: Snapshot, head: Snapshot) -> None:
    async with (
        environments.using("1/1", "main", base, "mkdir vendor", "", Instance()) as environment,
        environment.built(base) as before,
        environment.built(head) as after,
    ):
        trial = await trials.trial(script := "exit $(cat status)", before, after)
        trial.fixed = await trials.run_fixed(script, after, FixedFile("status", b"0"))
    assert trial.fix_tested, trial


async def main() -> None:
    table = Table("Files", "First, with an empty set-up (ms)", "Warm (ms, target < 1,000)")
    for size in SIZES:
        with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
            repo, environments = Repo(Path(folder, "origin")), Environments(Path(folder))
            files = {corpus.path(n): corpus.source(n) for n in range(size)}
            base = Snapshot(repo.path, repo.commit(None, files | {"status": "0"}))
            head = Snapshot(repo.path, repo.commit(base.sha, {"status": "1"}))
            first, *warm = [await timed(proof(environments, base, head)) for _ in range(1 + REPEATS)]
            table.row(size, first, median(warm))


if __name__ == "__main__":
    asyncio.run(main())
