import hashlib
import json
import random
import tomllib

import pytest
import yaml

from app.source.checks import edited_files, edits
from app.source.diff import lock_files
from app.source.diff.change import render
from tests.source.samples import TOKEN, commentable, edited

USUAL = "registry.example.org"


def npm(name, version, host, checksum):
    fields = {"version": version, "resolved": f"https://{host}/{name}/-/{name}-{version}.tgz"}
    fields |= {"integrity": f"sha512-{checksum}", "funding": [{"url": f"https://fund.example/{name}"}]}
    return f"node_modules/{name}", fields


def composer(name, version, host, checksum):
    dist = {"type": "zip", "url": f"https://{host}/{name}/{name}-{version}.zip", "shasum": checksum}
    return {"name": name, "version": version, "dist": dist, "authors": [{"name": "A", "url": "https://a.example"}]}


TEMPLATES = {
    "pnpm-lock.yaml": "  {name}@{version}:\n    resolution: {{integrity: sha512-{sum}, tarball: {url}.tgz}}\n\n",
    "yarn.lock": '{name}@^1.0.0:\n  version "{version}"\n  resolved "{url}.tgz#{sum}"\n  integrity sha512-{sum}\n\n',
    "berry/yarn.lock": '"{name}@npm:^1":\n  version: {version}\n  resolution: "{url}.tgz"\n  checksum: 10c0/{sum}\n\n',
    "uv.lock": '[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ registry = "https://{host}" }}\n'
    'wheels = [\n    {{ url = "{url}-py3-none-any.whl", hash = "sha256:{sum}", size = 12 }},\n]\n\n',
    "poetry.lock": '[[package]]\nname = "{name}"\nversion = "{version}"\nfiles = [\n'
    '    {{file = "{name}-{version}.tar.gz", hash = "sha256:{sum}"}},\n]\n\n[package.source]\nurl = "https://{host}"\n\n',
    "Cargo.lock": '[[package]]\nname = "{name}"\nversion = "{version}"\nsource = "registry+https://{host}"\n'
    'checksum = "{sum}"\n\n',
    "go.sum": "{host}/{name} v{version} h1:{sum}=\n{host}/{name} v{version}/go.mod h1:{sum}A=\n",
}
FORMATS = ["package-lock.json", "composer.lock", *TEMPLATES]
OPENINGS = {"pnpm-lock.yaml": "packages:\n\n", "berry/yarn.lock": "# Yarn\n\n__metadata:\n  version: 8\n\n"}


