import pytest

from app.engine import calls
from app.engine.wire import Wire
from app.store.queue.jobs import Superseded
from tests.engine.conftest import desk  # noqa: F401


@pytest.mark.parametrize("wire", ["openai-chat", "openai", "anthropic", "bedrock", "gemini", "mistral"])
async def test_a_worker_that_froze_just_before_a_call_does_not_buy_what_another_has_stored(desk, monkeypatch):  # noqa: F811
    await desk.engine.warm()  # its rehearsal asks too
    turn, ask = await desk.task(), Wire.ask

    async def frozen(*arguments, **options):
        monkeypatch.setattr(Wire, "ask", ask)
        await desk.engine.run(turn)
        monkeypatch.setattr(calls, "STALE_SECONDS", 0)
        return await ask(*arguments, **options)

    monkeypatch.setattr(Wire, "ask", frozen)
    with pytest.raises(Superseded):
        await desk.engine.run(turn)
    assert len(desk.model.requests) == 1
