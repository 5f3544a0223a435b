"""What comes after a verdict at the same commit."""

import asyncio

from tests.fakes.model import Reply
from tests.fakes.panel import bug, panel, report, scripted
from tests.story import until

CLEAN = {"tax.py": "RATE = 0.2\n"}


async def test_resuming_takes_up_a_review_that_was_cancelled(story):
    story.model.answer = lambda _: Reply(hold=asyncio.Event())
    pull = await story.repo.open(CLEAN)
    await until(lambda: story.model.requests)
    await story.after(pull.comment("maintainer", "/quorum cancel\n/quorum pause"))
    story.model.answer = panel
    await story.after(pull.comment("maintainer", "/quorum resume"))
    assert pull.conclusion == "success"


async def test_an_override_during_a_pause_does_not_pass_a_larger_diff(story):
    start = story.repo.main
    story.repo.advance({"evil.py": bug()})
    pull = await story.reviewed(CLEAN)
    await story.after(pull.comment("maintainer", "/quorum pause"))
    await story.after(pull.push({"a.py": "a = 1\n"}))
    await story.after(pull.comment("maintainer", "/quorum override Only a constant."))
    await story.after(story.github.force_push(story.repo, start))
    assert pull.conclusion != "success", pull.check["output"]["title"]
    await story.after(pull.comment("maintainer", "/quorum resume"))
    assert pull.conclusion == "failure"


async def test_asking_for_a_level_does_not_take_back_a_full_review(story):
    pull = await story.reviewed(CLEAN)
    story.model.answer = scripted(engineer=[[report("tax.py", "RATE = 0.2")]])
    await story.after(pull.comment("maintainer", "/quorum review full\n/quorum review balanced"))
    assert (pull.conclusion, "engineer" in story.seats) == ("failure", True), story.seats


async def test_a_pull_request_that_was_paused_follows_a_later_change_of_rules(story):
    pull = await story.reviewed(CLEAN)
    await story.after(pull.comment("maintainer", "/quorum pause"))
    await story.after(pull.close())
    await story.after(pull.reopen())
    await story.after(pull.comment("maintainer", "/quorum resume"))
    assert pull.conclusion == "success"
    story.repo.advance({".github/quorum.yml": "gate: hold"})
    await story.settled()
    assert pull.conclusion == "success", pull.check["output"]["title"]
