"""Choosing what to say of a change."""

import pytest

from app.review.storage.prepared_change import ChangedFile, HunkLines, PreparedChange
from app.review.storage.tasks import Submitted
from app.review.views.changes import select

TOP, LOW, OTHER = HunkLines("a.py", 7, 10, 14), HunkLines("a.py", 37, 40, 43), HunkLines("b.py", 1, 2, 5)
THEN = {"top": TOP, "low": LOW, "other": OTHER}


def file(path, additions=1, **more):
    return ChangedFile(path=path, additions=additions, deletions=0, **{"exempt": None, "unreadable": None} | more)


def change(lines, files=None):
    files = files or [file(path) for path in {each.path for each in lines.values()}]
    rest = {"fingerprint": "", "unread": 0, "alerts": [], "new_file_faults": None, "unmatched": []}
    return PreparedChange(files=files, hunks=len(lines), edits={key: key for key in lines}, lines=lines, **rest)


def said(*entries, hunks=THEN, run_id=1, same_description=True, **output):
    changes = [{"path": path, "text": text, "in_description": not text.endswith("!")} for path, text in entries]
    output = {"summary": f"Summary {run_id}.", "changes": changes} | output
    return Submitted(run_id=run_id, output=output, hunks=hunks, same_description=same_description)


def texts(changes):
    return [entry.text for entry in changes.entries]


@pytest.mark.parametrize(
    ("path", "now", "shown"),
    [
        ("a.py:41", THEN, ("a.py", 41)),
        ("`./a.py:L41-43`", THEN, ("a.py", 41)),
        ("a.py:41", {"low": HunkLines("a.py", 47, 50, 53)}, ("a.py", 51)),
        ("a.py:41", {"top": TOP, "changed": LOW}, None),
        ("a.py", THEN, ("a.py", 10)),
        ("a.py:9999", THEN, ("a.py", 10)),
        ("a.py", {"top": TOP, "low": LOW}, ("a.py", 10)),
        ("a.py", {"top": TOP, "other": OTHER}, None),
        ("caller.py:3", THEN, ("caller.py", None)),
        ("", THEN, ("", None)),
        ("caller.py:3", {"top": TOP, "low": LOW}, None),
        ("a.py:41", {}, None),
    ],
)
def test_an_entry_lasts_as_long_as_the_hunks_that_it_is_about(path, now, shown):
    changes = select([said((path, "Differs."))], change(now))
    assert [(entry.path, entry.line) for entry in changes.entries] == ([shown] if shown else [])
    assert not changes.summaries


def test_a_line_between_two_hunks_belongs_to_the_one_that_has_begun():
    close = {"top": HunkLines("a.py", 1, 4, 24), "low": HunkLines("a.py", 20, 23, 26)}
    submitted = [said(("a.py:21", "Top."), ("a.py:23", "Low."), hunks=close)]
    assert texts(select(submitted, change({"top": close["top"]}))) == ["Top."]


@pytest.mark.parametrize(
    ("submitted", "shown"),
    [
        ([said(("a.py", "One."), ("b.py", "Two!"))], ["Two!", "One."]),
        ([said(("a.py", "One."), ("b.py", "Two!"), same_description=False)], ["One.", "Two!"]),
        ([said(("a.py", "First pass.")), said(("b.py", "Second pass."), run_id=2)], ["First pass."]),
        ([said(), said(("b.py", "By qa."), run_id=2)], ["By qa."]),
        ([said(("gone.py", "Taken back."), hunks={"lost:gone": None, "top": TOP})], []),
        (
            [said(("b.py", "B."), hunks={"other": OTHER}, run_id=2), said(("a.py", "A."), ("a.py", "Lesser."))],
            ["A.", "B.", "Lesser."],
        ),
    ],
)
def test_which_entries_are_shown_and_in_what_order(submitted, shown):
    assert texts(select(submitted, change(THEN))) == shown


def test_summaries_stand_in_where_no_reviewer_sent_entries():
    submitted = [said(hunks={"other": None}, run_id=3), said(run_id=2), said(run_id=1)]
    assert select(submitted, change(THEN)).summaries == ["Summary 2.", "Summary 3."]


def test_the_order_of_reading_and_the_mechanical_files():
    sizes = {"tests/test_a.py": 90, "small.py": 1, "big.py": 50, "a.py": 2, "gen/x.py": 5, "gen/y.py": 9}
    files = [file(*each) for each in sizes.items()]
    files += [file("moved.py", 0, old_path="was.py"), file("logo.png", 0, exempt="binary")]
    then = {path: HunkLines(path, 1, 1, 1) for path in sizes}
    now = then | {"pushed since": HunkLines("gen/y.py", 9, 9, 9)}
    changes = select([said(("a.py", "A."), hunks=then, mechanical=["gen/*", "../bad"])], change(now, files))
    assert [each.path for each in changes.reading_order] == [
        "big.py",
        "gen/y.py",
        "small.py",
        "tests/test_a.py",
    ]
    assert [each.path for each in changes.mechanical] == ["gen/x.py", "moved.py", "logo.png"]


def test_three_thousand_files_are_all_counted_in_a_few_lines():
    paths = [f"src/p{n % 40}/q{n % 9}/m{n}.py" for n in range(3000)]
    lines = {path: HunkLines(path, 1, 1, 1) for path in paths}
    parts = [paths[start : start + 100] for start in range(0, 3000, 100)]
    submitted = [
        said(*((path, "Differs.") for path in part[:6]), hunks={path: lines[path] for path in part}, run_id=number)
        for number, part in enumerate(parts)
    ]
    changes = select(submitted, change(lines))
    assert (len(changes.entries), len(changes.further), changes.left_out) == (8, 16, 156)
    assert len(changes.reading_order) == 6 and sum(each.files for each in changes.reading_order) == 3000 - 8
