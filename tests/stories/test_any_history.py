"""Whatever happens to a pull request, its check passes only if that was earned, and does pass when it was.

`HISTORIES=1000-1199 pytest -s tests/stories/test_any_history.py` plays those seeds instead of the usual ones, and tells
of each as it ends. A seed fixes the set-up and the moves, but not how the service's work interleaves with them.
"""

import asyncio
import gc
import os
import traceback

import pytest

from app.source.git.programs import SourceError
from app.source.sandbox.bubblewrap import Sandbox
from tests.histories.history import History
from tests.histories.oracle import BROKEN
from tests.histories.stage import Stage
from tests.pipelines.drawing import define

# Between them: a failing script, a rewound base, a late retry, a fix taken back, a retarget, hurried and misquoting
# seats, a label, a dismissal, a pause, and jobs that run twice. A change to the moves gives each seed another history.
USUAL = [1, 3, 6, 9, 12, 16, 54, 70]
FIRST, _, LAST = os.environ.get("HISTORIES", "").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1) if FIRST else USUAL
AT_ONCE = 8
MOST_SECONDS = 600  # for one history, on a machine that is busy with other things


async def has_sandbox():
    try:
        await Sandbox().check()
    except SourceError:
        return False
    return True


@pytest.mark.timeout(MOST_SECONDS * len(SEEDS))
async def test_a_check_passes_when_all_was_read_and_no_p0_stands_and_never_otherwise(unstarted, monkeypatch, request):
    story, failures, seeds = unstarted, [], iter(SEEDS)
    monkeypatch.setenv("QUORUM_ADMITTED_ACCOUNTS", ",".join(f"team-{seed}" for seed in SEEDS))
    await story.start()
    await story.settled(MOST_SECONDS)
    await define(story, f"test ! -e {BROKEN} && echo {{}}")
    sandboxed = await has_sandbox()
    gc.freeze()  # as the service does once it has started
    request.addfinalizer(gc.unfreeze)

    async def play_on(stage):
        for seed in seeds:
            stage.histories[seed] = history = History(stage, seed, sandboxed)
            try:
                await asyncio.wait_for(history.play(), MOST_SECONDS)
            except Exception as error:  # noqa: BLE001 - reported below, with the moves
                why = str(error) if isinstance(error, AssertionError) else traceback.format_exc()
                print(f"HISTORIES={seed} failed: {why}", *history.log, sep="\n  ", flush=True)
                failures.append(seed)
            else:
                print(f"HISTORIES={seed} passed", flush=True)

    async with Stage(story).set() as stage:
        await asyncio.gather(*(play_on(stage) for _ in range(AT_ONCE)))
    assert not failures, "the moves of these seeds are in the output"
