import re

import pytest

from app.source.diff.change import load_change, render
from app.source.git.programs import SourceError
from app.source.related.gathering import related_code
from app.source.snapshot import Snapshot
from tests.repos import Repo
from tests.source.samples import TOKEN

FILLER = "".join(f"    step{number}()\n" for number in range(8))
SHOP = {
    "shop/till.py": f"def settle_bill(bill):\n    rate = lookup(bill)\n{FILLER}    return bill.total\n",
    "shop/tax.py": "def apply_tax(total, rate):\n    return total * rate / 100\n",
    "shop/door.py": "def leave(guest):\n    paid = settle_bill(guest.bill)\n    return wave(paid)\n",
    "tests/test_till.py": "def test_it():\n    assert settle_bill(BILL) == 3\n",
}
TAXED = "shop/till.py", "return bill.total", "return apply_tax(bill.total, rate)"


@pytest.fixture
def shown(tmp_path):
    """The diff and the related code after edits: each a path, the old text and the new. None deletes the file."""
    repo = Repo(tmp_path)

    async def build(files, *edits, budget=6000):
        edited = {}
        for path, old, new in edits:
            text = edited.get(path, files.get(path, ""))
            assert old in text
            edited[path] = None if new is None else text.replace(old, new)
        base = repo.commit(None, files)
        change = await load_change(repo.path, base, repo.commit(base, edited))
        page = await related_code(change, change.hunks, budget)
        return render(change, change.hunks, page.context), page.text

    return build


@pytest.fixture
def related(shown):
    async def headings(*arguments):
        return re.findall("(?m)^## (.*)", (await shown(*arguments))[1])

    return headings


async def test_an_edit_comes_in_its_whole_function_with_its_callee_and_its_caller(shown):
    diff, related = await shown(SHOP, TAXED)
    assert diff.startswith("## shop/till.py\n@@ 1\n def settle_bill(bill):\n     rate = lookup(bill)\n     step0()\n")
    assert related == (
        f"## shop/tax.py: the change starts calling `apply_tax`\n@@ 1\n{SHOP['shop/tax.py']}"
        f"## shop/door.py: uses the changed `settle_bill`\n@@ 1\n{SHOP['shop/door.py'].rstrip()}"
    )


async def test_a_byte_order_mark_and_crlf_change_nothing(shown):
    saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in SHOP.items()}
    assert await shown(saved, TAXED) == await shown(SHOP, TAXED)


async def test_a_long_function_shows_its_first_line_and_those_near_the_edit(shown):
    diff, _ = await shown({"shop/till.py": SHOP["shop/till.py"].replace(FILLER, FILLER * 30)}, TAXED)
    assert "@@ 1\n def settle_bill(bill):\n@@ 204\n" in diff


async def test_a_function_in_a_large_c_file_comes_whole_with_its_callers_and_what_it_stops_calling(shown):
    body = FILLER.replace("()", "();")
    files = {
        "till.c": f"static int settle(struct till *t)\n{{\n{body}    lock_till(t);\ndone:\n{body}    return 7;\n}}\n"
        + "\n" * 30_000
        + "void close_till(struct till *t)\n{\n    settle(t);\n}\n",
        "lock.h": "void lock_till(struct till *t);\n",
        "lock.c": "void lock_till(struct till *t)\n{\n    t->locks++;\n}\n",
        "other.c": "static int settle(int a)\n{\n}\nvoid go(void)\n{\n    settle(1);\n}\n",
    }
    diff, related = await shown(files, ("till.c", "    lock_till(t);\n", ""))
    assert " static int settle(" in diff and "return 7;" in diff
    assert re.findall("## (.*)", related) == [
        "lock.c: the change stops calling `lock_till`",
        "till.c: uses the changed `settle`",
    ]


@pytest.mark.parametrize("edit", [("settle_bill", "close_bill"), ("", None)], ids=["renamed", "deleted"])
async def test_remaining_uses_of_what_is_gone_are_shown(related, edit):
    why = "still uses `settle_bill`, which the change removes"
    assert await related(SHOP, ("shop/till.py", *edit)) == [f"shop/door.py: {why}", f"tests/test_till.py: {why}"]


async def test_a_function_that_only_moved_is_not_called_removed(related):
    till = SHOP["shop/till.py"]
    assert await related(SHOP, ("shop/tax.py", "def", till + "def"), ("shop/till.py", till, "x = 1\n")) == []


async def test_a_function_that_is_now_imported_from_a_library_is_not_called_removed(related):
    files = {"a.py": SHOP["shop/tax.py"] + "\n" * 9 + "apply_tax(1, 2)\n"}
    assert await related(files, ("a.py", SHOP["shop/tax.py"], "from taxes import apply_tax\n")) == []


async def test_a_new_parameter_of_a_constructor_shows_who_constructs(related):
    files = {
        "till.py": "class CashTill:\n    def __init__(\n        self,\n    ):\n        ...\n",
        "notes.py": "spare: CashTill\n",
        "shop.py": "def open_shop(door):\n    return CashTill()\n",
    }
    edit = "till.py", "self,\n", "self,\n        coins,\n"
    assert await related(files, edit) == ["shop.py: calls `CashTill`, whose signature changes"]


async def test_a_changed_constant_shows_its_uses(related):
    files = {"till.h": "#define MOST_COINS 9\n", "till.c": '#include "till.h"\nint coins[MOST_COINS];\n'}
    assert await related(files, ("till.h", "9", "4")) == ["till.c: uses the changed `MOST_COINS`"]


