"""Templates that start after a pull request's first review, or come to apply to it later."""

import pytest

from app.review.actions import pipeline_actions
from app.review.round import schedules
from app.review.workspace import template_actions
from tests.fakes.model import Reply
from tests.fakes.panel import bug, report, scripted
from tests.pipelines.drawing import act, runs_of, use

CLEAN = {"tax.py": "RATE = 0.2\n"}
RISKY = {"filters": {"labels": ["risky"]}}
MAIN = {"filters": {"branches": ["main"]}}
ONLY_AUTH = {"paths": ["src/auth/**"]}
FINDS = scripted(security=[[report("tax.py", "RATE = 0.2", "Check the tenant")]])


def said(pull):
    return pull.conclusion, pull.check["output"]["summary"][:500]


async def fire_schedule(story):
    job = schedules.ScheduleFired(
        workspace_id=story.repo.installation_id, template="own", trigger="nightly", at="2027-01-05T03:00:00Z"
    )
    await story.after(schedules.fire(story.services.db, job))


@pytest.mark.parametrize("cause", ["switched on", "label", "schedule"])
async def test_a_template_whose_condition_says_no_leaves_an_earned_check_alone(story, cause):
    trigger = "nightly" if cause == "schedule" else "opened"
    opened = RISKY if cause == "label" else {}
    await use(story, f"{trigger} gate:yes security publish", alone=False, gate=ONLY_AUTH, opened=opened)
    await act(story, template_actions.switch, "own", cause != "switched on")
    pull = await story.reviewed(CLEAN)
    assert pull.conclusion == "success"
    if cause == "schedule":
        await fire_schedule(story)
    elif cause == "label":
        await story.after(pull.label("risky"))
    else:
        await act(story, template_actions.switch, "own", True)
    assert pull.conclusion == "success", said(pull)


@pytest.mark.parametrize("trigger", ["manual", "nightly"])
@pytest.mark.parametrize("cause", ["full review", "new rules"])
async def test_a_reviewer_step_that_succeeded_does_not_hold_the_check_for_good(story, trigger, cause):
    await use(story, f"{trigger} security publish", alone=False)
    pull = await story.reviewed(CLEAN)
    if trigger == "manual":
        await act(story, pipeline_actions.start, (await story.space(pull)).id, "own", "manual", {})
    else:
        await fire_schedule(story)
    assert (story.seats, pull.conclusion) == (["security"], "success")
    if cause == "full review":
        await story.after(pull.comment("maintainer", "/quorum review full"))
    else:
        story.repo.advance({"AGENTS.md": "Prices are in cents.\n"})
        await story.settled()
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert pull.conclusion == "success", said(pull)


async def test_an_asked_reviewer_reads_again_though_no_template_has_a_panel(story):
    await use(story, "opened qa publish", "updated qa")
    pull = await story.reviewed(CLEAN)
    await story.after(pull.comment("maintainer", "/quorum review security"))
    assert pull.conclusion == "success"
    await story.after(pull.comment("maintainer", "/quorum review full"))
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert pull.conclusion == "success", said(pull)


@pytest.mark.parametrize("when", ["ready", "draft", "paused", "closed", "with a push"])
async def test_a_label_fires_its_trigger_whenever_it_was_added(story, when):
    await use(story, "opened security publish", alone=False, opened=RISKY)
    story.model.answer = FINDS
    pull = await story.reviewed(CLEAN)
    await story.after(pull.push({"a.py": "a = 1\n"}))
    before, after = {
        "draft": (pull.convert_to_draft, pull.ready),
        "closed": (pull.close, pull.reopen),
        "paused": (lambda: pull.comment("writer", "/quorum pause"), lambda: pull.comment("writer", "/quorum resume")),
    }.get(when, (None, None))
    if before:
        await story.after(before())
    if when == "with a push":  # both have happened by the time that Quorum reads the pull request
        story.github.hold = True
        await pull.push({"b.py": "b = 1\n"})
        story.github.hold = False
    await story.after(pull.label("risky"))
    if after:
        await story.after(after())
    assert (pull.conclusion, len(await runs_of(story, pull))) == ("failure", 1)


@pytest.mark.parametrize("when", ["ready", "draft", "with a push"])
async def test_a_template_for_the_trunk_runs_however_a_pull_request_was_retargeted(story, when):
    await use(story, "opened security publish", alone=False, opened={"filters": {"branches": ["main"]}})
    story.model.answer = FINDS
    story.repo.advance({"side.py": "s = 1\n"}, "side")
    pull = await story.reviewed(CLEAN, base="side")
    if when == "draft":
        await story.after(pull.convert_to_draft())
    if when == "with a push":
        story.github.hold = True
        await pull.push({"b.py": "b = 1\n"})
        story.github.hold = False
    await story.after(pull.retarget("main"))
    if when == "draft":
        await story.after(pull.ready())
    assert (pull.conclusion, len(await runs_of(story, pull))) == ("failure", 1)


async def test_a_label_fires_its_trigger_though_the_template_has_run_from_another(story):
    await use(story, "opened note publish", "updated security publish", alone=False, updated=RISKY)
    story.model.answer = FINDS
    pull = await story.reviewed(CLEAN)
    await story.after(pull.push({"a.py": "a = 1\n"}))
    await story.after(pull.label("risky"))
    assert pull.conclusion == "failure"


async def test_each_trigger_whose_filter_matches_fires(story):
    def labelled(name):
        return {"type": "trigger", "event": "ExternalPrDetected", "filters": {"labels": [name]}}

    paths = "slow performance publish", "risky security publish"
    await use(story, *paths, alone=False, slow=labelled("slow"), risky=labelled("risky"))
    story.model.answer = FINDS
    pull = await story.reviewed(CLEAN, labels=["slow", "risky"])
    assert (pull.conclusion, "security" in story.seats) == ("failure", True)


