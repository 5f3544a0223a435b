"""The poller finds what webhooks missed, and works alone where none can arrive."""

import asyncio
import dataclasses
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.github.incoming.events import matters
from poller import poll, watches
from poller.changes import EPOCH, Cursor, ListedComment
from tests.fakes.panel import bug
from tests.polling import age, charged, deaf, survey, sweep
from tests.story import until

CLEAN = {"clean.py": "x = 1\n"}


def polled(calls):
    return [call.path.split("/")[3] for call in calls if call.path.endswith("/pulls")]


def read(calls):
    return sorted(int(call.path.rpartition("/")[2]) for call in calls if call.route == "GET /repo/pulls/{number:int}")


async def test_the_baseline_is_left_alone_until_it_changes_and_nothing_hides_past_a_page(unstarted, monkeypatch):
    monkeypatch.setattr(poll, "PAGE", 2)
    story, head = unstarted, unstarted.repo.commit(unstarted.repo.main, CLEAN)
    story.github.skew = -3600
    old = [await story.repo.open(head=head, draft=number == 3) for number in range(1, 8)]
    story.github.skew = 0
    await deaf(story)
    await old[0].comment("writer", "Any news?")
    await old[1].edit(title="Better")
    await old[5].close()
    assert read(await sweep(story)) == []

    await old[2].ready()
    await old[3].label("urgent")
    await old[4].push({"more.py": "y = 1\n"})
    await old[6].retarget("release")
    new = await story.repo.open({"a.py": bug()}, fork=True, author="stranger")
    assert read(await sweep(story)) == [3, 4, 5, 7, 8]
    assert (old[4].conclusion, new.conclusion) == ("success", "failure")

    await new.close()
    assert read(await sweep(story)) == [8]
    assert (await story.space(new)).state == "closed"


async def test_what_a_webhook_brought_is_not_read_again_and_an_idle_sweep_is_one_free_call(story):
    await story.settled()
    pull = await story.reviewed(CLEAN)
    await story.after(pull.comment("maintainer", "/quorum help"))
    await sweep(story)
    assert len(pull.checks) == 1 and len(pull.comments) == 2
    await story.after(pull.push({"more.py": "y = 1\n"}))
    assert read(await sweep(story)) == []
    await age(story, 60)
    assert [(call.path, call.status) for call in await sweep(story)] == [("/repos/acme/shop/pulls", 304)]


async def test_commands_and_replies_are_found_but_never_old_or_edited_ones(unstarted):
    story = unstarted
    pull = await story.repo.open({"a.py": bug()})
    await pull.comment("maintainer", "/quorum override from before the baseline")
    old = await pull.comment("maintainer", "Hello.")
    await deaf(story)
    await pull.comment("maintainer", "/review")
    await sweep(story)
    assert pull.conclusion == "failure"

    edited = await pull.comment("maintainer", "Nice.")
    story.github.skew = 2
    for comment in old, edited:
        await pull.edit_comment(comment, "/quorum override by an edit")
    await pull.reply("writer", pull.inline[0], "Why is this wrong?")
    await sweep(story)
    async with story.tx() as tx:  # as retention will, in time
        await tx.execute("DELETE FROM receipts")
    await survey(story)
    assert [reply["user"]["login"] for reply in pull.replies] == ["writer", story.github.bot]
    assert [run["conclusion"] for run in pull.checks] == ["failure"]


async def test_a_reply_sent_with_a_review_is_obeyed_however_long_ago_it_was_drafted_unless_it_was_edited(unstarted):
    story, github = unstarted, unstarted.github
    await deaf(story)
    pull = await story.repo.open({"a.py": bug(), "b.py": bug("Guard b")})
    await sweep(story)
    sent, edited = [await pull.reply("maintainer", first, "/quorum dismiss Intended.") for first in pull.inline]
    sent["created_at"] = edited["created_at"] = github.timestamp(-3600)
    github.skew = 2
    await pull.edit_comment(edited, "/quorum override by an edit")
    await sweep(story)
    await survey(story)
    answered = [reply["in_reply_to_id"] for reply in pull.replies if reply["user"]["login"] == github.bot]
    assert (answered, pull.conclusion) == ([sent["in_reply_to_id"]], "failure")
    assert (pull.reactions(sent), pull.reactions(edited)) == (["eyes"], [])


@pytest.mark.parametrize("listed_before", [True, False])
async def test_a_command_whose_webhook_is_lost_before_the_first_poll_is_obeyed_once(story, listed_before):
    if not listed_before:
        async with story.tx() as tx:
            await tx.execute("DELETE FROM sweeps")
    pull = await story.after(story.github.repository("acme/new").open({"a.py": bug()}))
    await story.after(pull.comment("maintainer", "/quorum help"))
    story.github.webhook_url = None
    await pull.comment("maintainer", "/quorum dismiss F1 Intended.")
    story.github.skew = 120
    await pull.comment("writer", "Thanks.")
    await survey(story)
    assert pull.conclusion == "success"
    assert [comment["user"]["login"] for comment in pull.comments].count(story.github.bot) == 1


async def test_a_base_that_is_rewound_wakes_only_the_pull_requests_that_were_reviewed(unstarted):
    story, root = unstarted, unstarted.repo.main
    story.repo.advance({"dropped.py": "x = 1\n"})
    story.github.skew = -3600
    await story.repo.open(CLEAN)
    story.github.skew = 0
    await deaf(story)
    reviewed = await story.repo.open({"b.py": "y = 1\n"})
    await sweep(story)
    await story.github.force_push(story.repo, root)
    assert set(read(await sweep(story))) == {reviewed.number}
    assert read(await survey(story)) == []


