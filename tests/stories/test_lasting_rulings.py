"""What later pushes, rulings and merges do to a ruling."""

import asyncio

import pytest

from tests.fakes.model import Reply, submit
from tests.fakes.panel import bug, panel, report, rule, scripted, to_verify
from tests.story import until

LINE = "ratio = total / 0"


def confirms_all(request):
    return Reply([*(rule(each) for each in to_verify(request)), submit()])


@pytest.mark.parametrize("how", ["reply", "push"])
async def test_a_withdrawn_p0_returns_when_the_guard_that_disproved_it_is_taken_back(story, how):
    pull = await story.reviewed({"a.py": bug(), "guard.py": "assert count\n"})
    story.model.answer = scripted(lead=[[rule("F1", "dismiss", "guard.py checks the count.")], [submit("Right.")]])
    if how == "reply":
        await story.after(pull.reply("writer", pull.inline[0], "guard.py checks for zero first."))
    else:
        await story.after(pull.push({"b.py": "b = 1\n"}))
    assert pull.conclusion == "success"
    story.model.answer = scripted(engineer=[[report("a.py", LINE), submit()]], lead=confirms_all)
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"


async def test_a_dismissed_remainder_does_not_clear_the_whole_p0(story):
    story.repo.advance({".github/quorum.yml": "second_person: true\n"})
    pull = await story.reviewed({"a.py": bug()})
    rest = {"title": "Guard the export too", "body": "Only the export still divides.", "priority": "p2"}
    story.model.answer = scripted(lead=[[rule("F1", **rest), submit()]])
    await story.after(pull.push({"guard.py": "assert count\n"}))
    story.model.answer = panel
    await story.after(pull.comment("maintainer", "/quorum defer F1 The export is rarely used."))
    assert pull.conclusion == "success"
    story.model.answer = scripted(engineer=[[report("a.py", LINE), submit()]], lead=confirms_all)
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure" and "Closed because" not in story.model.requests[-1].text


async def test_a_duplicate_in_another_file_does_not_go_away_with_its_original(story):
    story.model.answer = scripted(lead=[[rule("F1"), rule("F2", "duplicate", of="F1"), submit()]])
    pull = await story.reviewed({"a.py": bug(), "b.py": bug()})
    story.model.answer = panel
    await story.after(pull.push({"a.py": "ratio = 1\n"}))
    assert pull.conclusion == "failure"


async def test_a_new_fault_does_not_go_away_with_a_fixed_one_after_the_lead_failed(story):
    pull = await story.reviewed({"a.py": bug()})
    story.model.answer = scripted(
        engineer=[[report("a.py", LINE, "Call total first"), submit()]],
        lead=lambda r: Reply(status=404) if r.turn else Reply([rule("F2")]),
    )
    await story.after(pull.push({"b.py": "b = 1\n"}))
    story.model.answer = scripted(lead=[[rule("F1", "fixed"), submit()], [rule("F2"), submit()]])
    await story.after(pull.rerun())
    assert pull.conclusion == "failure"


@pytest.mark.parametrize("how", ["confirm", "duplicate"])
async def test_a_thread_is_told_when_its_p2_becomes_a_p0(story, how):
    pull = await story.reviewed({"a.py": bug("Name the ratio", "p2")})
    if how == "confirm":
        story.model.answer = scripted(lead=[[rule("F1", priority="p0"), submit()]])
        await story.after(pull.push({"b.py": "import a\n"}))
    else:
        story.model.answer = scripted(lead=[[rule("F1"), rule("F2", "duplicate", of="F1"), submit()]])
        await story.after(pull.push({"b.py": bug("Every checkout crashes", code="import a")}))
    assert pull.conclusion == "failure"
    assert any("p0" in each["body"] for each in (*pull.inline, *pull.replies))


async def test_a_folded_finding_gets_its_comment_when_it_turns_serious_at_another_level(story):
    story.repo.advance({".github/quorum.yml": "level: light\n"})
    pull = await story.reviewed({"a.py": bug(priority="p2")})
    assert not pull.inline
    story.repo.advance({".github/quorum.yml": "level: auto\n"})
    await story.settled()
    story.model.answer = scripted(lead=[[rule("F1", priority="p0"), submit()]])
    await story.after(pull.push({"b.py": "import a\n"}))
    assert pull.inline


async def test_the_lead_cannot_call_a_guarded_p0_fixed_at_the_commit_where_it_confirmed_it(story):
    story.repo.advance({".github/quorum.yml": "second_person: true\n"})
    pull = await story.reviewed({"a.py": bug()})
    await story.after(pull.push({"b.py": "b = 1\n"}))
    story.model.answer = scripted(lead=[[rule("F1", "fixed"), submit()]])
    await story.after(pull.press("full"))
    assert pull.conclusion == "failure"


async def merge_with_late_webhook(story, pull):
    """The push to main is handled before the event that says the pull request was merged."""
    repo, before = story.repo, story.repo.main
    group = repo.queue.get(pull)
    pull.merge_commit = group["head_sha"] if group else repo.history.merge(before, pull.head, pull.merge_message)
    pull.closed_at = story.github.timestamp()
    repo.set_branch("main", pull.merge_commit)
    repo.announce_push("main", before)


async def test_the_group_behind_a_merged_change_of_guidelines_is_not_failed(story):
    first, second = await story.reviewed({"AGENTS.md": "Use decimals.\n"}), await story.reviewed({"b.py": "b = 1\n"})
    sha = await story.after(story.repo.enqueue(first, second))
    await merge_with_late_webhook(story, first)
    await until(lambda: len(first.checks) > 1)
    await story.after(first.close())
    runs = [(run["conclusion"], run["output"]["title"]) for run in story.repo.checks(sha)]
    assert runs[-1][0] == "success"


