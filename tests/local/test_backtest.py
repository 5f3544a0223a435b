"""`quorum backtest`, on a small history."""

import json

import pytest

from app.local.backtest import running, scores
from app.local.backtest.cases import History, Selection
from app.source.git.clone import Clone
from tests.fakes.model import Reply, submit
from tests.fakes.panel import bug, scripted
from tests.local.conftest import QUORUM, program, quorum


def land(work, message, **files):
    sha = work.commit(work.git("rev-parse", "HEAD"), {f"{name}.py": text for name, text in files.items()}, message)
    work.git("reset", "--hard", sha)
    return sha


def judge(request):
    caught = "[F1]" in request.text
    ruling = {"ruling": "caught" if caught else "missed", "findings": ["F1"] * caught, "reason": "It <b>divides</b>."}
    return Reply([("rule_on_defect", ruling), submit()])


@pytest.fixture
def past(unstarted, boot, work):
    unstarted.model.answer = scripted(judge=judge)
    land(work, "Add a ratio (#1)", ratio=bug())
    tax = land(work, "Add tax (#2)", tax="RATE = 20\n")
    land(work, "Guard it (#3)\n\nThis regressed in #1.", ratio="ratio = 'LATER'\n")
    land(work, f"Use a fraction (#4)\n\nFixes: {tax[:10]}", tax="RATE = 0.2  # LATER\n")
    return unstarted


async def test_only_a_commit_that_is_named_as_a_cause_is_a_regression(work):
    work.git("remote", "add", "origin", "git@github.com:acme/shop.git")
    messages = {
        "Fixes: {sha}": True,
        "Fix the parsing of comments and whitespace\n\nFixes: {sha}": True,
        "Fixes: 0123abc, {sha}": True,
        'Fixes: 0123abc ("Add it, or not"), 4567def and {sha} ("Add")': True,
        "Broken by #998 and #{number}.": True,
        "#{number} and #998 broke the cart": True,
        "#998 broke #{number}": False,
        "It was broken\nby commit {sha}.": True,
        "A regression from https://github.com/acme/shop/pull/{number}/files": True,
        "#{number} accidentally broke the cart": True,
        'Revert "Add"\n\nThis reverts commit {sha}.': True,
        "Reverts acme/shop#{number}, since it crashes.": True,
        "This reverts commit {sha}.\n\nWe no longer need it.": False,
        "Fix the total\n\nIntroduced in #{number}.": True,
        "Fix completion of the syntax introduced in #{number}": False,
        "Fixes #{number}": False,
        "Add a regression test for #{number}": False,
        "A regression from rust-lang/cargo#{number}": False,
        "Unused since {sha}": False,
    }
    causes = {}
    for number, message in enumerate(messages, 1):
        causes[sha := land(work, f"Add (#{number})", cart=f"total = {number}\n")] = message
        land(work, message.format(sha=sha[:9], number=number), cart=f"total = -{number}\n")
    guessed = land(work, "Round", cart="total = round(1)\n")
    fix = land(work, "Fix the rounding", cart="total = round(1, 2)\n")
    history = await History.read(await Clone.at(work.path), "HEAD")
    assert {causes[case.head] for case in await history.regressions(False)} == set(filter(messages.get, messages))
    [case] = [case for case in await history.regressions(True) if case.head == guessed]
    assert [(defect.fixed_by, defect.sure) for defect in case.defects] == [(fix, False)]


async def test_direct_commits_are_no_pull_requests_and_an_empty_list_suggests_blame(work):
    async def merges():
        return (await History.read(await Clone.at(work.path), "HEAD")).merges()

    land(work, "Bump the version", cart="total = 1\n")
    assert (await merges()).guessed
    land(work, "Add tax (#1)", cart="total = 2\n")
    found = await merges()
    assert ([case.title for case in found.cases], found.direct_commits, found.guessed) == (["Add tax (#1)"], 1, False)
    status, out, error = await quorum(work, "backtest", "--list")
    assert (status, out) == (0, "[]\n") and "--blame" in error


async def backtest(boot, file=None, merges=0, levels=("light",), budget=None):
    plan = running.Plan(Selection("HEAD", file, False, None, merges), [], list(levels), None, budget, jobs=1, ask=False)
    return await running.backtest(boot, plan)


