import base64
import json
import random

import pytest

from app.source.diff.change import render
from app.source.formats.notebooks import FILLER, cells
from tests.source.samples import edited, noise, notebook

NAMES = ["source", "input", "worksheets", "metadata", "kernelspec", "tags", "outputs", "cells", "nbformat", "id"]


def saved(source, **others):
    return json.dumps({"cells": [{"cell_type": "code", "source": source}], "nbformat": 4} | others, indent=1)


def shown(text):
    return [line for line in cells(text).split("\n") if line != FILLER]


@pytest.mark.parametrize(
    "text",
    [
        saved("harmless()", nbformat=3, worksheets=[{"cells": [{"cell_type": "code", "input": "run()"}]}]),
        saved("harmless()", nbformat="4"),
        saved("harmless()").replace('"source"', '"source": "run()", "source"'),
    ],
    ids=["format 3", "format as text", "repeated key"],
)
def test_a_notebook_whose_cells_jupyter_may_not_load_is_shown_raw(text):
    assert cells(text) == text


def test_lines_are_shown_where_jupyter_breaks_them():
    source = ["a = 1 # ", "check()\n", "b = 2 # ⏎check()\n", "# c\rrun()"]
    assert shown(saved(source)) == ["# %% [code]", "a = 1 # check()", r"b = 2 # \u23cecheck()", r"# c\rrun()"]


def test_the_kernel_is_shown_and_the_version_of_its_language_is_not():
    metadata = {"kernelspec": {"name": "bash"}, "language_info": {"version": "5"}}
    assert shown(saved("ls", metadata=metadata)) == ["# %% [code]", "ls", '# %% metadata kernelspec name: "bash"']


def test_many_strings_on_one_line_are_one_line():
    assert cells(json.dumps(json.loads(saved(["a\n"] * 5000)))) == "# %% [code]" + "⏎a" * 5000


@pytest.mark.parametrize("indent", [None, 1])
def test_any_changed_value_is_shown_on_its_line_unless_the_manual_lists_its_kind(indent):
    before = json.loads(notebook("a = 1\nb = 2", plot="AA")) | {"metadata": {"kernelspec": {"name": "python3"}}}
    for seed in range(300):
        after, keys, mark = edited(before, random.Random(seed), NAMES)
        text = json.dumps(after, indent=indent)
        lines = [line for line, raw in zip(cells(text).split("\n"), text.split("\n"), strict=True) if mark in raw]
        is_left_out = keys[0] == "cells" and (keys[2:3] in (["outputs"], ["id"]) or keys[2:4] == ["metadata", "id"])
        is_in_heading = keys[2:] == ["cell_type"] and mark in cells(text)
        assert mark in lines[0] or is_in_heading or is_left_out, (seed, keys)


def on_one_line(*sources, **metadata):
    """As Kaggle saves a notebook."""
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": source} for source in sources]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, separators=(",", ":"))


async def test_a_small_file_does_not_grow_by_its_keys(change_of):
    many = {"k " * 140: [0] * 2000}
    lock = json.dumps({"packages": {"node_modules/a": {"version": "1.0.0"}}} | many)
    change = await change_of({"a": "a"}, {"a.ipynb": on_one_line(**many), "package-lock.json": lock})
    assert [file.form for file in change.files] == ["lines", "lines"] and len(render(change, change.hunks)) < 20_000


@pytest.mark.parametrize("line", ["%env DB_PASSWORD={}", "!export API_TOKEN={}"])
async def test_a_credential_is_masked_in_a_notebook_on_one_line(change_of, line):
    change = await change_of({"a": "a"}, {"a.ipynb": on_one_line(line.format(noise(28)) + "\nimport os\n")})
    assert "import os" in (shown := render(change, change.hunks)) and noise(28) not in shown


async def test_a_long_notebook_on_one_line_is_read(change_of):
    cells = ["\n".join(f"value_{i}_{j} = compute({j}, frame)" for j in range(20)) for i in range(90)]
    change = await change_of({"a": "a"}, {"a.ipynb": on_one_line(*cells)})
    assert not change.files[0].unreadable


async def test_a_picture_pasted_into_a_notebook_does_not_keep_its_code_from_being_read(change_of):
    picture = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(60_000)).decode()
    cells = [
        {"cell_type": "markdown", "source": [f"![image.png](data:image/png;base64,{picture})"]},
        {"cell_type": "code", "source": ["rate = 1\n"]},
    ]
    change = await change_of({"a": "a"}, {"a.ipynb": json.dumps({"cells": cells, "nbformat": 4}, indent=1)})
    assert not change.files[0].unreadable and "rate = 1" in render(change, change.hunks)