async def test_an_override_is_shown_and_a_private_method_or_a_strangers_is_not(related):
    method = "    void announce(Bill bill) {\n        ring(bill.table);\n    }\n}\n"
    files = {
        "Till.java": "class Till {\n" + method,
        "BarTill.java": "class BarTill extends Till {\n" + method,
        "ShyTill.java": "class ShyTill extends Till {\n" + method.replace("void", "private void"),
        "Radio.java": "class Radio {\n" + method,
    }
    edit = "Till.java", "Bill bill", "Bill bill, int times"
    assert await related(files, edit) == ["BarTill.java: overrides `Till.announce`"]


async def test_of_two_namesakes_the_imported_one_is_shown_and_in_doubt_neither(related):
    files = SHOP | {"shop/duty.py": SHOP["shop/tax.py"], "shop/door.py": ""}
    assert await related(files, TAXED) == []
    files["shop/till.py"] = "from shop.duty import apply_tax\n" + files["shop/till.py"]
    assert await related(files, TAXED) == ["shop/duty.py: the change starts calling `apply_tax`"]


async def test_a_name_that_is_imported_from_a_library_is_not_the_repositorys(related):
    files = {
        "hooks/use-translation.ts": "export function useTranslation() {\n  return 1;\n}\n",
        "pages/a.ts": "import {\n  useTranslation,\n} from 'react-i18next';\nconst t = 1;\n",
    }
    assert await related(files, ("pages/a.ts", "= 1", "= useTranslation()")) == []
    files["pages/a.ts"] = files["pages/a.ts"].replace("react-i18next", "@/hooks")
    assert len(await related(files, ("pages/a.ts", "= 1", "= useTranslation()"))) == 1


async def test_a_plain_method_on_an_unknown_object_is_not_taken_for_the_repositorys(related):
    files = {"a.py": "class Box:\n    def get(self): ...\n\n\n\n\n\ndef look(table):\n    return 1\n"}
    assert await related(files, ("a.py", "return 1", "return table.get(1)")) == []


async def test_a_new_file_comes_with_the_sibling_most_like_it(related):
    route = "@login_required\ndef handle(request):\n    return render(request, Order.objects.all())\n"
    files = {"views/orders.py": route, "views/colours.py": "RED = 1\n"}
    new = "views/refunds.py", "", "def handle(request):\n    return render(request, Refund.objects.all())\n"
    assert await related(files, new) == ["views/orders.py: the nearest sibling of the new views/refunds.py"]


async def test_a_definition_is_found_behind_thousands_of_uses(related):
    files = {**SHOP, "a.py": "apply_tax(1, 2)\nsettle_bill(3)\n" * 7000}
    assert await related(files, TAXED) == ["shop/tax.py: the change starts calling `apply_tax`"]


@pytest.mark.parametrize(
    "edit",
    [
        ("README.md", "", "Call settle_bill(bill).\n"),
        ("shop/till.py", "    step3()\n", "    step3()\n    # see apply_tax()\n"),
        ("shop/till.py", "    rate", '    """Runs before\n    apply_tax(total).\n    """\n    rate'),
        ("shop/new.py", "", "def twice(n):\n    return print(2 * n, 'no apply_tax() here')\n"),
        ("logo.png", "", "\0\1\2" * 9),
    ],
    ids=["prose", "comment", "docstring", "self-contained", "binary"],
)
async def test_nothing_is_said_when_nothing_would_help(related, edit):
    assert await related(SHOP, edit) == []


async def test_variables_vendored_code_prose_messages_and_other_languages_are_not_uses(related):
    noise = {
        "shop/bar.py": "def pour(settle_bill):\n    return settle_bill + 1\n",
        "vendor/x.py": "settle_bill(1)\n",
        "NOTES.md": "settle_bill(1)\n",
        "shop/log.py": "say('in settle_bill()')\n",
        "web/till.js": "settle_bill(1)\n",
    }
    assert await related(SHOP | noise, TAXED) == await related(SHOP, TAXED)


async def test_no_line_of_the_diff_is_repeated(related):
    assert await related(SHOP, TAXED, ("shop/tax.py", "100", "100.0"), ("shop/door.py", "wave", "bow")) == []


async def test_credentials_are_masked(shown):
    files = {
        "shop/till.py": SHOP["shop/till.py"].replace("lookup(bill)", f"lookup('{TOKEN}')"),
        "shop/tax.py": f"def apply_tax(total, rate):\n    return ask('{TOKEN}')\n",
    }
    text = "".join(await shown(files, TAXED))
    assert "lookup(" in text and "return ask(" in text and TOKEN not in text


async def test_any_budget_is_kept(shown):
    bare, _ = await shown(SHOP, TAXED, budget=0)
    for budget in 40, 150, 300, 500:
        assert len("".join(await shown(SHOP, TAXED, budget=budget))) <= len(bare) + budget


async def test_a_search_that_runs_out_of_time_leaves_the_enclosing_function(shown, monkeypatch):
    async def too_slow(*_, **__):
        raise SourceError("git did not finish within 10 s.")

    monkeypatch.setattr(Snapshot, "search", too_slow)
    diff, related = await shown(SHOP, TAXED)
    assert "rate = lookup(bill)" in diff and not related
