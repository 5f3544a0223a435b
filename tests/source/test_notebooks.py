import json
import random

import pytest

from app.source.formats.notebooks import FILLER, cells
from tests.source.samples import edited, notebook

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
