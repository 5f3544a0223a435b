"""A serious finding that the lead lowered or withdrew, at later pushes."""

import pytest

from tests.fakes.model import submit
from tests.fakes.panel import bug, panel, report, rule, scripted
from tests.stories.test_lasting_rulings import LINE, confirms_all


def lowers(priority="p2", **more):
    return scripted(lead=[[rule("F1", priority=priority, reason="Only admins get here.", **more)], [submit("Right.")]])


@pytest.mark.parametrize("lowered_again", [False, True])
async def test_a_maintainers_dismissal_outlasts_an_unrelated_edit(story, lowered_again):
    readme = {"README.md": "Shop\n"}
    pull = await story.reviewed({"a.py": bug()} | ({} if lowered_again else readme))
    story.model.answer = lowers("p1")
    await story.after(pull.reply("writer", pull.inline[0], "Only admins get here."))
    if lowered_again:
        await story.after(pull.push(readme))
    story.model.answer = panel
    await story.after(pull.comment("maintainer", "/quorum dismiss F1 It cannot be zero."))
    assert pull.conclusion == "success"
    await story.after(pull.push({"README.md": "Our shop\n"}))
    assert pull.conclusion == "success"


async def test_a_lowered_and_deferred_p0_returns_when_it_is_reported_again(story):
    pull = await story.reviewed({"a.py": bug(), "guard.py": "assert count\n"})
    story.model.answer = scripted(lead=[[rule("F1", priority="p2", reason="guard.py")], [submit("Right.")]])
    await story.after(pull.reply("writer", pull.inline[0], "guard.py checks for zero first."))
    story.model.answer = panel
    await story.after(pull.comment("maintainer", "/quorum defer F1 The rest is minor."))
    assert pull.conclusion == "success"
    story.model.answer = scripted(engineer=[[report("a.py", LINE), submit()]], lead=confirms_all)
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"


async def test_what_remains_of_a_partly_fixed_p0_is_kept_at_an_unrelated_push(story):
    pull = await story.reviewed({"a.py": bug()})
    story.model.answer = lowers(title="Guard the export too", body="Only the export still divides.")
    await story.after(pull.push({"guard.py": "assert count\n"}))
    said = [each["body"] for each in pull.replies]
    story.model.answer = lowers()
    await story.after(pull.push({"README.md": "Shop\n"}))
    shown = "Only the export" in story.model.requests[-1].text
    assert (shown, [each["body"] for each in pull.replies][len(said) :]) == (True, [])


async def test_the_lead_is_not_told_to_lower_a_p0_for_a_reason_that_it_has_since_rejected(story):
    pull = await story.reviewed({"a.py": bug(), "guard.py": "assert admin\n"})
    story.model.answer = lowers()
    await story.after(pull.reply("writer", pull.inline[0], "Only admins get here."))
    story.model.answer = panel
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"
    story.repo.advance({".github/quorum.yml": "instructions: Admins count as users.\n"})
    await story.settled()
    await story.after(pull.press("full"))
    assert "Lowered because" not in story.model.requests[-1].text


async def test_a_reopened_p2_can_be_lowered_again(story):
    pull = await story.reviewed({"a.py": bug()})
    story.model.answer = lowers()
    await story.after(pull.reply("writer", pull.inline[0], "Only admins get here."))
    story.model.answer = panel
    await story.after(pull.comment("maintainer", "/quorum defer F1 Later."))
    await story.after(pull.comment("maintainer", "/quorum reopen F1"))
    assert pull.conclusion == "success"
    story.model.answer = lowers()
    await story.after(pull.push({"README.md": "Shop\n"}))
    assert pull.conclusion == "success"


async def test_a_p0_that_nobody_saw_can_be_withdrawn_again_under_second_person(story):
    story.repo.advance({".github/quorum.yml": "second_person: true\n"})
    story.model.answer = scripted(lead=[[rule("F1")], [rule("F1", "dismiss", "I misread it."), submit()]])
    pull = await story.reviewed({"a.py": bug()})
    assert (pull.conclusion, pull.inline) == ("success", [])
    story.model.answer = scripted(lead=[[rule("F1", "dismiss", "I misread it."), submit()]])
    await story.after(pull.push({"README.md": "Shop\n"}))
    assert (pull.conclusion, len(pull.inline)) == ("success", 0)


async def test_a_p2_that_was_reworded_then_raised_then_lowered_is_whole_again(story):
    pull = await story.reviewed({"a.py": bug(priority="p2"), "guard.py": "assert count\n"})
    story.model.answer = scripted(lead=[[rule("F1", body="The export divides too."), submit()]])
    await story.after(pull.push({"export.py": "import a\n"}))
    story.model.answer = scripted(lead=[[rule("F1", priority="p0"), submit()]])
    await story.after(pull.push({"b.py": "import a\n"}))
    assert pull.conclusion == "failure"
    story.model.answer = lowers()
    await story.after(pull.reply("writer", pull.inline[0], "guard.py checks first."))
    assert pull.conclusion == "success"
    story.model.answer = panel
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"


async def test_a_lowered_p0_that_became_a_duplicate_is_whole_again(story):
    pull = await story.reviewed({"a.py": bug(), "b.py": bug("Name it", "p2"), "guard.py": "assert count\n"})
    numbers = {"F1": rule("F1", priority="p2", reason="guard.py"), "F2": rule("F2")}
    story.model.answer = scripted(lead=[list(numbers.values()), [rule("F1", "duplicate", of="F2"), submit()]])
    await story.after(pull.push({"c.py": "c = 1\n"}))
    assert pull.conclusion == "success"
    story.model.answer = panel
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"
