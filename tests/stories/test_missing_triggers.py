"""Templates that do not listen for a push, or are switched off, beside one that runs."""

from tests.fakes.model import Reply
from tests.fakes.panel import panel, scripted
from tests.pipelines.drawing import define, use
from tests.pipelines.test_scripts import sandboxed  # noqa: F401

CLEAN = {"tax.py": "RATE = 0.2\n"}
ONLY_A_COMMENT = "opened note publish", "updated note"


def summary(pull):
    return pull.check["output"]["summary"]


async def test_tests_that_failed_at_the_opening_hold_the_check_until_they_pass(story, sandboxed):  # noqa: F811
    await define(story, "grep -q 0.2 tax.py")
    await use(story, "opened lint publish", alone=False)
    pull = await story.reviewed({"tax.py": "RATE = 2\n"})
    assert pull.conclusion == "action_required"
    await story.after(pull.push({"notes.txt": "Unrelated.\n"}))
    assert pull.conclusion == "action_required" and "- `lint`: failed." in summary(pull)
    await story.after(pull.push(CLEAN))
    assert pull.conclusion == "success" and "- `lint`: passed." in summary(pull)


async def test_a_template_for_the_opening_runs_at_each_push_until_it_has_succeeded_once(story):
    await use(story, "opened security publish", alone=False)
    story.model.answer = scripted(security=lambda _: Reply(status=404))
    pull = await story.reviewed(CLEAN)
    await story.after(pull.push({"a.py": "a = 1\n"}))
    assert pull.conclusion == "action_required" and "does not know" in summary(pull)

    story.model.answer = panel
    for name, runs in ("b", True), ("c", False):
        await story.after(pull.push({f"{name}.py": "x = 1\n"}))
        assert (pull.conclusion, "security" in story.seats) == ("success", runs)


async def test_the_check_says_that_the_review_is_switched_off_though_another_template_ran(story):
    await use(story, *ONLY_A_COMMENT)
    pull = await story.reviewed(CLEAN)
    assert pull.conclusion == "action_required" and "pr_review is switched off" in pull.check["output"]["title"]
    assert "Settings, Pipeline templates" in summary(pull) and "To read what is missing" not in summary(pull)


async def test_the_check_says_that_the_review_does_not_listen_for_pushes_though_another_template_ran(story):
    await use(story, "opened panel join publish", name="pr_review", alone=False, seen=1)
    await use(story, *ONLY_A_COMMENT, alone=False)
    pull = await story.reviewed(CLEAN)
    assert pull.conclusion == "success"
    await story.after(pull.push({"a.py": "a = 1\n"}))
    assert pull.conclusion == "action_required" and "pr_review" in pull.check["output"]["title"]
    assert "PR updated" in summary(pull) and "Settings, Pipeline templates" in summary(pull)