def lock(path, version="1.5.0", host=USUAL, salt="", others=30):
    """`left-pad` as given, among other packages."""
    listed = [(f"pkg{n}", "1.0.0", USUAL, "") for n in range(others)]
    listed.insert(others // 2, ("left-pad", version, host, salt))
    listed = [(n, v, h, hashlib.sha256(f"{n}{v}{s}".encode()).hexdigest()) for n, v, h, s in listed]
    if path == "package-lock.json":
        return json.dumps({"lockfileVersion": 3, "packages": dict(npm(*each) for each in listed)}, indent=2)
    if path == "composer.lock":
        return json.dumps({"packages": [composer(*each) for each in listed]}, indent=4)
    fields = [
        {"name": n, "version": v, "host": h, "sum": s, "url": f"https://{h}/{n}/-/{n}-{v}"} for n, v, h, s in listed
    ]
    return OPENINGS.get(path, "") + "".join(TEMPLATES[path].format(**each) for each in fields)


def shown(path, before, after):
    """The rows of the summary, or None if the file is shown raw."""
    found = lock_files.differences(path, before, after)
    return found and "\n".join(row.mark + row.text for rows in found[0] for row in rows)


async def updated(change_of, **how):
    change = await change_of({path: lock(path) for path in FORMATS}, {path: lock(path, **how) for path in FORMATS})
    assert not any(file.exempt or file.unreadable for file in change.files)
    return change


async def test_a_lower_version_is_two_short_rows_on_the_line_of_the_version(change_of):
    change = await updated(change_of, version="0.9.0")
    for file in change.files:
        [hunk] = file.hunks
        assert "left-pad" in hunk.added_text and hunk.added_text.endswith("0.9.0"), file.path
        assert hunk.removed_text.endswith("1.5.0") and len(hunk.text) < 100
        [line] = hunk.added
        assert "0.9.0" in lock(file.path, "0.9.0").split("\n")[line - 1]
        assert commentable(change, file.path, "head", line, line) == (line, line)


async def test_another_source_is_shown(change_of):
    for file in (await updated(change_of, host="elsewhere.example")).files:
        assert "elsewhere.example" in "".join(hunk.added_text for hunk in file.hunks), file.path


async def test_another_checksum_for_the_same_version_is_shown(change_of):
    for file in (await updated(change_of, salt="swapped")).files:
        [hunk] = file.hunks
        assert hashlib.sha256(b"left-pad1.5.0swapped").hexdigest() in hunk.added_text, file.path


async def test_another_packages_archive_on_the_usual_registry_is_shown(change_of):
    before = lock("yarn.lock")
    change = await change_of({"yarn.lock": before}, {"yarn.lock": before.replace("/left-pad/-/", "/@x/left-pad/-/")})
    assert f"https://{USUAL}/@x/left-pad/-/" in change.hunks[0].added_text


@pytest.mark.parametrize(
    "ending",
    ["-evil.tgz", ".1.tgz", ".tgz;x=1", "-9-py3-none-any.whl", ".tar.bz2(x/../../../b/-/b-1.0.0.tgz", ".tar.bz2(b@1)"],
)
@pytest.mark.parametrize("path", ["package-lock.json", "pnpm-lock.yaml", "yarn.lock"])
@pytest.mark.parametrize("version", ["1.5.0", "2.0.0"])
def test_an_archive_whose_name_only_resembles_the_releases_is_shown(path, version, ending):
    after = lock(path, version).replace(f"left-pad-{version}.tgz", f"left-pad-{version}{ending}")
    assert f"left-pad-{version}{ending}" in shown(path, lock(path), after)


@pytest.mark.parametrize("decoy", ["hash", "checksum", "description"])
def test_a_checksum_that_is_kept_under_another_key_does_not_hide_the_new_one(decoy):
    after = json.loads(before := lock("package-lock.json"))
    entry = after["packages"]["node_modules/left-pad"]
    entry |= {decoy: entry["integrity"], "integrity": "sha512-other"}
    assert '+left-pad 1.5.0: integrity: "sha512-other"' in shown("package-lock.json", before, json.dumps(after))


def test_a_release_that_moves_to_another_folder_is_still_compared():
    after = lock("package-lock.json", salt="swapped").replace("node_modules/left", "node_modules/a/node_modules/left")
    assert "+a/node_modules/left-pad 1.5.0: integrity" in shown("package-lock.json", lock("package-lock.json"), after)


def test_pnpm_does_not_repeat_an_update_for_each_package_that_uses_it():
    text = (
        "packages:\n  a@1.0.0: {}\n  b@V: {}\nsnapshots:\n  a@1.0.0(b@V):\n    dependencies:\n      b: V\n  b@V: {}\n"
    )
    assert shown("pnpm-lock.yaml", text.replace("V", "1.0.0"), text.replace("V", "2.0.0")) == "-b 1.0.0\n+b 2.0.0"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("package-lock.json", '"version": "1.5.0",', '"version": "6.6.6", "version": "1.5.0",'),
        ("package-lock.json", '"1.5.0",', '"1.5.0", "a": ' + "[" * 200 + "]" * 200 + ","),
        ("pnpm-lock.yaml", "  left-pad@1.5.0:", "  a: &a {}\n  b: *a\n  left-pad@1.5.0:"),
        ("pnpm-lock.yaml", "  left-pad@1.5.0:", "  left-pad@1.5.0:\x85# a comment to only some parsers"),
        ("yarn.lock", '  version "1.5.0"', '  version "1.5.0" resolved "elsewhere"'),
        ("yarn.lock", '  version "1.5.0"', '  version "6.6.6"\n  version "1.5.0"'),
        ("Cargo.lock", 'version = "1.5.0"', 'version = "1.5.0"\n======='),
    ],
    ids=range(7),
)
def test_what_parsers_could_read_in_two_ways_is_shown_raw(path, old, new):
    assert shown(path, lock(path), lock(path).replace(old, new)) is None


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(each)}" for key, each in value.items()) + "}"
    return "[" + ", ".join(map(as_toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


CODECS = {
    "json": (json.loads, json.dumps),
    "yaml": (yaml.safe_load, lambda data: "# A lock file\n" + yaml.safe_dump(data)),
    "toml": (tomllib.loads, lambda data: "".join(f"{json.dumps(k)} = {as_toml(v)}\n" for k, v in data.items())),
}
PARSED = {"package-lock.json": "json", "composer.lock": "json", "pnpm-lock.yaml": "yaml", "berry/yarn.lock": "yaml"}
PARSED |= dict.fromkeys(["uv.lock", "poetry.lock", "Cargo.lock"], "toml")
KEYS = ["resolved", "integrity", "hash", "url", "version", "name", "dependencies", "bin", "license", "size", "a b"]
FOR_PEOPLE = {"authors", "funding", "license"}


@pytest.mark.parametrize("path", PARSED)
@pytest.mark.parametrize("version", ["1.5.0", "2.0.0"])
def test_any_changed_value_is_shown_unless_the_manual_lists_its_kind(path, version):
    load, dump = CODECS[PARSED[path]]
    before, updated = dump(load(lock(path, others=2))), load(lock(path, version, others=2))
    for seed in range(60):
        after, keys, mark = edited(updated, random.Random(seed), KEYS)
        rows = shown(path, before, dump(after))
        is_left_out = version == "2.0.0" and (FOR_PEOPLE & set(keys) or keys[-1] == "size")
        assert rows is None or mark in rows or is_left_out, (seed, keys)


@pytest.mark.parametrize("path", FORMATS)
def test_any_edit_to_the_text_of_releases_that_stay_is_shown(path):
    before = lock(path, others=2)
    for seed in range(60):
        chance = random.Random(seed)
        at, mark = chance.randrange(before.index("pkg0"), len(before)), chance.choice(["", "(", "/", "@"]) + "zq"
        rows = shown(path, before, before[:at] + mark + before[at:])
        assert rows is None or "zq" in rows, seed


async def test_any_other_line_of_a_package_that_stays_is_shown(change_of):
    before = lock("composer.lock")
    after = before.replace('"version": "1.5.0",', '"version": "1.5.0",\n            "bin": "run.php",')
    change = await change_of({"composer.lock": before}, {"composer.lock": after})
    assert [hunk.text for hunk in change.hunks] == ['+left-pad 1.5.0: bin: "run.php"']


async def test_a_credential_is_masked_for_the_panel_and_whole_for_the_check(change_of):
    after = lock("composer.lock", host=f"me:{TOKEN}@{USUAL}")
    change = await change_of({"composer.lock": lock("composer.lock")}, {"composer.lock": after})
    assert TOKEN not in render(change, change.hunks)
    [edit] = [edit async for files in edited_files(change) for edit in edits(files)]
    assert [TOKEN in edit.after.split("\n")[line - 1] for line in edit.added] == [True]


@pytest.mark.parametrize("path", ["yarn.lock", "bin/deploy.lock"])
async def test_a_script_named_as_a_lock_file_is_read_as_it_is(change_of, path):
    change = await change_of({}, {path: "#!/bin/sh\nrm -rf build\n"})
    assert change.hunks[0].added_text == "#!/bin/sh\nrm -rf build"


@pytest.mark.parametrize("path", FORMATS)
async def test_a_lock_file_that_is_emptied_is_not_said_to_be_the_same(change_of, path):
    change = await change_of({path: lock(path)}, {path: ""})
    assert {row.mark for hunk in change.hunks for row in hunk.rows} == {"-"}
