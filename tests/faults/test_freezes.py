import pytest

from app.engine import calls
from app.store.queue import Superseded
from tests.engine.conftest import desk, every_wire  # noqa: F401
from tests.fakes.model import Reply, submit


@every_wire
async def test_a_worker_that_froze_just_before_a_call_does_not_buy_what_another_has_stored(desk, monkeypatch):  # noqa: F811
    await desk.run(Reply([submit()]))  # so that the next run does not wait for its provider, and look again for that
    frozen = []

    async def used():
        if not frozen:
            frozen.append(True)
            await desk.engine.run(turn)
            monkeypatch.setattr(calls, "STALE_SECONDS", 0)
        return 0, "the round's budget"

    turn = await desk.turn(used=used)
    with pytest.raises(Superseded):
        await desk.engine.run(turn)
    assert len(desk.model.requests) == 2