async def test_a_thorough_review_that_is_interrupted_still_gives_the_second_opinion(story):
    story.repo.advance({".github/quorum.yml": "level: thorough\n"})
    story.model.answer = scripted(
        lead=lambda r: Reply([submit()], hold=asyncio.Event()) if r.turn else Reply([rule("F1", "dismiss")])
    )
    pull = await story.repo.open({"a.py": bug()})
    await until(lambda: story.seats.count("lead") == 2)
    story.model.answer = panel
    await story.after(pull.push({"b.py": "b = 1\n"}))
    assert pull.conclusion == "failure"


@pytest.mark.parametrize("name", ["gen/cart.py", "logo.png"])
async def test_an_ignored_file_fixes_and_unfixes(story, name):
    story.repo.advance({".github/quorum.yml": "ignore: ['gen/**']\n"})
    content = "Cart = 1\n" if name.endswith("py") else b"\x89PNG\r\n\x1a\n\0\0\0"
    pull = await story.reviewed({"a.py": bug(f"Add {name}", code=f"load('{name}')")})
    story.model.answer = scripted(lead=[[rule("F1", "fixed"), submit()]])
    await story.after(pull.push({name: content}))
    assert pull.conclusion == "success"
    story.model.answer = panel
    await story.after(pull.push({name: None}))
    assert pull.conclusion == "failure"


async def test_a_lowered_p0_is_whole_again_when_the_guard_is_taken_back(story):
    pull = await story.reviewed({"a.py": bug(), "guard.py": "assert count\n"})
    story.model.answer = scripted(lead=[[rule("F1", priority="p2", reason="guard.py")], [submit("Right.")]])
    await story.after(pull.reply("writer", pull.inline[0], "guard.py checks for zero first."))
    assert pull.conclusion == "success"
    story.model.answer = panel
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"


async def test_dismissing_on_a_merged_pull_request_after_a_change_of_rules_does_not_fail_it(story):
    first = await story.reviewed({"AGENTS.md": "Use decimals.\n", "a.py": bug(priority="p2")})
    second = await story.reviewed({"b.py": "b = 1\n"})
    sha = await story.after(story.repo.enqueue(first, second))
    await story.after(first.merge())
    await story.after(first.comment("maintainer", "/quorum dismiss F1 Intended."))
    runs = [(run["conclusion"], run["output"]["title"]) for run in story.repo.checks(sha)]
    assert (first.conclusion, runs[-1][0]) == ("success", "success")


async def test_a_withdrawn_p0_returns_when_a_push_deletes_the_bases_guard(story):
    story.repo.advance({"guard.py": "assert count\n"})
    pull = await story.reviewed({"a.py": bug()})
    story.model.answer = scripted(lead=[[rule("F1", "dismiss", "guard.py checks the count.")], [submit("Right.")]])
    await story.after(pull.reply("writer", pull.inline[0], "guard.py checks for zero first."))
    assert pull.conclusion == "success"
    story.model.answer = scripted(engineer=[[report("a.py", LINE), submit()]], lead=confirms_all)
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"


async def test_a_thread_hears_nothing_of_a_duplicate_that_awaits_the_lead(story):
    pull = await story.reviewed({"a.py": bug(), "b.py": bug()})
    story.model.answer = scripted(lead=[[rule("F1"), rule("F2", "duplicate", of="F1"), submit()]])
    await story.after(pull.push({"c.py": "c = 1\n"}))

    def fixes_all(request):
        return Reply([*(rule(each, "fixed") for each in to_verify(request)), submit()])

    story.model.answer = scripted(lead=fixes_all)
    await story.after(pull.push({"guard.py": "assert count\n"}))
    said = [each["body"] for each in pull.replies]
    assert not any("is-proposed" in body for body in said), said


@pytest.mark.parametrize("how", ["at a push", "at a reply and again at a push"])
async def test_a_p0_lowered_at_a_push_is_whole_again_when_the_guard_is_taken_back(story, how):
    pull = await story.reviewed({"a.py": bug(), "guard.py": "assert count\n", "b.py": "b = 0\n"})
    story.model.answer = scripted(lead=[[rule("F1", priority="p2", reason="guard.py")], [submit("Right.")]])
    if "reply" in how:
        await story.after(pull.reply("writer", pull.inline[0], "guard.py checks for zero first."))
    await story.after(pull.push({"b.py": "b = 1\n"}))
    assert pull.conclusion == "success"
    story.model.answer = panel
    await story.after(pull.push({"guard.py": None}))
    assert pull.conclusion == "failure"


@pytest.mark.parametrize("ruling", [{"ruling": "dismiss"}, {"priority": "p2"}], ids=["withdrawn", "lowered"])
async def test_the_lead_is_reminded_why_it_took_back_a_p0_and_the_thread_hears_it_once(story, ruling):
    pull = await story.reviewed({"a.py": bug()})
    story.model.answer = scripted(lead=[[rule("F1", reason="Only admins get here.", **ruling)], [submit("Right.")]])
    await story.after(pull.reply("writer", pull.inline[0], "Nobody can reach that."))
    said = len(pull.replies)
    for name in "b.py", "c.py":
        await story.after(pull.push({name: "b = 1\n"}))
        assert "because: Only admins get here." in story.model.requests[-1].text
        assert (pull.conclusion, len(pull.replies)) == ("success", said)
