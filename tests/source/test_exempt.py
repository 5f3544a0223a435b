import random
import textwrap

import pytest

from app.source.checks import run_checks
from app.source.diff.change import render
from tests.source.samples import PNG, commentable, module, noise, notebook

SMALL, LARGE = module(10), module(250)
POINTER, NEWER = (f"version https://git-lfs.github.com/spec/v1\noid sha256:{n * 64}\nsize 120\n" for n in "ab")
GIT_CRYPT = b"\0GITCRYPT\0" + PNG[20:60]
VAULT = "$ANSIBLE_VAULT;1.1;AES256\n" + "3661" * 20 + "\n6335\n"
BASE64 = "QUJD" * 16 + "\nRA==\n"
AGE = f"-----BEGIN AGE ENCRYPTED FILE-----\n{BASE64}-----END AGE ENCRYPTED FILE-----\n"
PGP = f"-----BEGIN PGP MESSAGE-----\n\n{BASE64}=a+/b\n-----END PGP MESSAGE-----\n"
TRANSCRYPT = "U2FsdGVkX1" + BASE64[10:]


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({"vendor/models.py": LARGE}, {"vendor/models.py": LARGE + "x = 1\n"}, None),
        ({"vendor/a.py": ""}, {"vendor/b.py": SMALL}, None),
        ({"vendor/a.py": ""}, {"vendor/b.py": LARGE}, "vendored"),
        ({"vendor/a.py": ""}, {f"vendor/b{n}.py": module(10, f"f{n}") for n in range(9)}, "vendored"),
        ({"vendor/a.py": LARGE}, {"vendor/a.py": None}, "vendored"),
        ({}, {"third_party/a.py": LARGE}, None),
        ({"src/Program.cs": ""}, {"src/Pods/PodController.cs": LARGE}, None),
        ({"a_pb2.py": ""}, {"a_pb2.py": LARGE}, "generated"),
        ({"a_pb2.py": ""}, {"b_pb2.py": LARGE}, None),
        ({"mappers/Other.xml": ""}, {"mappers/UserMapper.xml": "<select/>\n" * 1002}, None),
        ({"requirements/prod.txt": ""}, {"requirements/prod.txt": "evil\n" * 1002}, None),
        ({"dev-constraints.txt": ""}, {"dev-constraints.txt": "evil\n" * 1002}, None),
        ({"data/a.csv": ""}, {"data/b.csv": "1,2\n" * 1002}, "data"),
        ({"Gemfile.lock": ""}, {"Gemfile.lock": "rake (13.0)\n" * 500}, "lock file"),
        ({"vendor/a.py": "", ".gitattributes": "vendor/** -linguist-vendored"}, {"vendor/b.py": LARGE}, None),
        ({".gitattributes": "*.py linguist-generated"}, {"a.py": SMALL}, "generated"),
    ],
)
async def test_a_built_in_name_passes_over_only_a_large_change_in_a_known_place(change_of, before, after, reason):
    change = await change_of({"README": "", **before}, after)
    assert {(file.exempt, bool(file.hunks)) for file in change.files} == {(reason, not reason)}


@pytest.mark.parametrize("origin", ["vendor/pay.py", "docs/pay.py", "pay.txt"])
async def test_a_file_that_leaves_an_exempt_place_is_read_as_new(change_of, origin):
    change = await change_of({origin: SMALL}, {origin: None, "app/pay.py": SMALL}, ignore=["docs/"])
    assert render(change, change.hunks).count("\n+def ") == 10
    assert commentable(change, "app/pay.py", "head", 1, 1) is None  # GitHub shows only a rename


async def test_each_of_very_many_attributes_applies(change_of):
    attributes = "".join(f"api/m{n}.go linguist-generated\n" for n in range(1100))
    change = await change_of({".gitattributes": attributes}, {f"api/m{n}.go": "x\n" for n in range(1051, 1101)})
    assert [file.path for file in change.files if not file.exempt] == ["api/m1100.go"]


@pytest.mark.parametrize(
    ("path", "old", "new", "exempt", "unreadable"),
    [
        ("seed.sql", POINTER, NEWER, None, "it is named as source, but is in Git LFS"),
        ("plot.ipynb", POINTER, NEWER.replace("\n", "\r\n"), None, "it is named as source, but is in Git LFS"),
        ("hook", "true\n", POINTER, None, "it was text, and is now in Git LFS"),
        ("keys.py", GIT_CRYPT, GIT_CRYPT + b"x", None, "it is named as source, but is encrypted"),
        ("vars.yml", "a: 1\n", VAULT, None, "it is named as source, but is encrypted"),
        ("keys.rb", "a = 1\n", TRANSCRYPT, None, "it is named as source, but is encrypted"),
        ("token.age", AGE, AGE.replace("\n", "\r\n"), "encrypted", None),
        ("token.age", AGE, b"age-encryption.org/v1\n-> X25519 a\n--- b\n\xff\x81", "encrypted", None),
        ("token.asc", AGE, PGP, "encrypted", None),
        ("rates.json", "{}\n", POINTER, "in Git LFS", None),
        ("logo.png", POINTER, NEWER, "in Git LFS", None),
        ("seed.sql", POINTER, None, "in Git LFS", None),
        (".env", GIT_CRYPT, GIT_CRYPT + b"x", "encrypted", None),
        ("dumps/seed.sql", POINTER, NEWER, "ignored", None),
    ],
)
async def test_a_file_in_lfs_or_encrypted_is_named_as_not_read(change_of, path, old, new, exempt, unreadable):
    change = await change_of({path: old}, {path: new}, ignore=["dumps/"])
    assert [(file.exempt, file.unreadable, file.hunks) for file in change.files] == [(exempt, unreadable, [])]
    assert await run_checks(change) == []


