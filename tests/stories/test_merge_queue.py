"""A merge queue gets one check, from the verdicts of its pull requests."""

import asyncio
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from app.github.outgoing import merge_queue
from app.review.storage.verdict import PASSING, Conclusion
from tests.fakes.model import Reply
from tests.fakes.panel import bug, panel
from tests.story import until

CLEAN = {"clean.py": "x = 1\n"}


def shown(story, sha):
    return [(run["conclusion"], run["output"]["title"]) for run in story.repo.checks(sha)]


async def test_a_group_gets_the_worst_verdict_of_its_own_entry_and_those_ahead(story):
    pulls = [await story.repo.open(files) for files in (CLEAN, {"a.py": bug()}, {"b.py": "y = 1\n"})]
    await story.settled()
    story.github.fail("POST", "/check-runs", when="after")
    last = await story.after(story.repo.enqueue(*pulls))
    await story.after(story.github.redeliver(story.github.deliveries[-1]))

    assert shown(story, story.repo.queue[pulls[0]]["head_sha"]) == [("success", "Ship: nothing holds back #1")]
    assert shown(story, last) == [("failure", "Blocked by #2")]
    assert f"| #2 | `{pulls[1].head[:7]}` | Block |\n| #3 |" in story.repo.checks(last)[0]["output"]["summary"]
    await story.after(pulls[1].comment("maintainer", "/quorum dismiss F1 Intended."))
    assert shown(story, last) == [("success", "Ship: nothing holds back #1, #2, #3")]
    assert story.seats == ["triage"]


async def test_the_check_waits_for_a_pull_request_that_was_never_reviewed(unstarted):
    story, go = unstarted, asyncio.Event()

    async def slowly(request):
        await go.wait()
        return panel(request)

    story.model.answer = slowly
    pull = await story.repo.open({"a.py": bug()})
    await story.start()
    sha = await story.repo.enqueue(pull)
    assert await until(lambda: shown(story, sha)) == [(None, "Waiting for the review of #1")]
    go.set()
    await story.settled()
    assert shown(story, sha) == [("failure", "Blocked by #1")]
    assert pull.conclusion == "failure"


async def test_rerun_takes_up_an_unfinished_review(story):
    story.model.answer = lambda _: Reply(text="Looks good!")
    sha = await story.after(story.repo.enqueue(await story.reviewed(CLEAN)))
    assert shown(story, sha) == [("action_required", "Incomplete: no finished review of #1")]

    story.model.answer = panel
    await story.after(story.repo.ask_of_check(sha, login="reader"))
    assert len(shown(story, sha)) == 1
    await story.after(story.repo.ask_of_check(sha))
    assert [conclusion for conclusion, _ in shown(story, sha)] == ["action_required", "success"]
    await story.after(story.repo.rerun_suite(sha))
    assert [conclusion for conclusion, _ in shown(story, sha)] == ["action_required", "success", "success"]
    assert not story.model.requests


async def test_a_group_that_github_does_not_show_never_passes(story, monkeypatch):
    monkeypatch.setattr(merge_queue, "PAUSES", (0,))
    pull = await story.reviewed(CLEAN)
    story.github.hold = True
    sha = await story.repo.enqueue(pull)
    story.github.hold, entry = False, story.repo.queue.pop(pull)
    await story.after(story.github.redeliver(story.github.deliveries[-1]))
    assert shown(story, sha) == [
        ("action_required", "Incomplete: the pull requests in this merge group could not be listed")
    ]

    story.repo.queue[pull] = entry
    await story.after(story.repo.ask_of_check(sha))
    assert shown(story, sha)[-1][0] == "success"


@given(st.lists(st.sampled_from([None, *get_args(Conclusion)])))
def test_a_group_passes_only_if_it_has_pull_requests_and_all_of_them_pass(conclusions):
    passes = bool(conclusions) and all(each in PASSING for each in conclusions)
    assert (merge_queue.conclusion_of(conclusions) in PASSING) == passes


async def test_a_published_pull_request_that_the_queue_has_reviewed_keeps_its_own_event(story):
    story.model.answer = lambda _: Reply(hold=asyncio.Event())
    pull = await story.repo.open(CLEAN, author=story.github.bot)
    await until(lambda: story.model.requests)
    await story.after(pull.comment("maintainer", "/quorum cancel"))
    story.model.answer = panel
    await story.after(story.repo.enqueue(pull))
    async with story.tx() as tx:
        events = [row["event"] for row in await tx.fetch("SELECT event FROM pipeline_runs ORDER BY id")]
    assert events == ["PullRequestPublished"] * 2


async def stack(story, *layers):
    pulls = []
    for files in layers:
        pulls.append(await story.reviewed(files, base=pulls[-1].branch if pulls else "main"))
    return pulls


async def test_each_layer_of_a_stack_counts_with_its_own_verdict_and_those_below(story):
    pulls = await stack(story, CLEAN, {"a.py": bug()}, {"b.py": "y = 1\n"})
    top = await story.after(story.repo.enqueue(*pulls, trunk="main"))
    groups = [shown(story, group["head_sha"]) for group in story.repo.queue.values()]
    assert groups == [[("success", "Ship: nothing holds back #1")], *[[("failure", "Blocked by #2")]] * 2]
    await story.after(pulls[1].comment("maintainer", "/quorum dismiss F1 Intended."))
    assert (shown(story, top), story.seats) == ([("success", "Ship: nothing holds back #1, #2, #3")], ["triage"])


async def test_a_layer_does_not_count_without_the_one_below(story):
    bottom, _, top = await stack(story, CLEAN, {"a.py": bug()}, {"b.py": "y = 1\n"})
    sha = await story.after(story.repo.enqueue(bottom, top, trunk="main"))
    assert shown(story, sha) == [("action_required", "Incomplete: no finished review of #3")]


async def test_a_layer_does_not_count_unless_it_begins_where_the_one_below_ends(story):
    bottom, top = await stack(story, {"a.py": bug()}, CLEAN)
    await story.after(bottom.push({"a.py": "a = 1\n"}))
    assert (bottom.conclusion, top.conclusion) == ("success", "success")
    sha = await story.after(story.repo.enqueue(bottom, top, trunk="main"))
    assert shown(story, sha) == [("action_required", "Incomplete: no finished review of #2")]


async def test_a_layer_that_was_skipped_for_its_base_does_not_enter_the_trunk_unread(story):
    story.repo.advance({".github/quorum.yml": "branches: [main]\n"})
    bottom, top = await stack(story, CLEAN, {"a.py": bug()})
    assert top.conclusion == "skipped"
    sha = await story.after(story.repo.enqueue(bottom, top, trunk="main"))
    assert shown(story, sha) == [("action_required", "Incomplete: no finished review of #2")]
    await story.after(story.repo.ask_of_check(sha))
    assert shown(story, sha)[-1] == ("failure", "Blocked by #2")


async def test_a_layer_that_was_reviewed_under_the_rules_of_the_one_below_does_not_enter_the_trunk(story):
    bottom, top = await stack(story, {".github/quorum.yml": "gate: never\n"}, {"a.py": bug()})
    assert (bottom.conclusion, top.conclusion) == ("success", "neutral")
    sha = await story.after(story.repo.enqueue(bottom, top, trunk="main"))
    assert shown(story, sha) == [("action_required", "Incomplete: no finished review of #2")]
