"""Templates that come to apply to a pull request after it was opened."""

from app.review.workspace import template_actions
from tests.fakes.panel import bug
from tests.pipelines.drawing import act, installed, runs_of, use

CLEAN = {"tax.py": "RATE = 0.2\n"}


async def test_what_was_opened_or_pushed_while_a_template_was_off_is_read_once_it_is_on(story):
    read, pushed = await story.reviewed(CLEAN), await story.reviewed({"a.py": "a = 1\n"})
    await act(story, template_actions.switch, "pr_review", False)
    await pushed.push({"b.py": "b = 1\n"})
    draft, closed = await story.repo.open({"c.py": bug()}, draft=True), await story.reviewed({"d.py": bug()})
    await closed.close()
    opened = await story.reviewed({"e.py": bug()})
    assert (opened.conclusion, pushed.conclusion) == ("action_required", "action_required")
    assert all("pr_review is switched off" in pull.check["output"]["title"] for pull in (opened, pushed))

    for enabled in True, False, True:
        await act(story, template_actions.switch, "pr_review", enabled)
        assert (opened.conclusion, pushed.conclusion) == ("failure", "success")
        started = [len(await runs_of(story, pull, "pr_review")) for pull in (read, pushed, draft, closed, opened)]
        assert started == [1, 2, 0, 0, 1]


async def test_a_template_catches_up_beside_another_but_not_on_what_is_older_than_itself(story):
    older = await story.reviewed(CLEAN)
    await use(story, "opened security publish", alone=False)
    await act(story, template_actions.switch, "own", False)
    missed = await story.reviewed({"a.py": "a = 1\n"})
    await story.after(missed.push({"b.py": "b = 1\n"}))
    await act(story, template_actions.switch, "own", True)
    assert (story.seats, missed.conclusion, await runs_of(story, older)) == (["security"], "success", [])


async def test_a_check_that_waits_for_a_template_is_taken_up_by_a_new_one(story):
    await installed(story)
    await act(story, template_actions.switch, "pr_review", False)
    pull = await story.reviewed(CLEAN)
    await story.after(use(story, "opened qa publish"))
    assert (story.seats, pull.conclusion) == (["qa"], "success")


async def test_a_label_that_is_added_later_fires_its_trigger_once(story):
    await use(story, "opened security publish", alone=False, opened={"filters": {"labels": ["risky"]}})
    pull, while_off = await story.reviewed(CLEAN), await story.reviewed({"a.py": "a = 1\n"})
    await story.after(pull.label("Risky"))
    assert (story.seats, pull.conclusion) == (["security"], "success")
    await story.after(pull.label("docs"))
    assert len(await runs_of(story, pull)) == 1

    await act(story, template_actions.switch, "own", False)
    await story.after(while_off.label("risky"))
    await act(story, template_actions.switch, "own", True)
    assert len(await runs_of(story, while_off)) == 1
