import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from app.review.workspace.repository_file import MAX_FAULTS, RepositoryFile, is_edited, parse, read, schema
from app.review.workspace.settings import FileSettings
from app.source.diff.change import load_change
from app.source.secrets.masking import mask
from app.source.snapshot import Snapshot
from app.store import yaml_text
from tests.repos import Repo
from tests.source.samples import TOKEN

VALIDATOR = jsonschema.Draft202012Validator(schema())
FILE = """\
# Reviews
level: Thorough
language: no
ignore:
  - "*.lock"
skip_labels:
reviewers:
  - role: security
    scope: src/Auth/**
path_levels:
  docs/**: LIGHT
instructions: |
  Money is in cents.
  Times are in UTC.
"""
VALUES = {
    "level": "thorough",
    "language": "no",
    "ignore": ["*.lock"],
    "reviewers": [{"role": "security", "scope": "src/Auth/**", "prompt_override": None}],
    "path_levels": {"docs/**": "light"},
    "instructions": "Money is in cents.\nTimes are in UTC.",
}


@pytest.mark.parametrize(
    "text", [FILE, "\ufeff" + FILE, FILE.replace("\n", "\r\n"), FILE.rstrip(), f"---\n{FILE}---\n", f"\t\n{FILE}"]
)
def test_a_file_gives_only_the_keys_that_it_sets(text, monkeypatch):
    monkeypatch.setenv("QUORUM_GATE", "hold")
    assert parse(text) == RepositoryFile(values=VALUES)


@pytest.mark.parametrize("text", ["", "\ufeff", " \n", "# nothing yet\n", "---\n", "{}"])
def test_an_empty_file_is_valid(text):
    assert parse(text) == RepositoryFile()


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("levle: light", 2, "unknown key 'levle'; the nearest is 'level'"),
        ("reviewers:\n  - role: qa\n    scop: a", 4, "the nearest is 'scope'"),
        ("_env_file: .env", 2, "unknown key '_env_file'"),
        ("round_budget: 1000", 2, "only on the workspace's settings page"),
        ("level: light\ngate: block", 3, "'gate' is already set on line 1"),
        ("ignore:\n\t- a", 3, "a tab is used to indent"),
        ("ignore:\n  - a\n\t- b", 4, "a tab is used to indent"),
        ("level: deep", 2, "level: expected 'auto', 'light', 'balanced' or 'thorough'"),
        ("path_levels:\n  a: light\n  b: deep", 4, "path_levels.b: expected 'auto'"),
        ("path_levels:\n  a: light\n  ../b: light", 4, "holds '..'"),
        ("branches:\n  - main\n  - 1.9", 4, "branches: expected text; put it in quotes"),
        ("ignore:\n  a: b", 2, "ignore: expected a list"),
        ("reviewers:\n  - security", 3, "as in `- role: security`"),
        ("reviewers:\n  - scope: a", 3, "reviewers.role: this key is required"),
        ("ignore:\n  - a\n  - *.py", 4, 'in quotes, as in "*.py"'),
        ("path_levels:\n  **/a: light", 3, 'in quotes, as in "*.py"'),
        ("ignore: &all [a]\nbranches: *all", 3, "aliases are not supported"),
        ("ignore:\n  - !vendor/**", 3, "tags are not supported"),
        ("level: !!python/name:os.getcwd ''", 2, "tags are not supported"),
        ("level:light\nlanguage: German", 2, "a space after the colon"),
        ('language: "German\nlevel: light', 2, "quoted scalar"),
        ("ignore: [a, b\nlevel: light", 2, "',' or ']'"),
        ('language: "a\\0"', 2, "U+0000"),
        ("\nlanguage: \x1b", 3, "U+001B"),
        ("---\nlevel: light", 3, "a second document"),
        ("ignore:\n" + "- " * 21 + "a", 3, "more than 20 deep"),
        pytest.param("ignore: " + "[" * 50_000, 2, "more than 20 deep", id="deep"),
        pytest.param("ignore: [" + "a," * 6_000 + "]", 2, "more than 5,000 values", id="many"),
        pytest.param("ignore: " + "a," * 201, 2, "at most 200 globs", id="globs"),
        pytest.param("#" * 100_000, 1, "larger than 100,000 bytes", id="large"),
    ],
)
def test_a_fault_has_its_line_and_cause_and_nothing_is_set(text, line, cause):
    file = parse(f"gate: hold\n{text}\n")
    [fault] = file.faults
    assert (file.values, fault.line) == ({}, line)
    assert cause in fault.cause


