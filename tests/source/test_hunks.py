import random

from hypothesis import given
from hypothesis import strategies as st

from app.source.diff.change import render
from app.source.diff.hunks import MOST_LINES, Hunk, Row, cut, show
from app.source.diff.parts import size, split
from tests.source.samples import noise

lines = st.lists(st.tuples(st.sampled_from("+- "), st.sampled_from(["", "a", "  b", "}"]), st.integers(1, 90)))


def hunks_of(marked, first=1):
    rows, base, head = [], first, first
    for mark, text in marked:
        rows.append(Row(mark, base, head, text, (mark + text).encode()))
        base, head = base + (mark != "+"), head + (mark != "-")
    return cut("a.py", [("", rows)])


def hunk(path, chars, number=0):
    return Hunk(path, f"{path}{number}", "x" * chars)


def paths(parts):
    return [[hunk.path for hunk in part] for part in parts]


@given(lines, st.integers(2, 500))
def test_each_changed_line_is_in_one_small_hunk_whose_key_ignores_its_place(runs, shift):
    marked = [(mark, text) for mark, text, count in runs[:8] for _ in range(count)]
    hunks = hunks_of(marked)
    changed = [mark + text for mark, text in marked if mark != " "]
    assert [line for line in show(hunks) if line[0] in "+-"] == changed
    assert sum(len(hunk.added + hunk.removed) for hunk in hunks) == len(changed)
    assert all(len(hunk.added + hunk.removed) <= MOST_LINES for hunk in hunks)
    assert len({hunk.key for hunk in hunks}) == len(hunks)
    moved = hunks_of([(mark, "other" if mark == " " else text) for mark, text in marked], first=shift)
    assert [hunk.edit for hunk in moved] == [hunk.edit for hunk in hunks]
    assert [hunk.key for hunk in hunks_of(marked, first=shift)] == [hunk.key for hunk in hunks]


@given(st.integers(0, 10**6), st.integers(0, 600))
def test_an_inserted_line_disturbs_only_its_neighbourhood(seed, place):
    pick = random.Random(seed)
    marked = [("+", pick.choice(["", f"def f{n}():", f"  x{n}", f"  y{n}", f"    z{n}"])) for n in range(600)]
    known = {hunk.edit for hunk in hunks_of(marked)}
    marked.insert(place, ("+", "  inserted"))
    assert 1 <= sum(hunk.edit not in known for hunk in hunks_of(marked)) <= 3


@given(
    st.lists(st.tuples(st.sampled_from(["a.py", "x/a.py", "x/b.py", "t/test_b.py", "y/c"]), st.integers(1, 120))),
    st.integers(50, 500),
)
def test_each_hunk_is_in_one_part_that_fits(sizes, limit):
    hunks = [hunk(path, chars, number) for number, (path, chars) in enumerate(sizes)]
    parts = split(hunks, limit)
    assert sorted(hunk.key for part in parts for hunk in part) == sorted(hunk.key for hunk in hunks)
    assert all(part and (size(part) <= limit or len(part) == 1) for part in parts)
    assert len(parts) <= 2 * size(hunks) / limit + 1


def test_a_file_stays_with_its_test():
    names = [
        "api/auth.py",
        "api/users.py",
        "tests/test_auth.py",
        "web/Cart.test.ts",
        "web/Cart.ts",
        "web/a.ts",
        "web/b.ts",
    ]
    assert paths(split([hunk(name, 100) for name in names], 600)) == [
        ["api/auth.py", "tests/test_auth.py", "api/users.py"],
        ["web/Cart.test.ts", "web/Cart.ts", "web/a.ts", "web/b.ts"],
    ]


def test_a_huge_file_is_split_evenly_and_in_order():
    hunks = [hunk("big.py", 100, number) for number in range(12)]
    assert split(hunks, 1100) == [hunks[:6], hunks[6:]]


async def test_a_heading_masks_what_reading_the_file_masks(change_of):
    lines = ["-----BEGIN PRIVATE" + " KEY-----", *(noise(64, seed) for seed in range(1, 9)), "Q" + noise(28)]
    text = 'KEY="' + "\n".join(lines) + '\n-----END PRIVATE KEY-----"\n\n# Server\n# Local only\n'
    change = await change_of({".env": text + "PORT=1\n"}, {".env": text + "PORT=2\n"})
    assert noise(28) not in render(change, change.hunks)
