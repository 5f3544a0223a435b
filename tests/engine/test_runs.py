"""Limits, crashes, Stop, sub-agents and providers, in one wire format unless the format matters."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from app.engine import run_logs
from app.engine.engine import Engine
from app.engine.entries import Entry
from app.engine.tools import MAX_RESULT_CHARACTERS, Tool, ToolError
from app.store.database import Database
from app.store.queue.jobs import Superseded
from tests.engine.conftest import Read, every_wire, note, read, spent
from tests.fakes.model import KEY, MODELS, Reply, submit

DONE = Reply([submit()])
HURRY = "close to a limit"


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def reader(run):
    return [Tool("read", "Read a file.", Read, run)]


async def test_a_finding_that_is_never_accepted_blocks_the_submission(desk):
    log = await desk.run(Reply([note("misquoted"), submit()]))
    assert (log.status, log.stop_reason, log.calls) == ("failed", "malformed", 4)


async def test_an_agent_is_refused_other_agents_tools_and_an_early_submission(desk):
    async def before_submit(submission):
        raise ToolError("Rule on F1 first.")

    log = await desk.run(Reply([note("x")]), DONE, allowed=frozenset({"read"}), before_submit=before_submit)
    assert (log.stop_reason, desk.notes) == ("malformed", {})
    assert "You may call: read, submit_output." in desk.model.requests[1].results[0]
    assert "Rule on F1 first." in desk.model.requests[2].results[0]


async def test_an_agent_that_may_not_start_helpers_is_not_told_of_them(desk):
    await desk.run(DONE, allowed=frozenset({"read"}))
    assert set(desk.model.requests[0].tools) == {"read", "note", "submit_output"}


async def test_reads_run_side_by_side_and_their_results_are_capped(desk):
    both = asyncio.Barrier(2)

    async def meet(arguments, call):
        await both.wait()
        return "x" * 10**6

    await desk.run(Reply([read(), read()]), DONE, tools=reader(meet))
    for result in desk.model.requests[1].results:
        assert len(result) < MAX_RESULT_CHARACTERS + 100 and "Cut: 940000 more" in result


async def test_a_greedy_reply_gets_its_short_results_whole_and_the_long_ones_cut(desk):
    async def sized(arguments, call):
        return "x" * int(arguments.path)

    await desk.run(Reply([read("40000"), read("1000")] * 10), DONE, tools=reader(sized))
    assert [result.count("x") for result in desk.model.requests[1].results] == [23_000, 1000] * 10


async def test_an_agent_is_warned_near_a_limit_and_fails_at_it(desk):
    log = await desk.run(Reply([read("missing.py")]), steps=6)
    assert (log.stop_reason, log.calls) == ("steps", 6)
    assert [request.text.count(HURRY) for request in desk.model.requests] == [0, 0, 0, 0, 1, 1]

    assert (await desk.run(Reply([read()]), DONE, steps=2)).stop_reason == "hurried"
    assert (await desk.run(DONE, used=spent(0.9))).stop_reason == "hurried"
    assert (await desk.run(DONE, seconds=0)).stop_reason == "time"
    log = await desk.run(DONE, used=spent(1))
    assert (log.stop_reason, log.calls) == ("budget", 0) and "the round's budget" in log.detail


@every_wire
async def test_a_run_resumes_after_a_shutdown_without_buying_a_reply_again(desk):
    reading = asyncio.Event()

    async def hang(arguments, call):
        reading.set()
        await asyncio.Future()

    desk.script(Reply([note("once"), read()]), DONE)
    task = await desk.task()
    running = asyncio.create_task(desk.engine.run(replace(task, tools=[*reader(hang), desk.tools[1]])))
    await reading.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (await desk.sql(run_logs.get, task.run_id)).status == "running"

    log = await desk.engine.run(task)
    assert (log.status, log.calls, list(desk.notes.values())) == ("submitted", 2, ["once"])
    assert await desk.engine.run(task) == log
    assert len(desk.model.requests) == 2


async def test_of_two_workers_on_one_run_only_the_first_to_answer_counts(desk):
    for late_reply in (Reply([note("late"), submit()]), Reply(status=404)):
        release, task = asyncio.Event(), await desk.task()

        async def late(request, release=release, reply=late_reply):
            desk.script(DONE)
            await release.wait()
            return reply

        desk.model.answer = late
        loser = asyncio.create_task(desk.engine.run(task))
        await until(lambda late=late: desk.model.answer is not late)
        log = await desk.engine.run(task)
        release.set()
        with pytest.raises(Superseded):
            await loser
        assert (log.status, log.calls, desk.notes) == ("submitted", 1, {})
        assert await desk.sql(run_logs.get, task.run_id) == log


async def test_a_worker_that_waited_to_retry_does_not_buy_a_reply_that_another_has_stored(desk):
    async def overtaken(request):
        desk.script(DONE)
        await desk.engine.run(task)
        return Reply(status=503)

    desk.model.answer, task = overtaken, await desk.task()
    with pytest.raises(Superseded):
        await desk.engine.run(task)
    assert len(desk.model.requests) == 2


async def test_runs_that_queued_for_the_provider_stop_once_the_budget_is_spent(desk):
    checks = []

    async def used():
        checks.append(True)
        return len(answered), "the round's budget"

    async def answer(request):
        await until(lambda: len(checks) >= 4)
        answered.append(request)
        return DONE

    desk.configure(concurrency=1, fallback="openai-chat:other")
    await desk.engine.warm()
    desk.model.answer, answered = answer, []
    logs = await asyncio.gather(*(desk.run(used=used) for _ in range(4)))
    assert sorted(log.stop_reason for log in logs) == ["budget"] * 3 + ["submitted"]
    assert len(desk.model.requests) == 1


@every_wire
async def test_stop_from_any_replica_hangs_up_on_the_model_and_ends_the_sub_agents(desk):
    desk.script(Reply([("delegate", {"task": "Who calls f?"})]), Reply([submit()], hold=asyncio.Event()))
    task = await desk.task()
    running = asyncio.create_task(desk.engine.run(task))
    await until(lambda: len(desk.model.requests) == 2)

    replica = Database(desk.db.url)
    await replica.open()
    with desk.db.watch("runs:1") as changed:
        async with replica.workspace(1) as tx:
            await run_logs.stop(tx, [task.run_id], "Stopped by octocat.")
        await changed.wait()
    await replica.close()
    log = await running
    assert (log.status, log.stop_reason, log.detail) == ("stopped", "stopped", "Stopped by octocat.")
    assert (await desk.sql(run_logs.get, task.run_id + 1)).status == "stopped"
    await until(lambda: desk.model.requests[1].abandoned)


async def test_a_run_that_was_ended_while_queued_calls_nothing(desk):
    task = await desk.task()
    await desk.sql(run_logs.fail, task.run_id, "The job gave up.")
    await desk.sql(run_logs.stop, [task.run_id], "Too late.")
    log = await desk.engine.run(task)
    assert (log.status, log.detail, desk.model.requests) == ("failed", "The job gave up.", [])


async def test_helpers_share_the_prefix_cannot_write_and_are_limited(desk):
    def answer(request):
        if request.turn:
            return Reply([submit(f"Answer of {request.seat}")])
        delegate = ("delegate", {"task": "Who calls f?"})
        return Reply([delegate] * 4 if request.seat == "qa" else [note("x"), delegate])

    desk.model.answer = answer
    log = await desk.run()

    first, *helpers, last = desk.model.requests
    assert {request.seat for request in helpers} == {"qa/helper", "qa/helper/helper"}
    for request in helpers:
        assert (request.system, request.tools) == (first.system, first.tools)
        assert request.text.startswith("The context.\n")
    assert desk.notes == {}
    assert all("Answer of qa/helper\n" in result for result in last.results[:3]) and "3 helpers" in last.results[3]
    assert (await desk.sql(run_logs.get, log.id + 1)).parent_id == log.id
    assert (log.calls, (await desk.sql(run_logs.spend, charged_to=[7])).calls) == (2, 2 + 3 * 2 + 3 * 2)


async def test_a_helper_resumes_with_its_parent(desk):
    desk.script(Reply([("delegate", {"task": "Look."})]), Reply([read()]), Reply(hold=asyncio.Event()), DONE)
    task = await desk.task()
    running = asyncio.create_task(desk.engine.run(task))
    await until(lambda: len(desk.model.requests) == 3)
    running.cancel()
    await asyncio.wait([running])

    assert (await desk.engine.run(task)).status == "submitted"
    assert [(request.seat, request.turn) for request in desk.model.requests[3:]] == [("qa/helper", 1), ("qa", 1)]


async def test_the_other_agents_are_released_once_at_the_first_token_a_failure_or_a_timeout(desk, monkeypatch):
    released, finish = [], asyncio.Event()

    async def release():
        released.append(True)
        finish.set()

    async def silent(request):
        await finish.wait()
        return DONE

    monkeypatch.setattr("app.engine.engine.FIRST_TOKEN_SECONDS", 3600)
    await desk.run(Reply([read()], hold=finish), DONE, on_first_token=release)
    await desk.run(Reply(status=404), on_first_token=release)
    monkeypatch.setattr("app.engine.engine.FIRST_TOKEN_SECONDS", 0.01)
    finish.clear()
    desk.model.answer = silent
    await desk.run(on_first_token=release)
    assert len(released) == 3


async def test_a_burst_queues_for_the_provider(desk):
    in_flight, counts = set(), []

    async def answer(request):
        in_flight.add(request.seat)
        await until(lambda: len(desk.model.requests) >= 2)
        counts.append(len(in_flight))
        await asyncio.sleep(0.02)
        in_flight.remove(request.seat)
        return DONE

    desk.configure(concurrency=2)
    desk.model.answer = answer
    logs = await asyncio.gather(*(desk.run(seat=f"seat{n}") for n in range(6)))
    assert max(counts) == 2 and {log.status for log in logs} == {"submitted"}


async def test_retries_are_bounded_and_a_silent_model_times_out(desk):
    log = await desk.run(Reply(status=500))
    assert (log.stop_reason, len(desk.model.requests)) == ("provider", 4)
    desk.configure(timeout_seconds=0.03)
    assert "QUORUM_MODEL_TIMEOUT_SECONDS" in (await desk.run(Reply(hold=asyncio.Event()))).detail


async def test_a_call_that_never_finishes_ends_with_the_runs_time(desk):
    log = await desk.run(Reply(hold=asyncio.Event()), seconds=0.5)
    assert (log.status, log.stop_reason) == ("failed", "provider") and "did not answer in time" in log.detail


@pytest.mark.parametrize("hangs", ["before its first token", "after its first token"])
async def test_a_model_that_hangs_leaves_the_fallback_time_to_finish(desk, hangs):
    async def answer(request):
        if request.body["model"] == "spare":
            return DONE
        if hangs == "before its first token":
            await until(lambda: len(desk.model.requests) > 1)
        return Reply([submit()], hold=asyncio.Event())

    desk.model.answer = answer
    desk.configure(fallback="openai-chat:spare")
    log = await desk.run(seconds=4)
    assert (log.status, log.stop_reason, log.model) == ("submitted", "submitted", "openai-chat:spare")
    assert len(desk.model.requests) == 2


async def test_the_fallback_is_not_kept_waiting_for_a_long_retry_after(desk):
    desk.configure(fallback="openai-chat:spare")
    log = await desk.run(Reply(status=429, headers={"retry-after": "40"}), DONE, seconds=60)
    assert (log.status, log.model) == ("submitted", "openai-chat:spare")


async def test_the_fallback_takes_over_with_its_own_key_and_keeps_the_run(desk, monkeypatch):
    def answer(request):
        if request.wire == "openai-chat":
            return Reply(status=503) if request.turn else Reply([read()])
        return Reply([read()] if request.turn < 2 else [submit()])

    desk.model.answer, desk.model.key = answer, None
    desk.configure(fallback=MODELS["anthropic"].replace("anthropic:", " Anthropic: "))
    log = await desk.run()
    assert "kept failing" in log.detail and "set ANTHROPIC_API_KEY" in log.detail

    monkeypatch.setenv("ANTHROPIC_BASE_URL", desk.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-other-key")
    desk.model.requests.clear()
    log = await desk.run()
    assert (log.status, log.model, log.calls) == ("submitted", MODELS["anthropic"], 3)
    assert [request.wire for request in desk.model.requests] == ["openai-chat"] * 4 + ["anthropic"] * 2
    assert KEY not in str(desk.model.requests[-1].headers)
    total = await desk.sql(run_logs.spend)
    assert total.cost == log.cost > 0 and 0 < total.unpriced_tokens < total.input_tokens


async def test_a_keyless_server_and_an_agents_own_model_never_get_the_environments_key(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    desk.model.key = None
    desk.configure(api_key=None)
    log = await desk.run(model="openai-chat:qwen3:32b")
    [request] = desk.model.requests
    assert (log.model, request.body["model"]) == ("openai-chat:qwen3:32b", "qwen3:32b")
    assert "for-openai-only" not in str(request.headers)


async def test_a_silently_cut_prompt_is_an_overflow_but_a_dense_one_is_not(desk):
    reply = Reply([note("on half the change"), submit()], input_tokens=2048)
    log = await desk.run(reply, shared="total = price(item) * count\n" * 1000)
    assert (log.stop_reason, desk.notes) == ("overflow", {}) and "OLLAMA_CONTEXT_LENGTH" in log.detail
    assert (await desk.run(reply, shared=f"{'=' * 79}\n" * 1000)).status == "submitted"
    for miscount in (0, 10):
        log = await desk.run(Reply([submit()], input_tokens=miscount), shared="word " * 4000)
        assert log.status == "submitted" and log.input_tokens > 5000


def as_ollama(window, was_cut):
    """Answers as a server that drops the oldest messages until the rest fit, and then cuts to half its window."""

    def answer(request):
        system, *others = (len(json.dumps(message)) // 4 for message in request.body["messages"])
        sizes = [system + sum(others[start:]) for start in range(len(others))]
        counted = next((size for size in sizes if size <= window), window // 2)
        was_cut.append(counted != sizes[0])
        return Reply([read()] if request.turn < 2 else [note("Read."), submit()], input_tokens=counted)

    return answer


@pytest.mark.parametrize("wire", ["ollama"])
@pytest.mark.parametrize(("model", "step"), [("ollama:qwen3", 10), ("openai-chat:qwen3", 40)])
async def test_nothing_is_recorded_once_ollama_has_dropped_even_a_small_diff(desk, model, step):
    desk.configure(model=model, base_url=f"{desk.url}/ollama/v1")
    endings = set()
    for window in (40, *range(140, 260, step), 4000):
        desk.notes.clear()
        desk.model.answer = desk.model.recount = as_ollama(window, was_cut := [])
        log = await desk.run(shared="+ratio = total / count")
        assert (log.stop_reason, len(desk.notes)) == (("overflow", 0) if any(was_cut) else ("submitted", 1)), window
        assert (log.calls, len(was_cut)) == (3, 4)
        endings.add(log.stop_reason)
    assert endings == {"overflow", "submitted"}


async def test_no_model_and_a_crashing_tool_fail_the_run_but_a_lost_database_does_not(desk):
    async def crash(arguments, call):
        raise KeyError("secret") if arguments.path == "a.py" else ConnectionResetError

    log = await Engine(desk.db, lambda: None).run(await desk.task())
    assert (log.status, log.stop_reason) == ("failed", "no_model")
    log = await desk.run(Reply([read()]), tools=reader(crash))
    assert log.stop_reason == "crashed" and "KeyError" in log.detail and "secret" not in log.detail
    with pytest.raises(ConnectionResetError):
        await desk.run(Reply([read("b.py")]), tools=reader(crash))
    assert (await desk.sql(run_logs.get, log.id + 1)).status == "running"


async def test_old_transcripts_are_forgotten_but_not_their_counts_or_a_run_at_work(desk):
    old, recent, working = await desk.run(), await desk.run(), await desk.task()
    await desk.sql(run_logs.append, working.run_id, Entry(0, "user", "Go."))
    await desk.sql(run_logs.forget_transcripts, recent.ended_at)
    assert [len(await desk.sql(run_logs.transcript, run)) for run in (old.id, recent.id, working.run_id)] == [0, 3, 1]
    assert await desk.sql(run_logs.get, old.id) == old


async def test_spend_is_summed_by_account_and_date_within_the_workspace(desk):
    log = await desk.run()
    nothing, soon = run_logs.Spend(0, 0, 0, 0, 0, 0), datetime.now(UTC) + timedelta(hours=1)
    total = await desk.sql(run_logs.spend, charged_to=[7], since=log.created_at)
    assert total == run_logs.Spend(1, log.input_tokens, log.output_tokens, 0, 0, log.input_tokens + log.output_tokens)
    assert await desk.sql(run_logs.spend, charged_to=[]) == await desk.sql(run_logs.spend, since=soon) == nothing
    async with desk.db.workspace(2) as tx:
        assert (await run_logs.spend(tx), await run_logs.transcript(tx, log.id)) == (nothing, [])


OVERFLOWS = {
    "xai": "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
    "lm_studio": "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with "
    "context length of only 4096 tokens, which is not enough.",
    "vllm": "The decoder prompt (length 9000) is longer than the maximum model length of 4096.",
    "together": "The input (9000 tokens) is longer than the model's context length (4096 tokens).",
}


@pytest.mark.parametrize("server", OVERFLOWS)
async def test_a_servers_overflow_is_taken_for_one(desk, server):
    assert (await desk.run(Reply(status=400, error=OVERFLOWS[server]))).stop_reason == "overflow"