async def test_a_push_is_reviewed_even_if_a_command_read_it_first(story):
    await story.settled()
    story.github.hold = True
    pull = await story.repo.open(CLEAN)
    story.github.hold = False
    await story.after(pull.comment("maintainer", "/quorum help"))
    await sweep(story)
    assert pull.conclusion == "success"


async def test_pull_requests_opened_just_after_installing_and_while_it_was_down_are_found(unstarted):
    story = unstarted
    story.github.skew = -600
    before = await story.repo.open(CLEAN)
    story.github.skew = -300
    await story.github.install("acme")
    after = await story.repo.open({"b.py": "y = 1\n"})
    story.github.skew = 0
    await deaf(story)
    assert (before.conclusion, after.conclusion) == (None, "success")

    await story.stop()
    meanwhile = [await repo.open({"c.py": "z = 1\n"}) for repo in (story.repo, story.github.repository("acme/new"))]
    await deaf(story)
    assert [pull.conclusion for pull in (before, *meanwhile)] == [None, "success", "success"]


async def test_a_failing_repository_holds_up_no_other_and_loses_nothing(unstarted):
    story, other = unstarted, unstarted.github.repository("acme/other")
    await deaf(story)
    pulls = [await repo.open(CLEAN) for repo in (story.repo, other)]
    story.github.fail("GET", "shop/pulls$", times=3)
    await sweep(story)
    assert [pull.conclusion for pull in pulls] == [None, "success"]
    await sweep(story)
    assert pulls[0].conclusion == "success"


async def test_quiet_repositories_take_turns_within_the_allowance_and_a_busy_one_goes_first(unstarted, monkeypatch):
    monkeypatch.setattr(watches, "MOST_SAVED", 10)
    story, repos = unstarted, [unstarted.github.repository(f"acme/quiet-{n}") for n in range(101)]
    await deaf(story)
    story.github.expire_tokens()  # every ETag goes cold
    first = polled(await sweep(story))
    assert 10 <= len(first) < 15
    assert not polled(await sweep(story))

    pull = await repos[-1].open(CLEAN, fork=True)
    await age(story, 60)
    second = polled(await sweep(story))
    assert pull.conclusion == "success" and len(second) > 5 and not set(first) & set(second) - {repos[-1].name}

    story.github.exhaust(story.repo.installation_id, remaining=100)
    await age(story, 60)
    await sweep(story)
    assert not charged(await sweep(story)), "the last of the quota is for reviews"


async def test_failed_deliveries_are_fetched_again_after_an_outage(story):
    pull = await story.reviewed(CLEAN)
    await story.stop()
    story.github.webhook_url = story.url + "/webhooks/github"  # where nothing listens now
    sha = await story.repo.enqueue(pull)
    await deaf(story)
    await survey(story)
    assert [it.status for it in story.github.deliveries if it.event == "merge_group"] == [0, 0]

    story.github.webhook_url = story.url + "/webhooks/github"
    for _ in range(2):
        await age(story, 3600)
        await survey(story)
    assert [it.status for it in story.github.deliveries if it.event == "merge_group"] == [0, 0, 202]
    assert [run["conclusion"] for run in story.repo.checks(sha)] == ["success"]


@pytest.mark.parametrize(
    ("event", "action", "asked"),
    [("push", None, True), ("check_run", "rerequested", True), ("check_run", "created", False)],
)
def test_only_a_failed_delivery_that_may_matter_is_asked_for(event, action, asked):
    assert matters(event, action) == asked


async def test_polling_follows_the_settings_and_two_replicas_never_overlap(unstarted, monkeypatch):
    story, github = unstarted, unstarted.github
    monkeypatch.delenv("QUORUM_GITHUB_APP_ID")
    second = dataclasses.replace(story)
    await asyncio.gather(deaf(story), deaf(second))
    try:
        assert not github.calls
        await story.services.store.save({"github_app_id": github.app_id, "poll_seconds": 0.1}, "operator")
        await until(lambda: len(polled(github.calls)) >= 3)

        async def stall(call):
            if call.path.endswith("/pulls"):
                stalled.append(call)
                await go.wait()

        stalled, go, github.fault = [], asyncio.Event(), stall
        await until(lambda: stalled)
        await asyncio.sleep(0.5)
        async with story.services.db.system() as tx:
            assert await tx.fetchval("SELECT count(*) FROM pgqueuer WHERE entrypoint = 'Sweep'") == len(stalled) == 1
        go.set()
    finally:
        await second.stop()


@given(st.lists(st.lists(st.integers(-30, 200), max_size=4), max_size=8))
def test_each_comment_is_new_once_even_if_it_shows_up_a_little_late(polls):
    cursor, made, heard, latest = Cursor(since=EPOCH), [], [], EPOCH + timedelta(days=1)
    for offsets in polls:
        for at in (latest + timedelta(seconds=offset) for offset in offsets):
            made.append(ListedComment(id=len(made) + 1, body="", user=None, number=1, created_at=at, updated_at=at))
        listed = [said for said in made if said.updated_at >= cursor.since]
        heard += cursor.new(listed)
        cursor, latest = cursor.after(listed), max([latest, *(said.created_at for said in made)])
    assert heard == made
