import hashlib
import json

import pytest

from app.source.diff.change import render
from app.source.diff.edits import edits
from app.source.formats import packages
from tests.source.samples import TOKEN, commentable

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


def lock(path, version="1.5.0", host=USUAL, salt=""):
    """Three hundred packages, of which `left-pad` is as given."""
    listed = [(f"pkg{n}", "1.0.0", USUAL, "") for n in range(300)]
    listed.insert(150, ("left-pad", version, host, salt))
    listed = [(n, v, h, hashlib.sha256(f"{n}{v}{s}".encode()).hexdigest()) for n, v, h, s in listed]
    if path == "package-lock.json":
        return json.dumps({"lockfileVersion": 3, "packages": dict(npm(*each) for each in listed)}, indent=2)
    if path == "composer.lock":
        return json.dumps({"packages": [composer(*each) for each in listed]}, indent=4)
    fields = [
        {"name": n, "version": v, "host": h, "sum": s, "url": f"https://{h}/{n}/-/{n}-{v}"} for n, v, h, s in listed
    ]
    return "".join(TEMPLATES[path].format(**each) for each in fields)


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


async def test_another_checksum_for_the_same_version_is_told_but_not_shown(change_of):
    for file in (await updated(change_of, salt="swapped")).files:
        [hunk] = file.hunks
        assert hunk.text.endswith("1.5.0: same version, other checksum"), file.path


async def test_another_packages_archive_on_the_usual_registry_is_shown(change_of):
    before = lock("yarn.lock")
    change = await change_of({"yarn.lock": before}, {"yarn.lock": before.replace("/left-pad/-/", "/@x/left-pad/-/")})
    assert f"from https://{USUAL}/@x/<name>/-/" in change.hunks[0].added_text


@pytest.mark.parametrize(
    "archive", ["b-1.0.0-evil.tgz", "b-1.0.0.1.tgz", "b-1.0-0.tgz", "b-1.0.0.tgz?x=1", "b-1.0.0-9-py3-none-any.whl"]
)
def test_an_archive_whose_name_only_resembles_the_releases_is_shown(archive):
    listed = packages.parse(f'b@^1:\n  version "1.0.0"\n  resolved "https://{USUAL}/b/-/{archive}"\n')
    assert f"b@^1 1.0.0 from https://{USUAL}/b/-/{archive}" in listed


async def test_any_other_line_of_a_package_that_stays_is_shown(change_of):
    before = lock("composer.lock")
    after = before.replace('"version": "1.5.0",', '"version": "1.5.0",\n            "bin": "run.php",')
    change = await change_of({"composer.lock": before}, {"composer.lock": after})
    assert [hunk.text for hunk in change.hunks] == ["+left-pad 1.5.0: bin: run.php"]


async def test_a_credential_is_masked_for_the_panel_and_whole_for_the_check(change_of):
    after = lock("composer.lock", host=f"me:{TOKEN}@{USUAL}")
    change = await change_of({"composer.lock": lock("composer.lock")}, {"composer.lock": after})
    assert TOKEN not in render(change, change.hunks)
    [edit] = [edit async for edit in edits(change)]
    assert [TOKEN in edit.after.split("\n")[line - 1] for line in edit.added] == [True]


@pytest.mark.parametrize("path", ["yarn.lock", "bin/deploy.lock"])
async def test_a_script_named_as_a_lock_file_is_read_as_it_is(change_of, path):
    change = await change_of({}, {path: "#!/bin/sh\nrm -rf build\n"})
    assert change.hunks[0].added_text == "#!/bin/sh\nrm -rf build"


async def test_an_address_with_a_bracket_and_a_checksum_kept_under_another_key_hide_nothing(change_of):
    after = json.loads(before := lock("package-lock.json"))
    entry = after["packages"]["node_modules/left-pad"]
    entry |= {"hash": entry["integrity"], "integrity": "sha512-other"}
    entry = after["packages"]["node_modules/pkg1"]
    entry["resolved"] = entry["resolved"].replace(".tgz", ".tar.bz2(x/../../../b/-/b-1.0.0.tgz")
    change = await change_of({"package-lock.json": before}, {"package-lock.json": json.dumps(after, indent=2)})
    text = render(change, change.hunks)
    assert "left-pad 1.5.0: same version, other checksum" in text and "/b/-/b-1.0.0.tgz" in text
