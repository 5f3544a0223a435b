"""A reviewer that a team keeps: quiet, and clear about whose word made a check pass."""

from tests.fakes.model import Reply, submit
from tests.fakes.panel import bug, panel, rule, scripted
from tests.stories.test_earned import REFUSAL, retry_writes


def by_the_app(story, pull):
    written = sorted([*pull.comments, *pull.replies], key=lambda comment: comment["id"])
    return [c["body"].partition("\n\n<!-- quorum")[0] for c in written if c["user"]["login"] == story.github.bot]


def title(pull):
    return pull.check["output"]["title"]


async def test_a_week_on_one_pull_request(story):
    files = {
        "a.py": bug("Guard a"),
        "b.py": bug("Guard b", "p1", "b = 1 / 0"),
        "c.py": bug("Guard c", "p1", "c = 2 / 0"),
    }
    pull = await story.reviewed(files)
    [review] = pull.reviews
    assert review["body"].startswith(
        f"**Block: Guard a (F1, p0)**\n\n3 new findings at `{pull.head[:7]}`. [See the check]("
    )
    prompt = review["body"].partition("<summary>Prompt for a coding agent</summary>")[2]
    assert "F1 (p0) a.py:1: Guard a\n  With an empty cart" in prompt and "F3 (p1) c.py:1: Guard c" in prompt

    thread, slug = pull.inline[0], story.github.bot.removesuffix("[bot]")
    story.model.requests.clear()
    await pull.reply("writer", thread, "Good catch, will fix")
    await pull.reply("writer", thread, "👍")
    await pull.comment("writer", f"Thanks @{slug}!")
    await story.settled()
    assert (story.seats, by_the_app(story, pull)) == (["triage", "triage"], [])

    story.model.answer = lambda _: Reply([submit("")])
    await story.after(pull.reply("writer", thread, "Reminds me of last spring."))
    assert (story.seats, by_the_app(story, pull)) == (["lead", "triage"], [])
    story.model.answer = panel
    await story.after(pull.reply("writer", thread, "When does it fail?"))

    await story.after(pull.comment("writer", "/quorum dismiss F1 will fix in a follow-up\n/quorum defer F2 F3 not now"))
    assert by_the_app(story, pull) == [
        "It divides by zero when the cart is empty.",
        "Dismissed by writer: will fix in a follow-up",
        "Deferred by writer: not now",
        "Deferred by writer: not now",
    ]
    assert "F1 (p0) dismissed by writer" in title(pull) and "F3 (p1) deferred by writer" in title(pull)

    story.model.answer = lambda _: Reply([submit("Adds a changelog line.")])
    await story.after(pull.push({"CHANGELOG.md": "- A ratio.\n"}))
    assert "Adds a ratio to the cart." in (summary := pull.check["output"]["summary"]) and "changelog line" in summary

    story.model.answer = lambda _: Reply(status=401)
    await story.after(pull.push({"d.py": "d = 1\n"}))
    assert pull.conclusion == "action_required" and "HTTP 401" in title(pull)
    await story.after(pull.comment("maintainer", "/quorum override The provider is down, and I read it."))
    story.repo.advance({"elsewhere.py": "e = 1\n"})
    await story.after(pull.merge_base_branch())
    assert (pull.conclusion, title(pull)) == (
        "success",
        "Overridden by maintainer: The provider is down, and I read it.",
    )
    await story.after(pull.merge())
    assert (len(pull.reviews), len(by_the_app(story, pull))) == (1, 4)
    async with story.tx() as tx:
        assert not await tx.fetch("SELECT FROM lessons")


async def test_what_is_sent_late_says_only_what_is_still_true(story):
    story.github.fail("POST", "/reviews", when=REFUSAL)
    pull = await story.reviewed({"a.py": bug("Guard a"), "b.py": bug("Guard b", "p1", "b = 1 / 0")})
    await story.after(pull.comment("writer", "/quorum defer F1 Behind a flag."))
    await retry_writes(story)
    [review] = pull.reviews
    assert (
        review["body"].startswith("**Hold: F2 open, and F1 (p0) deferred by writer**")
        and "Guard a" not in review["body"]
    )

    story.github.fail("POST", "/replies", when=REFUSAL)
    await story.after(pull.reply("writer", pull.inline[0], "Does this still hold?"))
    await story.after(pull.reply("writer", pull.inline[0], "/quorum dismiss Intended."))
    await retry_writes(story)
    assert by_the_app(story, pull) == ["Dismissed by writer: Intended."]


async def test_a_second_person_has_to_clear_a_p0(story):
    pull = await story.reviewed({"a.py": bug()})
    await story.configure(second_person=True)
    await story.after(pull.comment("writer", "/quorum dismiss F1 Fine.\n/quorum defer F1 Later.\n/quorum override Go."))
    assert by_the_app(story, pull) == [
        "The settings ask that someone other than the author clears a p0, such as F1.\n\n"
        "The settings ask that someone other than the author overrides the check."
    ]
    story.model.answer = scripted(lead=[[rule("F1", "dismiss", "They are right.")], [submit("Ask a colleague.")]])
    for login in "writer", "maintainer":
        await story.after(pull.reply(login, pull.inline[0], "The caller checks for zero."))
        assert pull.conclusion == "failure" and "cannot withdraw" in story.model.requests[-1].results[0]
    await story.after(pull.reply("maintainer", pull.inline[0], "/quorum defer Behind a flag."))
    assert (pull.conclusion, title(pull)) == ("success", "Ship: F1 (p0) deferred by maintainer")


async def test_a_trial_says_what_it_found_and_what_it_did_not_read_and_never_blocks(story):
    story.repo.advance({".github/quorum.yml": "gate: never\n"})
    pull = await story.reviewed({"a.py": bug()})
    assert (pull.conclusion, title(pull)) == ("neutral", "Block: Guard the division (F1, p0)")
    assert "This is a trial, so nothing blocks the merge." in pull.reviews[0]["body"]
    story.model.answer = lambda _: Reply(status=401)
    unread = await story.reviewed({"b.py": "b = 1\n"})
    assert unread.conclusion == "neutral" and title(unread).startswith("Incomplete: ")


async def test_a_head_that_waits_to_be_asked_says_how_and_does_not_pass(story):
    story.repo.advance({".github/quorum.yml": "review_on: first_push\n"})
    pull = await story.reviewed({"a.py": "a = 1\n"})
    assert pull.conclusion == "success"
    await story.after(pull.push({"b.py": "b = 1\n"}))
    assert (pull.conclusion, story.seats) == ("action_required", []) and "comment /quorum review" in title(pull)
    await story.after(pull.comment("writer", "/quorum review"))
    assert pull.conclusion == "success"


async def test_pull_requests_are_left_out_by_title_and_by_head_branch(story):
    story.repo.advance({".github/quorum.yml": "skip_titles: [WIP]\nskip_head_branches: [release/**]\n"})
    release = await story.reviewed({"a.py": bug()}, branch="release/2.0")
    early = await story.reviewed({"b.py": bug()}, title="[wip] Add a ratio")
    assert (release.conclusion, early.conclusion, story.seats) == ("skipped", "skipped", [])
    by_app = await story.reviewed({"c.py": bug()}, title="WIP", author="updater[bot]")
    by_reader = await story.reviewed({"d.py": bug()}, title="WIP", author="reader")
    assert (by_app.conclusion, by_reader.conclusion) == ("skipped", "failure")
    await story.after(early.edit(title="Add a ratio on swipe"))
    assert early.conclusion == "failure"