def test_a_file_copied_from_a_web_page_may_have_no_break_spaces():
    assert parse(FILE.replace(" ", "\xa0")).values == VALUES


def test_a_file_must_hold_keys():
    assert [fault.line for fault in parse("# list\n- level\n").faults] == [2]


def test_several_faults_come_in_the_order_of_their_lines():
    file = parse("level: deep\n" + "".join(f"key{n}: 1\n" for n in range(50)))
    assert [fault.line for fault in file.faults] == list(range(1, MAX_FAULTS + 1))


def test_the_schema_agrees_with_the_parser():
    assert VALIDATOR.is_valid(VALUES)
    assert not VALIDATOR.is_valid({"levle": "light"})
    assert not VALIDATOR.is_valid({"level": "deep"})


FRAGMENTS = [*"[]{}:,-*&!|>'\"#?%\\ \t\n\r\0\ud800\u2028", "\n  ", "\n  - ", ": ", "---", "light", "role", "1", "a/**"]
FRAGMENTS += ['"\\ud800"', *(f"\n{key}: " for key in FileSettings.model_fields)]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_any_text_gives_valid_values_or_faults(text):
    file = parse(text)
    assert not (file.values and file.faults)
    assert all(fault.line >= 1 and fault.cause for fault in file.faults)
    VALIDATOR.validate(json.loads(file.model_dump_json())["values"])


words = st.text("ab1 *:#-é\n", max_size=6)
data = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=10,
)


@given(data, st.booleans())
def test_data_survives_being_written_as_yaml(value, flow):
    assert yaml_text.load(yaml.safe_dump(value, default_flow_style=flow)) == value


@pytest.mark.parametrize(
    ("names", "fault"),
    [
        ([".github/quorum.yaml"], None),
        ([".github/Quorum.YML"], None),
        ([".github/quorum.yml", ".quorum.yml"], None),
        ([".github/quorum.yml", ".github/quorum.yaml"], "both .github/quorum.yaml and .github/quorum.yml"),
        (["Quorum.yml"], "Quorum.yml is not read; move it"),
        ([".github/quorum.yml.txt"], "quorum.yml.txt is not read; move it"),
    ],
)
async def test_a_file_with_nearly_the_right_name_is_used_or_explained(tmp_path, names, fault):
    repo = Repo(tmp_path / "repo")
    base = repo.commit(None, {"deploy/quorum.yml": "nodes: 3\n"})
    head = repo.commit(base, dict.fromkeys(names, "level: light\n"))

    assert await read(Snapshot(repo.path, base)) == RepositoryFile()
    assert is_edited(await load_change(repo.path, base, head))
    file = await read(Snapshot(repo.path, head))
    assert file.values == ({} if fault else {"level": "light"})
    assert [fault in each.cause for each in file.faults] == ([True] if fault else [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
async def test_the_file_is_read_however_it_was_saved_and_shows_no_credential(tmp_path, encoding):
    repo = Repo(tmp_path / "repo")
    text = f"language: Français\r\npath_instructions:\r\n  api/**: Never use {TOKEN} here\r\n"
    file = await read(Snapshot(repo.path, repo.commit(None, {".github/quorum.yml": text.encode(encoding)})))
    assert file.values == {"language": "Français", "path_instructions": {"api/**": f"Never use {mask(TOKEN)} here"}}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("level: light\nignore: [“legacy/”]\n", 2, "curly"),
        ("ignore:\n  -legacy/\n  -old/\n", 2, "a space after the -"),
        ("```yaml\nlevel: light\n```\n", 1, "Markdown fence"),
    ],
)
def test_a_slip_in_typing_or_pasting_is_named(text, line, cause):
    [fault] = parse(text).faults
    assert fault.line == line and cause in fault.cause
