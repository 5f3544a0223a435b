import pytest

from app.source.cache import GitCache
from app.source.change import load_change
from app.source.git import SourceError
from app.source.local import capture
from tests.repos import Repo


@pytest.fixture
def cache(tmp_path):
    return GitCache(tmp_path / "cache", 10**9)


@pytest.fixture
def work(tmp_path):
    work = Repo(tmp_path / "my shop", bare=False)
    work.git("reset", "--hard", work.commit(None, {"src/a.py": "a = 1\n", "gone.py": "g\n", ".gitignore": ".env\n"}))
    work.git("switch", "--create", "feature")
    work.git("reset", "--hard", work.commit(work.git("rev-parse", "main"), {"b.py": "b = 1\n"}, "Add b\n\nIt helps."))
    return work


def state(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def changed(cache, local):
    change = await load_change(cache.path(local.key), local.merge_base, local.head_sha, rules_from=local.base_sha)
    return {file.path: file.status for file in change.files}


async def test_uncommitted_work_is_captured_and_the_repository_is_untouched(cache, work):
    for name in "src/a.py", "staged.py", "new.py", ".env":
        (work.path / name).write_text(f"# {name}\n")
    (work.path / "gone.py").unlink()
    work.git("add", "staged.py")
    before = state(work.path)
    local = await capture(cache, work.path / "src", None)
    assert await changed(cache, local) == {"gone.py": "removed", "src/a.py": "modified"} | dict.fromkeys(
        ["b.py", "new.py", "staged.py"], "added"
    )
    assert (local.name, local.branch, local.base_ref) == ("my shop", "feature", "main")
    assert (local.title, local.body) == ("Add b", "It helps.")
    assert await capture(cache, work.path, None) == local
    assert state(work.path) == before


async def test_the_remotes_default_branch_is_the_base(cache, work):
    fork = work.git("rev-parse", "main")
    tip = work.commit(fork, {"later.py": "x\n"})
    work.git("update-ref", "refs/remotes/origin/trunk", tip)
    work.git("remote", "add", "origin", str(work.path))
    work.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    local = await capture(cache, work.path, None)
    assert (local.base_ref, local.base_sha, local.merge_base) == ("origin/trunk", tip, fork)
    assert local.head_sha == work.git("rev-parse", "HEAD")
    assert await changed(cache, local) == {"b.py": "added"}


async def test_a_linked_work_tree_with_windows_line_endings(cache, work, tmp_path):
    work.git("config", "core.autocrlf", "true")
    work.git("worktree", "add", "--detach", str(tmp_path / "linked"))
    (tmp_path / "linked/src/a.py").write_bytes(b"a = 1\r\n")
    (tmp_path / "linked/b.py").write_bytes(b"b = 2\r\n")
    assert await changed(cache, await capture(cache, tmp_path / "linked", "HEAD")) == {"b.py": "modified"}


async def test_mistakes_are_named(cache, work, tmp_path):
    work.git("branch", "--move", "main", "trunk")
    for directory, base, cause in [
        (tmp_path, None, "not inside the working copy"),
        (tmp_path / "absent", None, "not a folder"),
        (Repo(tmp_path / "new", bare=False).path, None, "no commits yet"),
        (work.path, None, "Name one with --base"),
        (work.path, "--all", "no branch, tag or commit named '--all'"),
        (work.path, work.commit(None, {"x": "1"}), "shares no history"),
    ]:
        with pytest.raises(SourceError, match=cause):
            await capture(cache, directory, base)
