"""GitHub's limits, tokens, clock and permissions, met in the middle of a review."""

import asyncio

import pytest
from starlette.responses import JSONResponse

from app.review.storage.tasks import RunTask
from app.store import outbox
from tests.fakes.panel import bug, panel
from tests.story import until
from tests.web.conftest import person  # noqa: F401

BUGGY = {"a.py": bug()}


def said_once(pull):
    return ([run["conclusion"] for run in pull.checks], len(pull.reviews), len(pull.inline)) == (["failure"], 1, 1)


def refused(story):
    return [call for call in story.github.calls if call.status in (401, 403, 429)]


@pytest.mark.parametrize(("limit", "at"), [("exhaust", "/compare/"), ("throttle", "/reviews")])
async def test_a_rate_limit_is_waited_out_and_uses_up_no_attempt(story, monkeypatch, limit, at):
    def impose(call):
        if at in call.path:
            story.github.fault = getattr(story.github, limit)(story.repo.installation_id, seconds=0.5)

    monkeypatch.setattr(RunTask, "attempts", 1)
    story.github.fault = impose
    pull = await story.reviewed(BUGGY)
    assert said_once(pull) and len(refused(story)) in (1, 2)  # a write of the check may be on its way too


async def test_a_burst_past_the_limit_on_writes_is_all_delivered(story):
    """GitHub's 80 writes a minute, scaled down to 8 for each Retry-After."""
    writes = []

    def limit(call):
        if call.method != "GET" and call.kind == "rest" and call.path.startswith("/repos/"):
            writes.append(call)
            if len(writes) % 9 == 0:
                story.github.throttle(story.repo.installation_id, seconds=0.5, status=429)

    story.github.fault = limit
    pulls = await asyncio.gather(*(story.repo.open({f"m{n}.py": bug()}) for n in range(4)))
    await story.settled()
    assert all(map(said_once, pulls)) and refused(story)


async def test_tokens_that_expire_before_the_fetch_and_before_the_verdict_are_replaced(story):
    def expire_once(call):
        if call.kind == "git":
            story.github.fault = story.github.expire_tokens()

    def answer(request):
        if request.seat == "lead":
            story.github.expire_tokens()
        return panel(request)

    story.github.fault, story.model.answer = expire_once, answer
    assert said_once(await story.reviewed(BUGGY))
    assert {call.kind for call in refused(story) if call.token} == {"git", "rest"}


@pytest.mark.parametrize("skew", [-30, 30])
async def test_a_clock_that_is_off_changes_nothing(unstarted, skew):
    unstarted.github.skew = skew
    await unstarted.start()
    assert said_once(await unstarted.reviewed(BUGGY)) and not refused(unstarted)


async def test_a_missing_permission_is_named_and_retry_delivers_once_it_is_granted(unstarted, person):  # noqa: F811
    story, permissions = unstarted, unstarted.repo.installation.permissions
    permissions["pull_requests"] = "read"
    await story.start()
    pull, maintainer = await story.reviewed(BUGGY), await person("maintainer")
    page = f"/workspaces/{story.repo.installation_id}/observability"
    assert (pull.conclusion, pull.reviews) == ("failure", [])
    assert "needs the permission pull_requests: write" in (await maintainer.get(page)).text

    permissions["pull_requests"] = "write"  # and no webhook says so
    async with story.tx() as tx:
        write_id = await tx.fetchval("SELECT id FROM outbox WHERE status = 'failed'")
    await story.after(maintainer.act(page, "retry_write", write_id=write_id))
    assert said_once(pull) and not story.model.requests


async def test_the_check_names_a_missing_permission_to_read_the_code(unstarted):
    del unstarted.repo.installation.permissions["contents"]
    unstarted.repo.private = True
    await unstarted.start()
    pull = await unstarted.reviewed(BUGGY)
    assert pull.conclusion == "action_required" and "needs the permission contents: read" in pull.page


async def test_a_push_while_the_review_is_on_its_way_repeats_no_comment(story):
    pushed = asyncio.Event()

    async def slow_and_unclear(call):
        if call.method == "POST" and call.path.endswith("/reviews") and not pushed.is_set():
            await pushed.wait()
            return "after"
        return None

    story.github.fault = slow_and_unclear
    pull = await story.repo.open(BUGGY)
    await until(lambda: any(call.path.endswith("/reviews") for call in story.github.calls))
    first, second = pull.head, await pull.push({"b.py": bug("Check the list", code="first = [][0]")})
    await until(lambda: pull.conclusion)
    pushed.set()
    await story.settled()
    assert [review["commit_id"] for review in pull.reviews] == [first, second]
    assert [comment["path"] for comment in pull.inline] == ["a.py", "b.py"]
    assert [run["conclusion"] for run in story.repo.checks(first) + pull.checks] == ["failure", "failure"]


async def test_a_write_is_not_sent_once_its_lease_is_over(story, monkeypatch):
    """As after a freeze between taking the lease and sending, when another replica may have sent it."""
    monkeypatch.setattr(outbox, "LEASE_SECONDS", 0.5)
    pull = await story.repo.open(BUGGY)
    error = None
    while error is None:
        async with story.tx() as tx:
            error = await tx.fetchval("SELECT error FROM outbox WHERE error IS NOT NULL")
        await asyncio.sleep(0.02)
    assert (error, pull.checks) == ("GitHub did not answer in time.", [])


async def test_a_write_outlasts_a_key_that_is_refused_for_a_while(story):
    story.github.fail("POST", "/reviews", when=JSONResponse({"message": "Bad credentials"}, 401), times=2)
    assert said_once(await story.reviewed(BUGGY))
