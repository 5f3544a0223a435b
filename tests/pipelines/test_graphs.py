"""What can be saved, and what a saved graph means."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.wording import fence
from app.pipelines import cron, exchange, placeholders, templates, validation
from app.pipelines.graph import next_moves
from app.pipelines.validation import Invalid, Known
from app.source import globs
from app.store.errors import Refused
from tests.pipelines.drawing import drawn

KNOWN = Known(["qa", "security", "performance"], ["lint"], globs.check, globs.check_scope)
LINE, FOCUS = "opened qa publish", {"prompt": "Look at {{focus}}"}
NOTED = "opened qa note publish"
SUNDAY = datetime(2027, 1, 3, 12, tzinfo=UTC)


def faults(given):
    try:
        return validation.faults(validation.parse(given), KNOWN)
    except Invalid as error:
        return error.faults


def plus(graph, nodes=(), edges=()):
    return {"nodes": [*graph["nodes"], *nodes], "edges": [*graph["edges"], *edges]}


@pytest.mark.parametrize(
    ("graph", "nodes", "words"),
    [
        (drawn("opened qa security publish", "security qa"), ["qa", "security"], "cycle (qa, security)"),
        (drawn(LINE, "qa qa"), ["qa"], "cycle"),
        (drawn(LINE, "security publish"), ["security"], "No trigger leads here"),
        (drawn("opened qa"), [None], "Add a Publish step"),
        (drawn("qa publish"), [None], "Add a trigger"),
        (drawn(LINE, "updated security"), ["updated"], "leads to no Publish"),
        (drawn(LINE, "updated opened"), ["opened"], "Nothing can lead to a trigger"),
        (plus(drawn(LINE), nodes=[{"id": "QA", "type": "panel"}]), ["qa"], "same id"),
        (plus(drawn(LINE), edges=[{"source": "qa", "target": "gone"}]), ["qa"], "there is no gone"),
        (drawn(LINE, qa={"agent": "dba"}), ["qa"], "no agent named dba"),
        (drawn("opened lint publish", lint={"script": "rm"}), ["lint"], "no script named rm"),
        (drawn(LINE, qa={"scope": "../x"}), ["qa"], "The glob cannot be used"),
        (drawn("opened gate:yes publish"), ["gate"], "Give changed paths or a key"),
        (drawn("opened gate publish", gate={"paths": "a"}), ["gate"], "yes or no"),
        (drawn("opened qa:no publish"), ["qa"], "Only a condition"),
        (drawn("opened gate:yes publish", gate={"key": "nothing.here"}), ["gate"], "{{nothing}} is not supplied"),
        (drawn("nightly publish", nightly={"cron": "daily"}), ["nightly"], "five fields"),
        (drawn("nightly publish", nightly={"cron": "61 * * * *"}), ["nightly"], "out of range"),
        (drawn("nightly publish", nightly={"cron": "0 0 30 2 *"}), ["nightly"], "never fires"),
        (drawn("nightly publish", nightly={"timezone": "Mars"}), ["nightly"], "no time zone Mars"),
        (drawn(LINE, "manual qa", manual={"inputs": ["focus"]}, qa=FOCUS), ["qa"], "by the trigger opened"),
        (drawn(LINE, qa={"prompt": "{{pr-number}}"}), ["qa"], "{{pr-number}} is not supplied"),
        (drawn(LINE, "opened security publish", qa={"prompt": "{{reviewer_findings}}"}), ["qa"], "not supplied"),
        (drawn("opened security qa publish", "updated qa", qa={"prompt": "{{reviewer_findings}}"}), ["qa"], "updated"),
        (drawn(LINE, qa={"prompt": "{{pr title}}"}), ["qa"], "{{pr title}} is no placeholder"),
        (drawn(LINE, qa={"prompt": "{{pr_title} or so"}), ["qa"], "{{pr_title} is no placeholder"),
        (drawn(LINE, qa={"prompt": "{{pr_title.text}}"}), ["qa"], "pr_title has no fields"),
        (drawn(NOTED, note={"text": "{{reviewer_findings.sumary}}"}), ["note"], "has only summary, findings"),
        (drawn(NOTED, note={"text": "{{script_findings}}"}), ["note"], "not supplied"),
        (drawn(NOTED, note={"text": " "}), ["note"], "Give the text"),
        (drawn("opened qa gate:yes publish", gate={"key": "reviewer_findings.priority"}), ["gate"], "always be empty"),
        (drawn("opened lint gate:yes publish", gate={"key": "script_findings.findings.line"}), ["gate"], "only id,"),
        (drawn("opened lint note publish", note={"text": "{{script_findings.exit_staus}}"}), ["note"], "exit_status"),
        (drawn(LINE, qa={"id": "my qa"}), ["my qa"], "id: use letters"),
        (drawn(LINE, qa={"output_key": "repo_name"}), ["qa"], "already supplies repo_name"),
        (drawn(LINE, qa={"output_key": "my key"}), ["qa"], "output_key: use letters"),
        (drawn(LINE, qa={"promt": "x"}), ["qa"], "promt: there is no such setting"),
        (drawn(LINE, qa={"prompt": "x" * 10_001}), ["qa"], "at most 10000"),
        (drawn(LINE, qa={"type": "robot"}), ["qa"], "'robot'"),
        (plus(drawn(LINE), nodes=[{"id": "a", "type": "panel"}] * 98), [None], "at most 100"),
    ],
)
def test_a_fault_is_explained_on_its_node(graph, nodes, words):
    found = faults(graph)
    assert [fault.node for fault in found] == nodes
    assert words in found[0].text


def test_a_trigger_that_is_off_need_not_supply_anything():
    prompt = {"prompt": "{{ Focus }} in {{repo_local_path}}, not ${{ github.sha }}"}
    assert not faults(drawn(LINE, "manual qa", opened={"enabled": False}, manual={"inputs": "focus"}, qa=prompt))
    assert not validation.faults(templates.built_in(), KNOWN)


def test_a_scripts_own_fields_and_quoted_code_are_no_faults():
    text = "{{script_findings.coverage.lines}} {{ Reviewer_Findings.findings.Title }} style={{color: 'red'}}"
    assert not faults(drawn("opened lint qa note publish", note={"text": text}))


def test_a_file_as_people_type_it_is_read_and_laid_out():
    name, graph = exchange.load(
        "\ufeffname: auth\r\nnodes:\r\n"
        "- {id: Opened, type: Trigger, event: externalprdetected, filters: {labels: 'a, b'}}\r\n"
        "- id: gate  \r\n  type: condition\r\n  paths:\r\n  key: pr_number\r\n  test: Equals\r\n  value: 7\r\n"
        "- {id: publish, type: publish}\r\nedges:\r\n- {source: opened, target: gate}\r\n"
        "- {source: gate, target: publish, when: yes}\r\n"
    )
    opened, gate = {"filters": {"labels": ["a", "b"]}}, {"key": "pr_number", "test": "equals", "value": "7", "y": 120}
    clean = drawn("opened gate:true publish", opened=opened, gate=gate, publish={"y": 240})
    assert (name, graph) == ("auth", validation.parse(clean))


@pytest.mark.parametrize(
    "text", ["", "- a", "nodes: 3", "nodes: [3, [], {}]\nedges: [{}]", "a: b: c", "nodes: &a [*a]"]
)
def test_a_file_that_is_no_template_is_refused(text):
    with pytest.raises(Refused):
        exchange.load(text)


@given(st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"])) | st.sampled_from(["no", "1.0", "a\n \n b"]))
def test_an_export_imports_as_it_was(prompt):
    graph = validation.parse(drawn(NOTED, qa={"prompt": prompt, "x": 10}, note={"text": prompt}))
    assert exchange.load(exchange.dump("own", graph)) == ("own", graph)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7))), st.randoms(use_true_random=False))
def test_every_reachable_node_runs_once_after_its_inputs(pairs, random):
    paths = [f"{'opened' if a == 0 else f'n{a}'} n{b}" for a, b in pairs if a < b]
    graph = validation.parse(drawn("opened", *paths, **{f"n{n}": {"type": "panel"} for n in range(8)}))
    steps, order = {"opened": ("done", None)}, []
    while True:
        steps |= {node: (status, None) for node, status in next_moves(graph, steps).items()}
        if not (running := [node for node, (status, _) in steps.items() if status == "running"]):
            break
        order.append(node := random.choice(running))
        assert all(steps[above][0] in ("done", "skipped") for above in graph.upstream(node))
        steps[node] = ("done", None)
    assert sorted(order) == sorted(graph.downstream("opened"))


def test_only_quorums_own_values_enter_a_prompt_bare():
    state = {"pr_number": 7, "repo_name": "shop", "pr_title": "{{repo_name}}", "out": [{"a": "x"}, {"a": "y"}]}
    filled = placeholders.fill("{{pr_number}} {{ repo_name }} ${{ sha }}{{pr_title}}{{out.a}}", state, fence)
    title, both = fence("pr_title", "{{repo_name}}"), fence("out.a", '["x", "y"]')
    assert filled == f"7 shop ${{{{ sha }}}}\n{title}\n\n{both}\n"
    with pytest.raises(Refused, match="200,000 characters"):
        placeholders.fill("{{out}}" * 1000, {"out": "x" * 100_000}, fence)


@pytest.mark.parametrize(
    ("key", "test", "value", "answer"),
    [
        ("labels", "equals", "BUG", True),
        ("labels", "equals", "bu", False),
        ("labels", "contains", "bu", True),
        ("out.findings.priority", "equals", "p0", True),
        ("out.summary", "is_set", "", False),
        ("scan.newfiles", "equals", "3", True),
        ("skipped.summary", "is_set", "", False),
    ],
)
def test_a_condition_reads_state(key, test, value, answer):
    out = [{"summary": "", "findings": []}, {"summary": "", "findings": [{"priority": "p2"}, {"priority": "p0"}]}]
    assert (
        placeholders.passes({"labels": ["ui", "bug"], "out": out, "scan": {"newFiles": 3}}, key, test, value) is answer
    )


@pytest.mark.parametrize(
    ("expression", "zone", "times"),
    [
        ("0 6 * * 0", "UTC", ["Sun 10 06", "Sun 17 06"]),
        ("0 6 * * 6-7", "", ["Sat 09 06", "Sun 10 06"]),
        ("0  6 * JAN Mon-Fri", "europe/berlin", ["Mon 04 05", "Tue 05 05"]),
        ("0 6 * * fri-sun", "UTC", ["Fri 08 06", "Sat 09 06"]),
        ("0 6 * * */3", "UTC", ["Wed 06 06", "Sat 09 06"]),
        ("0 6 5 * 4", "UTC", ["Tue 05 06", "Thu 07 06"]),
        ("@daily", "UTC", ["Mon 04 00", "Tue 05 00"]),
    ],
)
def test_cron_means_what_it_means_in_a_crontab(expression, zone, times):
    first = cron.next_time(expression, zone, SUNDAY)
    both = first, cron.next_time(expression, zone, first)
    assert [moment.astimezone(UTC).strftime("%a %d %H") for moment in both] == times


def test_the_last_fire_time_is_found_across_a_change_of_the_clocks():
    for change in datetime(2027, 3, 28, 1, tzinfo=UTC), datetime(2027, 10, 31, 1, tzinfo=UTC):
        for now in (change + timedelta(minutes=minutes) for minutes in (-10, 0, 10, 50, 70)):
            assert cron.last_time("*/10 * * * *", "Europe/Berlin", now - timedelta(hours=1), now) == now
