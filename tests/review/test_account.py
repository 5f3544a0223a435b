"""The account's pure rules: what is owed, what counts as a receipt, and the verdict."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.pipelines import templates, validation
from app.pipelines.runs import Run, StepRecord
from app.pipelines.templates import Template
from app.review.account import decision, receipts, transitions
from app.review.account.gaps import Attempt, gaps
from app.review.account.owed import Head, Layout, panel
from app.review.account.routes import routes
from app.review.records.duties import Duty
from app.review.records.ground import Ground
from app.review.records.inventory import ChangedFile, Inventory
from app.review.records.nodes import Ruling
from app.review.records.readings import StoredHunk
from app.review.records.verdict import Gap, Override
from app.review.workspace import agents
from app.store.errors import Refused
from tests.pipelines.drawing import drawn
from tests.review.test_decisions import node

NOW = datetime(2027, 1, 1, tzinfo=UTC)
PANEL = ["qa", "architect", "engineer"]
BUILT_IN = Template(name="pr_review", graph=templates.built_in())
GAP = Gap(cause="Unread.")


def hunk(key, read_by=(), rules="ours", path=None):
    return StoredHunk(
        key=key, edit=key.rstrip("'"), path=path or f"{key}.py", rules=rules, read_by=list(read_by), text=f"+{key}"
    )


def inventory(*hunks, **facts):
    usual = {"additions": 1, "deletions": 0, "exempt": None, "unreadable": None}
    files = [ChangedFile(path=each.path, **usual | facts.get(each.key, {})) for each in hunks]
    edits = {each.key: each.edit for each in hunks}
    rest = {"unread": 0, "alerts": [], "new_file_faults": None, "unmatched": []}
    return Inventory(fingerprint="now", files=files, hunks=len(hunks), edits=edits, **rest)


def ground(**values):
    rest = {"origins": {}, "file_faults": [], "agents": agents.seeded(), "description": ""}
    return Ground(head="h", merge_base="b", tip="t", values={"level": "balanced"} | values, **rest)


def run(template, trigger, number=1, **statuses):
    statuses = {each.id: "skipped" for each in template.graph.triggers} | {trigger: "done"} | statuses
    steps = {
        name: StepRecord(
            node=name,
            status=status,
            output=None,
            error="It broke." if status == "failed" else None,
            started_at=NOW,
            ended_at=NOW,
        )
        for name, status in statuses.items()
    }
    facts = {"workspace_id": 1, "version": 1, "event": "", "payload": {}, "subject": 1, "attempt": 1, "status": "done"}
    return Run(
        id=number, template=template.name, graph=template.graph, steps=steps, created_at=NOW, ended_at=NOW, **facts
    )


def missing(hunks, template=BUILT_IN, runs=None, asked=(), nodes=(), laid_out=True, **facts):
    runs = [run(template, "opened")] if runs is None else runs
    layout = Layout(ground(), inventory(*hunks, **facts), hunks) if laid_out else None
    head = Head(layout, asked, routes([template], [(template, template.graph.triggers[0])], runs), nodes)
    return gaps(head, Attempt([], runs, None))


@given(st.lists(st.sets(st.sampled_from([*PANEL, "security"])), max_size=4))
def test_exactly_the_readings_without_a_receipt_are_gaps(readers):
    hunks = [hunk(f"h{number}", read_by) for number, read_by in enumerate(readers)]
    found = missing(hunks)
    assert {path for gap in found for path in gap.paths} == {h.path for h in hunks if not set(PANEL) <= set(h.read_by)}
    assert {name for gap in found for name in gap.agents} == {a for h in hunks for a in PANEL if a not in h.read_by}


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ({}, None),
        ({"laid_out": False}, "not_laid_out"),
        ({"a": {"unreadable": "it is too large"}}, "unreadable"),
        ({"asked": [Duty(agent="security", scope="b.py, a.py")]}, "unread"),
        ({"asked": [Duty(agent="qa", brief="Look at rounding.")]}, "unread"),
        ({"asked": [Duty(agent="security", scope="b.py")]}, None),
        ({"asked": [Duty(agent="removed")]}, None),
        ({"nodes": [node(status="proposed")]}, "unruled"),
        ({"nodes": [node(status="open", judged="earlier")]}, "unruled"),
        ({"nodes": [node(status="open", judged="now"), node(status="fixed")]}, None),
        ({"runs": [run(BUILT_IN, "opened", publish="skipped")]}, "unpublished"),
    ],
)
def test_a_head_that_was_read_owes_the_rest_too(given, kind):
    assert [gap.kind for gap in missing([hunk("a", PANEL)], **given)] == ([kind] if kind else [])


OWN = Template(
    name="own",
    graph=validation.parse(
        drawn("opened qa gate:yes lint publish", "gate:no publish", "manual gate", gate={"paths": ["*"]})
    ),
)


@pytest.mark.parametrize(
    ("tries", "owed"),
    [
        ([("opened", "done")], False),
        ([("opened", "skipped")], False),
        ([("opened", "cancelled")], True),
        ([("opened", "failed")], True),
        ([("opened", "failed"), ("manual", "skipped")], True),
        ([("opened", "failed"), ("opened", "skipped")], True),
        ([("opened", "cancelled"), ("manual", "skipped")], True),
        ([("opened", "failed"), ("manual", "done")], False),
        ([("opened", "done"), ("manual", "failed")], True),
    ],
)
def test_only_a_steps_success_or_its_own_routes_condition_clears_it(tries, owed):
    runs = [run(OWN, trigger, number, qa="done", lint=status) for number, (trigger, status) in enumerate(tries)]
    assert [gap.kind for gap in missing([hunk("a", ["qa"])], OWN, runs)] == ["step"] * owed


def test_a_template_without_the_panel_still_has_to_get_each_hunk_read():
    [gap] = missing([hunk("a", ["qa"]), hunk("b")], OWN, [run(OWN, "opened", qa="done", lint="done")])
    assert (gap.kind, gap.paths, gap.agents) == ("unread", ["b.py"], [])


def test_at_the_level_auto_a_specialist_joins_only_for_a_reason():
    plain, signed = inventory(hunk("a")), inventory(hunk("a"), hunk("b"), b={"signal": "sign-in"})
    assert panel(ground(level="auto"), plain) == [Duty(agent="engineer")]
    assert panel(ground(level="auto"), signed)[1:] == [
        Duty(agent="security", paths=["b.py"], reason="the change touches sign-in")
    ]
    assert [duty.agent for duty in panel(ground(level="light"), signed)] == ["engineer"]


@pytest.mark.parametrize(
    ("priorities", "found", "gate", "expected"),
    [
        ([], [], "block", ("ship", "success")),
        (["p2", "p3"], [], "hold", ("ship", "success")),
        (["p1"], [], "block", ("hold", "neutral")),
        (["p1"], [], "hold", ("hold", "failure")),
        (["p1"], [GAP], "block", ("incomplete", "action_required")),
        ([], [GAP], "block", ("incomplete", "action_required")),
        (["p1", "p0"], [GAP], "block", ("block", "failure")),
        (["p0"], [], "never", ("block", "neutral")),
        ([], [GAP], "never", ("incomplete", "neutral")),
        ([], [], "never", ("ship", "neutral")),
    ],
)
def test_the_verdict_and_the_checks_conclusion(priorities, found, gate, expected):
    closed = [node(priority="p0", status=status) for status in ("fixed", "dismissed", "deferred", "duplicate")]
    name = decision.verdict([*closed, *(node(priority=each, status="open") for each in priorities)], found)
    assert (name, decision.conclusion(name, gate, None)) == expected
    assert decision.conclusion(name, "hold", Override(by="a", reason="b")) == "success"


def carried(now, before=(), merged=(), retargeted=False):
    return {h.key: h.read_by for h in receipts.carried_over(now, before, merged, retargeted=retargeted)}


def test_which_receipts_hold_at_a_new_head():
    read, other_rules = hunk("a", ["qa"]), hunk("a", rules="theirs")
    assert carried([hunk("a"), hunk("b")], [read]) == {"a": ["qa"], "b": []}
    assert carried([hunk("a'")], [read]) == {"a'": []}  # the same edit in other surroundings
    assert carried([hunk("b")], [read]) == {"b": [], "lost:a": []}
    assert carried([other_rules], [read]) == carried([hunk("a")], [read], retargeted=True) == {"a": ["qa"]}
    assert carried([other_rules], [read], retargeted=True) == {"a": []}
    assert carried([hunk("a")], merged=[read, hunk("c", ["qa"])]) == {"a": ["qa"], "lost:c": []}
    assert carried([other_rules], merged=[read]) == {"a": []}


keys = st.sets(st.sampled_from("abcd"))


@given(keys, keys, keys)
def test_a_fix_holds_exactly_while_what_came_stays_and_what_went_stays_away(then, fixed_at, later):
    at = [inventory(*map(hunk, each)) for each in (then, fixed_at, later)]
    basis = transitions.basis_of(node(status="open"), at[0], at[1], "base", fixed=True)
    assert transitions.still_holds(basis, at[2], "base") == (fixed_at - then <= later and not (then - fixed_at) & later)
    assert transitions.still_holds(basis, at[1], "another base") == (then != fixed_at)


RULING = Ruling(by="lead", reason="", sha="0")
MOVES = {
    "confirm": (lambda found: transitions.confirm(found, RULING, "now"), "proposed open", "open"),
    "reject": (lambda found: transitions.reject(found, RULING, "now"), "proposed open", "dismissed"),
    "find_fixed": (lambda found: transitions.find_fixed(found, RULING, "now"), "proposed open", "fixed"),
    "merge_into": (lambda found: transitions.merge_into(found, node(), RULING, "now"), "proposed open", "duplicate"),
    "dismiss": (lambda found: transitions.dismiss(found, RULING), "proposed open deferred dismissed", "dismissed"),
    "defer": (lambda found: transitions.defer(found, RULING), "proposed open", "deferred"),
    "inherit": (lambda found: transitions.inherit(found, "0", ""), "open", "inherited"),
    "reconsider": (transitions.reconsider, "dismissed duplicate", "proposed"),
    "bring_back": (lambda found: transitions.bring_back(found, "0", ""), "fixed dismissed deferred inherited", "open"),
}


@pytest.mark.parametrize("name", MOVES)
def test_each_transition_starts_only_where_the_diagram_says(name):
    move, starts, end = MOVES[name]
    for status in "proposed", "open", "fixed", "dismissed", "deferred", "duplicate", "inherited":
        before = node(status=status, ruling=RULING, posted_in=1)
        if status in starts.split():
            assert move(before).status == end
        else:
            with pytest.raises(Refused, match="is already"):
                move(before)


def test_a_failed_steps_cause_is_told_whole_whatever_its_shape():
    failed = run(OWN, "opened", qa="done", lint="failed")
    failed.steps["lint"].error = "It names a\n\nb, which is no file."
    [gap] = missing([hunk("a", ["qa"])], OWN, [failed])
    assert "b, which is no file." in gap.cause and not gap.detail