async def test_code_that_leaves_lfs_or_only_starts_like_an_unreadable_file_is_read(change_of):
    after = {"a.sh": "evil\n", "b": POINTER + "evil\n", "c": VAULT + "evil\n", "d": "\0GITCRYPT\0\nevil\n"}
    after |= {"e": AGE.replace("RA==", "evil\nRA=="), "f": TRANSCRYPT + "evil\n"}
    change = await change_of({"a.sh": POINTER}, after)
    assert render(change, change.hunks).count("+evil") == 6


@pytest.mark.parametrize(
    ("path", "table", "exempt", "unreadable"),
    [
        ("secrets.yaml", "sops:\n", None, "it is named as source, but is encrypted"),
        (".env", "sops_mac=x\n", "encrypted", None),
        ("notes.md", "", None, None),
    ],
)
async def test_a_file_of_sops_is_named_as_not_read_and_its_plain_text_is_shown(
    change_of, path, table, exempt, unreadable
):
    change = await change_of({}, {path: f"port: ENC[AES256_GCM,data:YQ==,type:str]\nrun: evil\n{table}"})
    assert [(file.exempt, file.unreadable) for file in change.files] == [(exempt, unreadable)]
    assert "+run: evil" in render(change, change.hunks)


@pytest.mark.parametrize("start", ["#!/bin/sh\n", "# Set the machine up before the first deployment.\n"])
async def test_a_script_that_is_named_as_a_picture_is_read(change_of, start):
    change = await change_of({}, {"logo.png": f"{start}#\0\nevil\n"})
    assert "+evil" in render(change, change.hunks)


@pytest.mark.parametrize(
    ("old_path", "path", "content"),
    [
        ("a.pdf", "deploy.sh", "%PDF\nevil\n"),
        ("a.pdf", "deploy", "%PDF\nevil\n"),
        ("a.gif", "deploy", "GIF89a\n#\0\nevil\n"),
        ("a.bin", "deploy.sh", b"#" + bytes(500) + b"\nevil\n"),
        ("a.ipynb", "deploy", notebook("x = 1", plot="$(evil)")),
    ],
)
async def test_what_a_name_kept_from_being_read_is_read_after_a_rename(change_of, old_path, path, content):
    change = await change_of({old_path: content}, {old_path: None, path: content})
    shown = render(change, change.hunks)
    assert f"renamed from {old_path}" in shown and "evil" in shown


async def test_a_rename_to_source_does_not_pass_what_is_still_not_text(change_of):
    change = await change_of({"a.bin": POINTER}, {"a.bin": None, "a.sql": POINTER})
    assert change.files[0].unreadable == "it is named as source, but is in Git LFS"


@pytest.mark.parametrize("path", ["policy.json", "AndroidManifest.xml", "Gemfile.lock"])
async def test_an_unset_attribute_has_any_name_read(change_of, path):
    attributes = {".gitattributes": f"{path} -linguist-generated -linguist-vendored\n"}
    change = await change_of({path: "a\n" * 600} | attributes, {path: "b\n" * 600})
    assert not change.by_path[path].exempt


@pytest.mark.parametrize("header", ["Version: GnuPG v2", "Comment: GPGTools - https://gpgtools.org"])
async def test_a_pgp_message_with_a_header_is_named_as_encrypted(change_of, header):
    body = textwrap.fill(noise(300), 64)
    text = f"-----BEGIN PGP MESSAGE-----\n{header}\n\n{body}\n=AbCd\n-----END PGP MESSAGE-----\n"
    change = await change_of({"a": "a"}, {"deploy.sh.asc": text})
    assert change.files[0].exempt == "encrypted"


async def test_small_ciphertext_is_never_text(change_of):
    old, new = (b"\x8c\x0d\x04\x09\x03\x02" + random.Random(seed).randbytes(150) for seed in (1, 2))
    change = await change_of({"key.gpg": old.replace(b"\0", b"\1")}, {"key.gpg": new + b"\0"})
    assert change.files[0].exempt and not change.files[0].unreadable


async def test_an_unrelated_removal_does_not_end_an_exemption(change_of):
    after = {"src/old/index.js": None, "dist/new/index.js": "var a=1;" * 9000}
    change = await change_of({"src/old/index.js": "a\n", "dist/a.js": "1"}, after, ignore=["dist/"])
    assert change.by_path["dist/new/index.js"].exempt == "ignored"
