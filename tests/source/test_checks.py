import json

import pytest

from app.source.checks import run_checks
from app.source.linters import parses
from tests.source.samples import TOKEN, noise, private_key

CONFLICT = "<<<<<<< HEAD\nx = 1\n=======\nx = 2\n>>>>>>> main\n"
WORKFLOW = """on: issues
permissions: {}
jobs:
  greet:
    runs-on: ubuntu-latest
    steps:
      - run: echo hello
"""


@pytest.fixture
def alerts(change_of):
    async def alerts(before, after):
        found = await run_checks(await change_of(before, after))
        assert TOKEN not in repr(found)
        return [(alert.path, alert.rule, alert.line, alert.end_line, alert.certain) for alert in found]

    return alerts


async def test_new_credentials_are_reported_and_never_repeated(alerts):
    old = f"OLD = 'ghp_{noise(36, 1)}'\n"
    after = {
        "a.py": f"{old.replace('OLD', 'RENAMED')}NEW = {{'{TOKEN}': 1, '{TOKEN}': 2}}\n",
        "deploy.pem": private_key(),
        "deploy/load-test.pem": private_key(),
        "tests/key.pem": private_key() + "\n",
        "guide.md": "AKIA" + "IOSFODNN7EXAMPLE\n",
    }
    assert await alerts({"a.py": old}, after) == [
        ("a.py", "github-token", 2, 2, True),
        ("a.py", "F601", 2, 2, False),
        ("deploy.pem", "private-key", 2, 14, True),
        ("deploy/load-test.pem", "private-key", 2, 14, True),
        ("guide.md", "aws-access-key", 1, 1, False),
        ("tests/key.pem", "private-key", 2, 14, False),
    ]


async def test_credentials_are_looked_for_in_files_that_are_not_read(change_of):
    output = {"cells": [{"cell_type": "code", "source": [], "outputs": [{"text": [TOKEN]}]}], "nbformat": 4}
    after = {
        "composer.lock": f'{{\n"url": "https://{TOKEN}@git.example/a"}}\n',
        "deploy.ps1": f"# Deploy\r\n$t = '{TOKEN}'\r\n".encode("utf-16"),
        "legacy/a.py": f"x = (\nT = '{TOKEN}'\n",
        "plot.ipynb": "\n" + json.dumps(output),
    }
    found = await run_checks(await change_of({}, after, ignore=["legacy/"]))
    assert [(a.path, a.rule, a.line, a.certain) for a in found] == [(path, "github-token", 2, True) for path in after]


async def test_conflict_markers_are_certain_unless_they_may_be_meant(alerts):
    after = {
        "a.py": CONFLICT,
        "b.py": f"'''\n{CONFLICT}'''\n",
        "c.md": f"```\n{CONFLICT}```\n",
        "d.rst": "T\n=======\n",
    }
    assert await alerts({"a.py": "x = 0\n"}, after) == [
        ("a.py", "conflict-marker", 1, 5, True),
        ("b.py", "conflict-marker", 2, 6, False),
        ("c.md", "conflict-marker", 2, 6, False),
    ]


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.py", "type Id = int\nx = f'{'a'}'\n", "type Id = int\nx = (\n"),
        ("tsconfig.json", '\ufeff// a "note"\n{"a": "//", "b": [1,],}\n', '\ufeff// a "note"\n{"a": 1 "b": 2}\n'),
        ("package.json", '{\n"a": 1}\n', '{\n"a": 1,}\n'),
        ("a.yml", "a: !Ref b\r\nc: [1]\r\n", "a: !Ref b\r\nc: [1\r\n"),
        ("a.toml", "[a]\nb = 1\n", "[a]\nb =\n"),
    ],
)
async def test_a_file_that_no_longer_parses(alerts, path, good, bad):
    assert (parses(path, good), parses(path, bad)) == (True, False)
    assert await alerts({path: good}, {path: bad}) == [(path, "syntax-error", 2, 2, True)]
    assert await alerts({path: bad}, {path: bad + "\n"}) == []


@pytest.mark.parametrize(
    ("path", "good", "doubted"),
    [
        ("a.js", "let a;\nf(1);\n", "let a;\nf(1;\n"),
        ("a.go", "package a\nvar x = new(int)\n", "package a\nvar x = new(30)\n"),
        ("A.java", "class A {\n}\n", "class A {\nint x = ;}\n"),
    ],
)
async def test_a_grammar_that_is_not_the_languages_own_is_never_certain(alerts, path, good, doubted):
    assert await alerts({path: good}, {path: doubted}) == [(path, "syntax-error", 2, 2, False)]


@pytest.mark.parametrize("path", ["a.py", "a.toml"])
@pytest.mark.parametrize("tag", ["{% if docs %}", "b = {{ cookiecutter.a b }}", "{# optional #}", "<% if docs %>"])
async def test_a_templates_tag_gets_only_a_hint(alerts, path, tag):
    assert await alerts({path: "a = 1\n"}, {path: f"a = 1\n{tag}\n"}) == [(path, "syntax-error", 2, 2, False)]


async def test_the_newest_syntax_is_no_error(alerts):
    before = {"a.py": "import json\n", "a.toml": "a = { b = 1 }\n"}
    assert await alerts(before, {"a.py": "lazy import json\n", "a.toml": "a = {\n  b = 1,\n}\n"}) == []


async def test_a_removed_line_can_break_a_file(alerts):
    assert await alerts({"a.py": "x = (\n1\n)\n"}, {"a.py": "x = (\n1\n"}) == [("a.py", "syntax-error", 2, 2, True)]


def test_there_is_no_telling_for_unknown_languages_and_templates():
    assert parses("notes.txt", "(") is parses("chart.yaml", "{{- if .x }}\na: 1\n{{- end }}\n") is None
    assert parses("deep.json", "[" * 100_000) is parses("deep.yml", "[" * 300 + "]" * 300) is None


async def test_ruff_reports_bugs_on_changed_lines_whatever_the_change_configures(alerts):
    old = "import os\nprint(missing_before)\n"
    after = {"a.py": f"# ruff: noqa\n{old}print(missing_now)  # noqa\n", "ruff.toml": "exclude = ['*']\n"}
    assert await alerts({"a.py": old}, after) == [("a.py", "F821", 4, 4, False)]


async def test_zizmor_reports_an_injection_beside_a_workflow_that_it_cannot_read(alerts):
    path = ".github/workflows/greet.yml"
    risky = WORKFLOW + "      - run: echo ${{ github.event.issue.title }} # zizmor: ignore[template-injection]\n"
    after = {path: risky, ".github/workflows/odd.yml": "a: 1\n"}
    assert await alerts({path: WORKFLOW}, after) == [(path, "template-injection", 8, 8, False)]


@pytest.mark.parametrize(
    ("path", "before"),
    [("a/tsconfig.json", "{}\n"), ("a/ruff.toml", "a = 1\n"), ("a/x.py", "x = 1\n"), ("a/x.py", ("120000", "dev.py"))],
)
async def test_a_links_target_is_not_parsed_as_code(change_of, path, before):
    change = await change_of({path: before}, {path: ("120000", "../common/" + path[2:])})
    assert await run_checks(change) == []
