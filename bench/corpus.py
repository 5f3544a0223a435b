"""Repositories and changes, drawn by a seed from the functions and classes of the standard library."""

import os
import random
import re
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

from tests.fakes.panel import bug

SEED = os.environ.get("BENCH_SEED", "0")
DEFINITIONS = 8  # in each file, which comes to about 200 lines
LINES_IN_EACH = 25  # that a change adds to one file


@cache
def definitions() -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    files = [
        *library.glob("*.py"),
        *(f for part in ["asyncio", "email", "http", "logging", "xml"] for f in (library / part).rglob("*.py")),
    ]
    whole = re.compile(r"(?m)^(?:def|class) .*:\n(?:\n*[ \t].*\n)+")
    return [found for file in sorted(files) for found in whole.findall(file.read_text("utf-8")) if len(found) < 6000]


def path(number: int) -> str:
    return f"src/area{number // 500}/part{number // 25}/unit{number}.py"


def source(number: int) -> str:
    """Most names get a suffix, so that a larger repository has more names and not more copies of each."""
    chosen = random.Random(f"{SEED} {number}").sample(definitions(), DEFINITIONS)
    return "\n\n".join(re.sub(r"^\w+ \w+", rf"\g<0>{number // 100 or ''}", text) for text in chosen)


def fill(git_dir: Path, files: int) -> str:
    """Makes main a commit of that many files, packed as a server holds them, and gives its id."""
    git = ["git", "--git-dir", str(git_dir)]
    with subprocess.Popen([*git, "fast-import", "--quiet", "--force", "--depth=0"], stdin=subprocess.PIPE) as importing:
        assert importing.stdin
        importing.stdin.write(b"commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n")
        for number in range(files):
            data = source(number).encode()
            importing.stdin.write(b"M 100644 inline %b\ndata %d\n%b\n" % (path(number).encode(), len(data), data))
    return subprocess.check_output([*git, "rev-parse", "main"], text=True).strip()


def change(files: int, lines: int, name: object) -> dict[str, str]:
    """Adds that many lines to a repository of that many files. The scripted panel finds a fault in one of them."""
    chance, edited = random.Random(f"{SEED} change {name}"), dict[str, str]()
    for number in chance.sample(range(files), lines // LINES_IN_EACH):
        called = re.findall(r"(?m)^def (\w+)", source(chance.randrange(files))) or ["len"]
        body = [
            f"total += {chance.choice(called)}(record, {chance.randrange(999)})\n" for _ in range(LINES_IN_EACH - 3)
        ]
        if not edited:
            body[-1] = bug(f"Guard the division in unit {number}", "p1", f"total /= {chance.randrange(999)} * record")
        edited[path(number)] = f"{source(number)}\n\ndef tally_{number}(record, total):\n    {'    '.join(body)}"
    return edited