async def test_each_level_is_scored_with_nothing_later_in_reach_and_is_paid_for_once(past, boot, work, tmp_path):
    (file := tmp_path / "cases.json").write_text("\ufeff" + (await quorum(work, "backtest", "--list"))[1], "utf-8")
    command = "backtest", "--cases", str(file), "--merges", "1", "--level", "light", "--level", "balanced"
    status, out, error = await quorum(work, *command, typed="y\n")
    assert status == 0 and "6 of 6 reviews are still to do, for roughly $" in error and out.count("1 of 2 (50%)") == 2
    assert not [r for r in past.model.requests if r.seat != "judge" and "LATER" in r.text and "(#4)" not in r.text]
    page = (work.path / "quorum-backtest/report.html").read_text()
    assert "A model did the judging" in page and "It &lt;b&gt;divides" in page and "+RATE = 0.2" in page
    assert "light: caught</span>" in page and "balanced: missed</span>" in page
    assert not work.git("status", "--short")

    past.model.requests.clear()
    summary = (await backtest(boot, file, 1, ["light", "balanced"]))["summary"]
    rows = [(row["level"], row["caught"], row["defects"], row["merges"]) for row in summary]
    assert (past.model.requests, rows) == ([], [("light", 1, 2, 1), ("balanced", 1, 2, 1)])


async def test_a_finding_with_no_comment_catches_nothing_and_a_repeated_run_is_priced_once(past, boot, work):
    minor = land(work, "Add a share (#5)", share=bug(priority="p3"))
    land(work, f"Guard the share (#6)\n\nFixes: {minor}", share="share = 0\n")
    plan = running.Plan(Selection("HEAD", None, False, 1, 0), [], ["light"], None, None, jobs=1, ask=False)
    past.model.answer = scripted(judge=judge, lead=lambda _: Reply(text="Hello!"))
    assert (await running.backtest(boot, plan))["unfinished"] == 1
    past.model.answer = scripted(judge=judge)
    [review] = (await running.backtest(boot, plan))["reviews"]
    assert [finding["comment"] for finding in review["findings"]] == [False]
    assert (review["defects"][0]["ruling"], review["calls"]) == ("missed", 2)


async def test_nothing_is_spent_without_a_yes(past, work):
    status, _, error = await quorum(work, "backtest", "--limit", "1", "--merges", "0")
    assert (status, past.model.requests) == (2, []) and "Pass --yes" in error
    as_under_nohup = '"$0" backtest --limit 1 --merges 0 0>/dev/null'  # its input cannot be read
    status, _, error = await program(work.path, "sh", "-c", as_under_nohup, QUORUM)
    assert (status, past.model.requests) == (2, []) and "Pass --yes" in error


async def test_a_run_that_its_budget_stops_goes_on_at_the_next_call(past, boot):
    def dear(request):
        reply = scripted(judge=judge)(request)
        return Reply([*reply.calls[:-1], submit("So it goes. " * 100_000)]) if request.seat == "engineer" else reply

    past.model.answer = dear
    assert ((await backtest(boot, budget=1))["unfinished"], past.seats) == (2, ["engineer"])
    assert ((await backtest(boot))["unfinished"], past.seats) == (0, ["engineer", "engineer", "judge", "judge", "lead"])


def test_what_is_no_defect_is_left_out_of_every_row_and_an_interval_is_wilsons():
    def review(model, head, ruling):
        defects = [{"fixed_by": "f", "description": "", "ruling": ruling}]
        same = {"asked_level": "light", "base": "b", "verdict": "ship", "dollars": 1, "priced": True}
        return same | {"model": model, "head": head, "defects": defects}

    rulings = {"1": ("caught", "not_a_defect"), "2": ("missed", "not_a_defect"), "3": ("missed", None)}
    reviews = [
        review(model, head, ruling) for head, pair in rulings.items() for model, ruling in zip("ab", pair, strict=True)
    ]
    assert [(row["caught"], row["defects"]) for row in scores.summary(reviews, 10)] == [(1, 2), (0, 1)]
    assert scores.interval(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)


async def test_a_case_with_no_change_is_not_scored(unstarted, boot, work, tmp_path):
    unstarted.model.answer = scripted(judge=judge)
    base = work.git("rev-parse", "HEAD")
    head, fix = land(work, "Add a ratio", ratio=bug()), land(work, "Guard it", ratio="ratio = 1\n")
    (file := tmp_path / "cases.json").write_text(
        json.dumps([{"base": head, "head": base, "defects": [{"fixed_by": fix}]}])
    )
    status, _, error = await quorum(work, "backtest", "--cases", str(file), "--merges", "0", "--yes")
    assert (status, unstarted.seats) == (2, []) and "adds nothing to its base" in error
