"""Strikes two real replicas with faults while pull requests are opened and pushed to, and audits the outcome.

    python -m bench.faults [--seed 1] [--pulls 200] [--wave 10] [--burst 500] [--logs FOLDER]

Each wave of pull requests gets its own faults.
Then, with no faults, one workspace gets a burst of pull requests, and another's review and a command are timed.
Either part is left out with 0. The exit status is 1 if anything was lost or doubled.
"""

import argparse
import asyncio
import logging
import math
import random
import shutil
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.fakes.panel import panel
from tests.faults.fleet import fleet
from tests.faults.havoc import FAULTS, wreak
from tests.story import until

TIMED = {"kill": ("work resumed after a kill", 15), "terminate": ("exit after SIGTERM", 10)}


async def havoc(folder: Path, seed: int, pulls: int, wave: int) -> bool:
    dice, count = random.Random(seed), math.ceil(pulls / wave)
    # Each fault alone, by turns, and then two or three together.
    waves = [[FAULTS[n % 5]] if n % 5 < 4 else dice.sample(FAULTS, dice.randint(2, 3)) for n in range(count)]
    dice.shuffle(waves)
    outcome = await wreak(folder, seed, waves, wave)
    print(f"Seed {seed}:", ", ".join(f"{name} {number:,}" for name, number in outcome.counts.items()))
    for fault, (name, target) in TIMED.items():
        if took := outcome.seconds[fault]:
            print(f"{name}: median {statistics.median(took):.1f} s, worst {max(took):.1f} s (target {target} s)")
    print(*outcome.problems or ["Nothing was lost or doubled."], sep="\n", flush=True)
    return not outcome.problems


async def burst(folder: Path, count: int) -> None:
    async def timed(name: str, condition: Callable[[], object]) -> None:
        await until(condition, 600)
        waiting = sum(not pull.conclusion for pull in pulls)
        print(f"{name}: {time.monotonic() - began:.1f} s, with {waiting} of {count} still waiting", flush=True)

    async with fleet(folder, admitted_accounts="other") as made:
        github, made.model.answer = made.github, panel
        busy, other = github.repository("acme/shop"), github.repository("other/tool")
        github.hold, github.latency = True, 0.05
        pulls = [await busy.open({f"m{n}.py": f"m = {n}\n"}) for n in range(count)]
        for start in range(0, count, 25):
            made.send_to(made.replicas[start // 25 % 2])
            await asyncio.gather(*map(github.redeliver, github.deliveries[start : start + 25]))
        github.hold, began = False, time.monotonic()
        lone = await other.open({"a.py": "a = 1\n"}, author="other")
        await pulls[-1].comment("maintainer", "/quorum review")
        await asyncio.gather(
            timed("another workspace's check is shown", lambda: lone.check),
            timed("another workspace's verdict", lambda: lone.conclusion),
            timed("the verdict on the burst's last, asked for by command", lambda: pulls[-1].conclusion),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in ("seed", 1), ("pulls", 200), ("wave", 10), ("burst", 500):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--logs", type=Path, help="keep the replicas' logs in this folder")
    given, sound = parser.parse_args(), True
    logging.getLogger("uvicorn.error").disabled = True  # the fakes' complaints about clients that were killed
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # or the replicas would outlive us
    if given.pulls:
        with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
            try:
                sound = asyncio.run(havoc(Path(folder), given.seed, given.pulls, given.wave))
            finally:
                for log in Path(folder).glob("*.log") if given.logs else ():
                    given.logs.mkdir(parents=True, exist_ok=True)
                    shutil.copy(log, given.logs)
    if given.burst:
        with tempfile.TemporaryDirectory(prefix="quorum-") as folder:
            asyncio.run(burst(Path(folder), given.burst))
    return 0 if sound else 1


if __name__ == "__main__":
    raise SystemExit(main())
