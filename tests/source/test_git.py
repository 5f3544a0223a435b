import asyncio
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.source.git.programs import SourceError, decode_path, encode_path, run

ENV = {"PATH": os.environ["PATH"]}


@given(st.lists(st.sampled_from([b"\\", b"x", b"5c", b"ff", b"\xff", b"\xc3", b"\xa9", b"\n"])).map(b"".join))
def test_any_path_can_be_stored_and_found_again(path):
    assert encode_path(decode_path(path).encode().decode()) == path


async def test_a_program_is_stopped_at_its_limits():
    assert (await run(["yes"], ENV, stdin=bytes(10**6), limit=1000)).cut
    with pytest.raises(SourceError, match="did not finish"):
        await run(["sh", "-c", "sleep 60 & wait"], ENV, timeout=0.05)
    with pytest.raises(SourceError, match="Check that it is installed"):
        await run(["no-such-program"], ENV)


async def test_cancelling_ends_a_program_that_is_still_writing():
    task = asyncio.create_task(run(["yes"], ENV))
    await asyncio.sleep(0.03)
    task.cancel()
    await asyncio.wait([task], timeout=10)
    assert task.cancelled()