async def test_a_step_that_failed_at_the_opening_is_not_cleared_by_a_push_down_another_route(story):
    await use(story, "opened security panel publish", "updated panel", name="pr_review", alone=False, seen=1)
    story.model.answer = scripted(security=lambda _: Reply(status=404))
    pull = await story.reviewed(CLEAN)
    assert pull.conclusion == "action_required"
    await story.after(pull.push({"notes.txt": "Unrelated.\n"}))
    assert pull.conclusion == "action_required"


async def test_a_new_template_with_a_branch_filter_leaves_an_older_check_alone(story):
    pull = await story.reviewed({"ratio.py": bug()})
    await story.after(pull.push({"a.py": "a = 1\n"}))
    await use(story, "opened security publish", alone=False, opened=MAIN)
    await story.after(pull.comment("maintainer", "/quorum dismiss F1 It cannot be zero."))
    assert pull.conclusion == "success", said(pull)


async def test_a_new_opening_template_does_not_greet_older_pull_requests(story):
    pull = await story.reviewed(CLEAN)
    await use(story, "opened note publish", alone=False, opened=MAIN)
    await story.after(pull.push({"a.py": "a = 1\n"}))
    assert len(await runs_of(story, pull)) == 0


async def test_new_rules_are_applied_after_a_pull_request_was_ready_again(story):
    await use(story, "opened panel publish")
    pull = await story.reviewed(CLEAN)
    await story.after(pull.convert_to_draft())
    await story.after(pull.ready())
    story.repo.advance({"AGENTS.md": "Prices are in cents.\n"})
    await story.settled()
    assert pull.conclusion == "success", said(pull)


async def test_a_full_review_passes_after_a_pull_request_was_ready_again(story):
    await use(story, "opened panel publish", "updated qa publish")
    pull = await story.reviewed(CLEAN)
    await story.after(pull.convert_to_draft())
    await story.after(pull.ready())
    await story.after(pull.comment("maintainer", "/quorum review full"))
    await story.after(pull.comment("maintainer", "/quorum review"))
    assert pull.conclusion == "success", said(pull)


async def test_a_template_switched_on_during_a_draft_runs_when_it_is_ready(story):
    await use(story, "opened security publish", alone=False)
    await act(story, template_actions.switch, "own", False)
    story.model.answer = FINDS
    pull = await story.reviewed(CLEAN)
    await story.after(pull.convert_to_draft())
    await act(story, template_actions.switch, "own", True)
    await story.after(pull.ready())
    assert pull.conclusion == "failure", said(pull)


async def test_a_label_fires_the_update_trigger_that_shares_a_step_with_the_opening(story):
    await use(story, "opened security publish", "updated security", alone=False, updated=RISKY)
    pull = await story.reviewed({"a.py": "a = 1\n"})
    story.model.answer = FINDS
    await story.after(pull.push(CLEAN))
    await story.after(pull.label("risky"))
    assert pull.conclusion == "failure", said(pull)


async def test_a_label_fires_the_opening_trigger_that_shares_a_step_with_updates(story):
    await use(story, "opened security publish", "updated security", alone=False, opened=RISKY)
    story.model.answer = FINDS
    pull = await story.reviewed(CLEAN)
    await story.after(pull.label("risky"))
    assert pull.conclusion == "failure", said(pull)


async def test_a_label_fires_no_update_trigger_before_an_update(story):
    again = {"type": "comment", "text": "New commits on a risky change."}
    await use(
        story, "opened note publish", "updated again publish", alone=False, opened=RISKY, updated=RISKY, again=again
    )
    pull = await story.reviewed(CLEAN)
    await story.after(pull.label("risky"))
    assert [run.event for run in await runs_of(story, pull)] == ["ExternalPrDetected"]


async def test_an_opening_that_ran_is_not_repeated_for_a_second_label(story):
    def labelled(name):
        return {"type": "trigger", "event": "ExternalPrDetected", "filters": {"labels": [name]}}

    await use(
        story, "slow security publish", "risky security", alone=False, slow=labelled("slow"), risky=labelled("risky")
    )
    pull = await story.reviewed(CLEAN, labels=["risky"])
    await story.after(pull.label("slow"))
    await story.after(pull.push({"a.py": "a = 1\n"}))
    assert len(await runs_of(story, pull)) == 1


async def test_a_panel_that_a_label_started_reads_again_in_a_full_review(story):
    await use(story, "opened panel publish", "updated qa publish", opened=RISKY)
    pull = await story.after(story.repo.open(CLEAN))
    await story.after(pull.push({"a.py": "a = 1\n"}))
    await story.after(pull.label("risky"))
    story.model.requests.clear()
    await story.after(pull.comment("maintainer", "/quorum review full"))
    assert (pull.conclusion, story.seats) == ("success", ["engineer", "qa"])


async def test_editing_a_template_that_a_label_fired_leaves_an_older_check_alone(story):
    await use(story, "opened security publish", alone=False, opened=RISKY)
    pull = await story.reviewed({"ratio.py": bug()})
    await story.after(pull.label("risky"))
    await story.after(pull.push({"a.py": "a = 1\n"}))
    await use(story, "opened security publish", "opened qa publish", alone=False, opened=RISKY, seen=1)
    await story.after(pull.comment("maintainer", "/quorum dismiss F1 It cannot be zero."))
    assert pull.conclusion == "success", said(pull)
