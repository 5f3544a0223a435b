"""How long the related code takes to build, and the longest that the event loop waits meanwhile."""

import asyncio
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from app.source.diff.change import load_change
from app.source.related.gathering import budget_for, related_code
from bench.figures import STALL_TARGET, Table

SIZES = (30, 10), (3_000, 600), (30_000, 6_000)  # files in the repository, and changed lines
RUNS = 5
FUNCTIONS = 20  # in each file, which comes to about 200 lines
VERBS = "load", "store", "check", "merge", "render", "parse", "count", "expire", "publish", "settle"
NOUNS = "order", "invoice", "ticket", "refund", "parcel", "member", "coupon", "inventory", "basket", "route"


def function_name(file: int, index: int) -> str:
    return f"{VERBS[index % 10]}_{NOUNS[file % 10]}_{file}_{index}"


def module(file: int, files: int, edited: int = 0) -> str:
    """Functions that call others all over the repository. Each of the first `edited` differs in ten lines."""
    functions = []
    for index in range(FUNCTIONS):
        is_edited = index < edited
        chance = random.Random(f"{file} {index} {is_edited}")
        calls = [function_name(chance.randrange(files), chance.randrange(FUNCTIONS)) for _ in range(4)]
        functions.append(
            f"def {function_name(file, index)}(record, limit{', strict' * is_edited}):\n"
            + "".join(f"    record.{chance.choice(NOUNS)}_{call[-4:]} = {call}(record, limit)\n" for call in calls)
            + "    if record.total > limit:\n        raise ValueError(record)\n    return record\n"
        )
    return "\n\n".join(functions)


def generate(git_dir: Path, files: int, changed_lines: int) -> list[str]:
    """The base and head commits of a new repository."""
    edits = min(3, changed_lines // 10)
    edited = random.Random(0).sample(range(files), changed_lines // 10 // edits)
    stream = []
    for numbers, count in (range(files), 0), (edited, edits):
        stream.append("commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n")
        for file in numbers:
            text = module(file, files, count)
            stream.append(f"M 100644 inline shop/part{file // 50}/unit{file}.py\ndata {len(text)}\n{text}\n")
    git = ["git", "--git-dir", str(git_dir)]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    return subprocess.check_output([*git, "rev-parse", "main~", "main"], text=True).split()


async def measure(git_dir: Path, base: str, head: str) -> tuple[float, float, int, int]:
    """Seconds taken, the loop's longest wait, lines changed and characters built."""
    change = await load_change(git_dir, base, head)
    budget = budget_for(sum(len(hunk.text) for hunk in change.hunks))
    started, stall = time.perf_counter(), 0.0
    building = asyncio.create_task(related_code(change, change.hunks, budget))
    while not building.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        stall = max(stall, time.perf_counter() - before)
    lines = sum(len(hunk.added) + len(hunk.removed) for hunk in change.hunks)
    return time.perf_counter() - started, stall, lines, budget - building.result().room


def main() -> None:
    table = Table("Files", "Lines", "Median ms", "Worst ms", f"Stall ms ({STALL_TARGET})", "Characters")
    for files, changed_lines in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            base, head = generate(Path(folder), files, changed_lines)
            runs = [asyncio.run(measure(Path(folder), base, head)) for _ in range(RUNS)]
        seconds, stalls, lines, characters = zip(*runs, strict=True)
        times = statistics.median(seconds), max(seconds), max(stalls)
        table.row(files, lines[0], *(1000 * each for each in times), characters[0])


if __name__ == "__main__":
    main()
