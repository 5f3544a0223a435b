import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.source.formats.quotes import locate

TEXT = (
    "def pay(x):\r\n\tif x:\r\n\t\treturn None\r\n\r\n\tlog(x,\r\n\t    1)\r\n\treturn None\r\n- item\r\n404: gone\r\n"
)


@pytest.mark.parametrize(
    ("quote", "lines"),
    [
        ("if x:\n    return None", (2, 3)),
        ("log(x, 1)", (5, 6)),
        ("pay(x)", (1, 1)),
        ("@@ 1\n def pay(x):\n-    if not x:\n+    if x:", (1, 2)),
        ("-if x:\n+if y:\n return None", (2, 3)),
        ("  5 | log(x,\n  6 |   1)", (5, 6)),
        ("3+  return None\n4+\n5+  log(x,", (3, 5)),
        ("```python\nif x:\n```", (2, 2)),
        ("`if x:`", (2, 2)),
        ("- item\n404: gone", (8, 9)),
        ("+- item\n+404: gone", (8, 9)),
        ("if y:", None),
        ("def pay(x):\nlog(x,", None),
        (" \n", None),
        ("+", None),
    ],
)
def test_a_quote_is_found_as_models_write_it(quote, lines):
    assert locate(TEXT, quote) == lines


def test_repeats_are_settled_by_the_hint_then_the_changed_lines():
    assert locate(TEXT, "return None") == (3, 3)
    assert locate(TEXT, "return None", prefer=[(6, 7)]) == (7, 7)
    assert locate(TEXT, "return None", hint=4, prefer=[(6, 7)]) == (3, 3)
    assert locate("max = 10\nx = 1\n", "x = 1") == (2, 2)


@given(st.lists(st.text("ab1+-( \t\r", max_size=6), min_size=1, max_size=20), st.data())
def test_any_lines_are_found_where_they_are(lines, data):
    lines = [f"{line};" for line in lines]
    first = data.draw(st.integers(1, len(lines)))
    last = data.draw(st.integers(first, len(lines)))
    quote = "\n".join(f"  {line.strip()}" for line in lines[first - 1 : last])
    assert locate("\r\n".join(lines), quote, hint=first) == (first, last)
