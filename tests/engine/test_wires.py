"""The same stories in each provider's format."""

import json
from dataclasses import replace

import pytest
from starlette.responses import HTMLResponse, RedirectResponse

from app.engine import run_logs
from app.engine.models import ModelError
from tests.engine.conftest import LAYERS, every_provider, every_wire, note, read
from tests.fakes.model import KEY, Reply, submit
from tests.fakes.providers import WIRES
from tests.fakes.serving import serve

DONE = Reply([submit()])


@every_provider
async def test_an_agent_reads_records_and_submits(desk, wire):
    log = await desk.run(
        Reply([read(), read("missing.py")], text="Let me look.", input_tokens=1000),
        Reply([submit("One bug."), note("first"), note("second")], input_tokens=1200, cached_tokens=900),
    )

    assert (log.status, log.stop_reason, log.output) == ("submitted", "submitted", {"summary": "One bug."})
    assert (log.model, log.calls, log.input_tokens, log.cache_read_tokens) == (desk.access.model, 2, 2200, 900)
    assert (log.cost is None) if wire in ("openai-chat", "gemini-compatible", "ollama") else (0 < log.cost < 0.02)
    assert list(desk.notes.values()) == ["first", "second"]
    found, missing = desk.model.requests[1].results
    assert found == "Contents of a.py" and "No such file." in missing
    entries = await desk.sql(run_logs.transcript, log.id)
    assert [entry.role for entry in entries] == ["user", "assistant", "tool", "assistant", "tool"]
    assert (entries[0].text, entries[1].text) == ("Seat: qa\nReview it.", "Let me look.")
    assert [result.failed for result in entries[2].results] == [False, True]
    assert await desk.sql(run_logs.transcript, log.id, after=3) == entries[4:]


@every_wire
async def test_agents_share_every_byte_but_the_assignment_and_the_stable_layers_outlast_the_day(desk, wire):
    await desk.run(seat="qa")
    await desk.run(seat="lead", allowed=frozenset({"delegate"}))
    await desk.run(layers=replace(LAYERS, onboarding="", memory="Use tabs.", date="2 May"))

    qa, lead, tomorrow = desk.model.requests
    assert json.dumps(qa.body).replace("Seat: qa", "Seat: lead") == json.dumps(lead.body)
    assert qa.text == "The context.\nSeat: qa\nReview it."
    assert qa.body["tools"] == tomorrow.body["tools"]
    assert qa.system.startswith(LAYERS.stable) and tomorrow.system.startswith(LAYERS.stable)
    assert qa.system.endswith("Use UTC.\n\n1 May") and tomorrow.system.endswith("Use tabs.\n\n2 May")
    assert qa.tools["read"]["properties"] == {"path": {"type": "string"}, "line": {"type": "integer"}}
    if wire == "openai-chat":
        assert qa.body.keys() <= {"model", "messages", "tools", "tool_choice", "stream", "stream_options"}
        assert [message["role"] for message in qa.body["messages"]] == ["system", "user"]
    else:
        assert list(marked(qa.body)) == [LAYERS.stable, "The context."]


def marked(value):
    """The texts that end at a cache point."""
    if isinstance(value, dict) and "text" in value and value.keys() & {"cache_control", "prompt_cache_breakpoint"}:
        yield value["text"]
    elif isinstance(value, dict):
        for key in ("system", "input", "messages", "content"):
            yield from marked(value.get(key))
    elif isinstance(value, list):
        for item in value:
            yield from marked(item)


@every_wire
async def test_a_clumsy_model_is_asked_again_and_keeps_what_it_recorded(desk):
    log = await desk.run(
        Reply([note("kept"), ("note", "Sure, I will note it."), ("note", {"txt": 1}), ("shell", {}), submit()]),
        Reply([read()]),
        Reply(text="All fine."),
        Reply([note("also kept"), ("note", '{"text": "cut sh')], finish="length"),
        Reply([note("a\0b \ud800 é"), ("read", {"path": "\0", "line": None})], text="odd \0 \udc00"),
        Reply([submit("nul\0")]),
    )

    assert log.output == {"summary": "nul\ufffd"}
    assert list(desk.notes.values()) == ["kept", "also kept", "a\ufffdb \ufffd é"]
    _, prose, invented, unknown, refused = desk.model.requests[1].results
    assert "one JSON object" in prose and "text: Field required" in invented
    assert "shell is not one of your tools" in unknown and "Not submitted" in refused
    assert "only tool calls count" in desk.model.requests[3].text
    assert "cut off" in desk.model.requests[4].results[1]


@every_wire
async def test_a_reply_that_is_no_answer_never_counts_as_one(desk, wire):
    for reply, reason, calls in [
        (Reply(finish="length"), "cut_off", 3),
        (Reply([submit()], finish="length"), "cut_off", 3),
        (Reply([submit()], finish="refusal"), "refused", 1 if wire == "openai-chat" else 2),
        (Reply(text=" "), "chatted", 3),
    ]:
        log = await desk.run(reply)
        assert (log.status, log.stop_reason, log.calls, log.output) == ("failed", reason, calls, None)
        assert desk.access.model in log.detail


