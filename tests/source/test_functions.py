import pytest

from app.source.diff.change import load_change, render
from app.source.diff.functions import rest_of_functions
from tests.repos import Repo

FILLER = "".join(f"    step{number}()\n" for number in range(8))
TILL = f"def settle(bill):\n    rate = lookup(bill)\n{FILLER}    return bill.total\n"


@pytest.fixture
def diff(tmp_path):
    repo = Repo(tmp_path)

    async def after_edit(path, text, old="bill.total", new="bill.total * rate"):
        base = repo.commit(None, {path: text})
        change = await load_change(repo.path, base, repo.commit(base, {path: text.replace(old, new)}))
        return render(change, change.hunks, await rest_of_functions(change, change.hunks))

    return after_edit


async def test_an_edit_comes_in_its_whole_function_however_the_file_was_saved(diff):
    shown = await diff("till.py", TILL)
    assert shown.startswith("## till.py\n@@ 1\n def settle(bill):\n     rate = lookup(bill)\n     step0()\n")
    assert await diff("till.py", "\ufeff" + TILL.replace("\n", "\r\n")) == shown


async def test_a_long_function_shows_its_first_line_and_those_near_the_edit(diff):
    assert "@@ 1\n def settle(bill):\n@@ 204\n" in await diff("till.py", TILL.replace(FILLER, FILLER * 30))


async def test_a_line_removed_from_a_function_in_a_large_c_file_comes_with_the_rest(diff):
    body = FILLER.replace("()", "();")
    text = f"static int settle(till *t)\n{{\n{body}    lock(t);\ndone:\n{body}    return 7;\n}}\n" + "\n" * 30_000
    shown = await diff("till.c", text, "    lock(t);\n", "")
    assert " static int settle(" in shown and "return 7;" in shown
