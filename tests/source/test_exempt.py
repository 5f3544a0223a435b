import pytest

from app.source.diff.change import render
from tests.source.samples import commentable, module

SMALL, LARGE = module(10), module(250)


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