@every_provider
async def test_passing_trouble_is_retried_and_a_broken_stream_is_not_acted_on(desk):
    for trouble in [
        Reply(status=529),
        Reply(status=429, headers={"retry-after": "0"}),
        Reply(status=402, headers={"retry-after": "0"}),
        Reply([note("half"), submit()], broken=True),
        Reply([note("half"), submit()], error="Overloaded"),
    ]:
        log = await desk.run(trouble, DONE)
        assert (log.status, log.calls, desk.notes) == ("submitted", 1, {}), trouble
    assert len(desk.model.requests) == 10


@every_wire
async def test_what_cannot_succeed_is_tried_once_and_explained(desk, wire):
    quota = Reply(status=402) if wire == "anthropic" else Reply(status=429, code="insufficient_quota")
    for reply, reason, words in [
        (Reply(status=404, error="No such model"), "provider", "HTTP 404: No such model"),
        (Reply(status=401, error=f"Bad key {KEY}, or sk-ab***yz"), "provider", "(HTTP 401: Bad key [key], or [key])"),
        (Reply(status=308, code="moved", headers={"location": "/moved"}), "provider", "base URL"),
        (Reply(status=400, error="The maximum context length is 8 tokens"), "overflow", "did not fit"),
        (quota, "provider", "out of credit"),
        (Reply(status=400, error="No tools here"), "provider", "rejected"),
        (Reply(status=500, headers={"x-should-retry": "false"}), "provider", "kept failing"),
        (Reply(status=429, headers={"retry-after": "3600"}), "provider", "rate limit"),
        (Reply(status=400, error="prompt is too long: 9 tokens > 8 maximum"), "overflow", "did not fit"),
        (Reply(status=429, error="Request too large for this model on tokens per min"), "overflow", "did not fit"),
        (Reply(status=400, error="max_tokens must be at least 1, got -160."), "overflow", "did not fit"),
        (Reply(status=400, error="-2473 is less than the minimum of 1 - 'max_tokens'"), "overflow", "did not fit"),
        (Reply(status=400, error="max_tokens must be at least 1, got 0."), "overflow", "did not fit"),
        (Reply(status=400, error="input length and `max_tokens` exceed context limit"), "overflow", "did not fit"),
        (Reply(status=400, error="Input is too long for requested model."), "overflow", "did not fit"),
        (Reply(status=400, error="Your credit balance is too low"), "provider", "out of credit"),
        (Reply(status=407), "provider", "NO_PROXY"),
        (Reply(status=400, error="max_tokens is too large for gpt-4"), "provider", "rejected"),
    ]:
        desk.model.requests.clear()
        log = await desk.run(reply)
        assert (log.status, log.stop_reason, len(desk.model.requests)) == ("failed", reason, 1), reply
        assert words in log.detail and desk.access.model in log.detail


@pytest.mark.parametrize(
    ("wire", "finish", "reason"),
    [
        ("anthropic", "pause_turn", "submitted"),
        ("anthropic", "schema_enforcement_failed", "submitted"),
        ("anthropic", "model_context_window_exceeded", "overflow"),
        ("openai", "reasoning_deadline_exceeded", "submitted"),
        ("openai", "max_messages", "submitted"),
    ],
)
async def test_each_providers_own_ways_to_stop(desk, finish, reason):
    calls = [] if finish == "pause_turn" else [note("unsafe")]
    log = await desk.run(Reply(calls, text="So far", finish=finish), DONE)
    assert (log.stop_reason, desk.notes) == (reason, {})


@every_wire
async def test_the_probe_needs_a_real_tool_call(desk):
    await desk.engine.providers.probe(desk.access)
    with pytest.raises(ModelError, match="refused the key"):
        await desk.engine.providers.probe(replace(desk.access, api_key="another-key"))
    desk.script(Reply(text="ready"))
    with pytest.raises(ModelError, match="prose instead of calling tools"):
        await desk.engine.providers.probe(desk.access)


@pytest.mark.parametrize("wire", ["openai-chat", "openai", "anthropic", "bedrock", "gemini", "mistral"])
async def test_an_address_that_serves_a_web_page_is_named_as_the_fault(desk):
    async with serve(HTMLResponse("<h1>Welcome</h1>")) as url:
        desk.configure(base_url=url)
        log = await desk.run()
    assert log.stop_reason == "provider" and "check the model's base URL" in log.detail


@pytest.mark.parametrize("wire", ["azure", "bedrock", "gemini", "mistral"])
async def test_a_key_does_not_follow_a_redirect(desk, wire):
    async with serve(RedirectResponse(desk.access.base_url + WIRES[wire].path)) as url:
        desk.configure(base_url=url)
        log = await desk.run()
    assert (log.stop_reason, desk.model.requests, desk.model.greetings) == ("provider", [], 0)
