import json
from types import SimpleNamespace

import pytest

from app.review.findings import anchors, suggestions
from app.source.diff.change import load_change
from tests.repos import Repo
from tests.source.samples import module, notebook

CARGO = '[[package]]\nname = "time"\nversion = "{}"\n'
GO = "package a\n\nfunc f(x int) int {\n\tif x > 0 {\n\t\treturn 1\n\t}\n\treturn 0\n}\n"


@pytest.fixture
def push(tmp_path):
    repo = Repo(tmp_path / "origin")
    base = repo.commit(None, {"vendor/lib.py": "", "b/own.py": "own = 1\n", "Cargo.lock": CARGO.format("0.3.1")})

    async def push(files, **options):
        return await load_change(repo.path, base, repo.commit(base, files), **options)

    return push


async def place_of(change, path, quote):
    return (await anchors.find(change, path, quote, None, None))[0]


async def suggested(push, path, content, quote, suggestion):
    change = await push({path: content})
    return await suggestions.fitted(change, await place_of(change, path, quote), quote, suggestion)


async def followed(change, place):
    return (await anchors.follow(change, [SimpleNamespace(number=1, side="head", place=place)]))[1]


async def test_a_path_may_be_written_as_a_diff_writes_it(push):
    change = await push({"ratio.py": "x = 1\n", "own.py": "own = 1\n"})
    paths = ["b/ratio.py", "a/ratio.py", "./ratio.py"]
    assert [(await place_of(change, path, "x = 1")).path for path in paths] == ["ratio.py"] * 3
    assert (await place_of(change, "b/own.py", "own = 1")).path == "b/own.py"


async def test_a_quote_from_what_was_shown_lands_on_the_line_of_the_file(push):
    saved = notebook('a = 1\nprint("rate")')
    files = {"a.ipynb": saved, "a.ps1": "a\r\nexit 1\r\n".encode("utf-16"), "Cargo.lock": CARGO.format("0.1.0")}
    change = await push(files)
    assert "print" in saved.split("\n")[(await place_of(change, "a.ipynb", 'print("rate")')).start - 1]
    assert (await place_of(change, "a.ps1", "exit 1")).start == 2
    assert (await place_of(change, "Cargo.lock", "+time 0.1.0")).code == 'version = "0.1.0"'


async def test_a_finding_in_a_very_long_line_holds_and_follows_only_its_stretch(push):
    roles = {f"user{n}": "viewer" for n in range(1400)} | {"user700": "admin"}
    place = await place_of(await push({"roles.json": json.dumps(roles)}), "roles.json", '"user700": "admin"')
    assert '"admin"' in place.code and len(place.code) < 1100
    later = await followed(await push({"roles.json": "\n" + json.dumps(roles | {"user700": "owner"})}), place)
    assert later.start == 2 and '"owner"' in later.code and len(later.code) < 1100


async def test_without_the_earlier_commit_an_added_line_is_not_taken_for_its_twin_in_the_base(push):
    change = await push({"b/own.py": "own = 1\nreworded = 2\n"})
    lost = (await place_of(change, "b/own.py", "own = 1")).model_copy(update={"sha": "1" * 40})
    nodes = [SimpleNamespace(number=n, side="head", place=lost, on_added_lines=bool(n)) for n in (0, 1)]
    assert list(await anchors.follow(change, nodes)) == [0]


@pytest.mark.parametrize("home", ["vendor/pay.py", "vendor/other.py", "docs/pay.py"])
async def test_a_finding_follows_its_file_into_an_exempt_folder(push, home):
    code = module(100) + "charge(card, twice=True)\n"
    place = await place_of(await push({"pay.py": code}), "pay.py", "charge(card, twice=True)")
    change = await push({home: code}, ignore=["docs/"])
    later = await followed(change, place)
    assert change.files[0].exempt and (later.path, later.start) == (home, 501)


@pytest.mark.parametrize(
    ("quote", "suggestion", "fitted"),
    [
        ("        return 1", "        return 2", "\t\treturn 2"),
        ("    return 1", "    return 2", "\t\treturn 2"),
        ("return 1", "return 2", "\t\treturn 2"),
        ("  if x > 0 {\n    return 1", "  if x > 1 {\n    return 2", "\tif x > 1 {\n\t\treturn 2"),
        ("return 0", "if x < 0 {\n    return -1\n}\nreturn 0", "\tif x < 0 {\n\t\treturn -1\n\t}\n\treturn 0"),
    ],
)
async def test_a_suggestion_keeps_the_files_tabs(push, quote, suggestion, fitted):
    assert await suggested(push, "a.go", GO, quote, suggestion) == fitted


async def test_a_suggestion_is_kept_where_the_file_did_not_parse_before_either(push):
    code = "EXPORT(int) API f(a) BEGIN {{ ]\nint x = 1;\n"
    assert await suggested(push, "a.c", code, "int x = 1;", "int x = 2;") == "int x = 2;"


@pytest.mark.parametrize(
    ("path", "content", "suggestion", "reason"),
    [
        ("a.c", "/* 计算两个数的和 */\nx = 1\n".encode("gbk"), "x = 2", "not UTF-8"),
        ("a.ipynb", notebook("x = 1"), "x = 2", "this kind of file"),
        ("a.py", "x = 1" + ", 1" * 1000, "x = 2", "very long line"),
        ("a.py", "x = 1; y = 2\n", "x = 2", "only a part"),
        ("a.py", "max = 1\n", "x = 2", "only a part"),
        ("a.py", "x = 1\n", "x = 1", "the same as the code"),
        ("a.py", "if a:\r\n    x = 1\r\n", "    x = 1", "the same as the code"),
        ("a.py", "x = 1\n", "x = (", "would not with it"),
    ],
    ids=lambda value: value[:12],
)
async def test_a_refused_suggestion_gives_its_one_reason(push, path, content, suggestion, reason):
    with pytest.raises(suggestions.Unfit, match=reason):
        await suggested(push, path, content, "x = 1", suggestion)
