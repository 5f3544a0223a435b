import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.source.globs import check, matches

names = st.text("abé._- ", min_size=1, max_size=5).map(lambda name: f"x{name}y")


@pytest.mark.parametrize(
    ("patterns", "inside", "outside"),
    [
        (["*.py"], ["a.py", "src/.hidden/a.py", "a\nb.py"], ["a.pyc", "A.PY"]),
        (["src/auth/**"], ["src/auth/a", "src/auth/b/.c"], ["src/auth", "src/authors/a", "x/src/auth/a"]),
        ([" src/auth/\r"], ["src/auth/b/c"], ["src/auth", "x/src/auth/a"]),
        (["build/"], ["build/a", "x/build/a"], ["build"]),
        (["/setup.py", "./lib"], ["setup.py", "lib/a"], ["x/setup.py", "x/lib/a"]),
        (["docs/*"], ["docs/a"], ["docs/b/a"]),
        (["**/*.{ts,tsx}"], ["a.ts", "b/a.tsx"], ["a.js"]),
        (["docs/", "!*.py"], ["docs/a.md"], ["docs/conf.py", "a.md"]),
        (["app/[id]/**"], ["app/[id]/page.tsx", "app/i/page.tsx"], ["app/x/page.tsx"]),
        ([], [], ["a"]),
    ],
)
def test_patterns_mean_what_they_do_in_gitignore(patterns, inside, outside):
    assert [path for path in inside + outside if matches(path, patterns)] == inside


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (" ", "one line"),
        ("a" * 501, "500 characters"),
        ("{a,b}" * 30, "more than 64"),
        ("{1..999999999}", "more than 64"),
        ("*a" * 20, "more than 4"),
        ("../a", "top of the repository"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        check(pattern)


@given(st.lists(names, min_size=2, max_size=5))
def test_a_path_is_matched_by_itself_its_name_and_its_folders(parts):
    path = "/".join(parts)
    for pattern in path, parts[-1], f"{parts[-2]}/", f"/{parts[0]}/**", f"**/{parts[-1]}":
        assert matches(path, [pattern]) and not matches(path, [pattern, f"!{pattern}"])


@given(st.text("a*?[]{},./\\!-^:", max_size=12), st.text("a/.", min_size=1, max_size=8))
def test_a_pattern_is_either_refused_or_usable(pattern, path):
    try:
        checked = check(pattern)
    except ValueError:
        return
    assert matches(path, [checked]) == matches(path, [pattern])
