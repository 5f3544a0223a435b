"""`quorum review` and the hook, in clones as people have them."""

import pytest

from app.source.git.clone import Clone
from tests.fakes.panel import bug
from tests.local.conftest import program, quorum
from tests.local.test_review import before_push
from tests.repos import Repo

IGNORING = {".github/quorum.yml": "ignore: [customers/**]\n"}
CUSTOMERS = {"customers/list.py": "name = 'Ada Private'\n"}


def commit(work, files):
    for name, text in files.items():
        (work.path / name).parent.mkdir(parents=True, exist_ok=True)
        (work.path / name).write_text(text)
    work.git("add", "--all")
    work.git("commit", "-m", "Work")


def advance(work, branch, files):
    """Someone else's commit arrives on a branch of origin."""
    work.git("push", "origin", f"{work.commit(work.git('rev-parse', f'origin/{branch}'), files)}:refs/heads/{branch}")


def sent(story):
    return "\n".join(request.text for request in story.model.requests)


@pytest.fixture
def origin(work, tmp_path):
    work.git("remote", "add", "origin", str((origin := Repo(tmp_path / "origin")).path))
    work.git("push", "origin", "main", "main:develop")
    work.git("remote", "set-head", "origin", "main")
    return origin


@pytest.mark.parametrize("how", ["rebase", "merge", "cherry-pick"])
async def test_a_branch_is_never_compared_with_its_own_copy(work, origin, how):
    commit(work, {"ratio.py": bug()})
    advance(work, "main", {"other.py": "a = 1\n"})
    work.git(how, "origin/main")
    work.git("push", "-u", "origin", "mine:alice/ratio")
    advance(work, "alice/ratio", {"more.py": "a = 1\n"})
    work.git("branch", "--move", "better-name")
    assert await Clone(work.path).default_base("HEAD") == "origin/main"


@pytest.mark.parametrize("how", ["rebase", "merge", "pull", "reset"])
async def test_following_another_branch_does_not_make_it_the_branchs_own(work, origin, how):
    work.git("switch", "--create", "stacked", "origin/develop")
    advance(work, "develop", {"other.py": "a = 1\n"})
    work.git(*([how] if how == "pull" else [how, "origin/develop"]))
    work.git("branch", "--move", "better-name")
    commit(work, {"ratio.py": bug()})
    assert await Clone(work.path).default_base("HEAD") == "origin/develop"


async def test_a_colleagues_branch_under_another_name_does_not_pass_unread(unstarted, work, origin):
    advance(work, "develop", {"ratio.py": bug()})
    work.git("switch", "--create", "pr-12", "origin/develop")
    status, _, error = await quorum(work, "review")
    assert status == 2 and "nothing that its upstream, origin/develop, lacks" in error


async def test_a_merge_under_way_does_not_make_the_bases_work_mine(unstarted, work, origin):
    commit(work, {"cart.py": "total = 1\n"})
    advance(work, "main", {"cart.py": "total = 2\n", "theirs.py": bug()})
    assert (await program(work.path, "git", "merge", "origin/main"))[0] == 1
    (work.path / "cart.py").write_text("total = 3\n")
    assert (await quorum(work, "review"))[0] == 0 and "total = 3" in sent(unstarted)


async def test_a_push_to_a_stale_fork_is_not_stopped_for_upstreams_faults(unstarted, work, origin, tmp_path):
    work.git("remote", "add", "upstream", str(Repo(tmp_path / "upstream").path))
    work.git("push", "upstream", f"{work.commit(work.git('rev-parse', 'main'), {'theirs.py': bug()})}:refs/heads/main")
    work.git("remote", "set-head", "upstream", "main")
    work.git("rebase", "upstream/main")
    commit(work, {"mine.py": "a = 1\n"})
    assert (await before_push(work, "mine"))[0] == 0 and unstarted.seats == ["engineer"]


async def test_a_push_is_under_the_bases_present_rules_and_not_those_of_the_last_push(unstarted, work, origin):
    commit(work, {".github/quorum.yml": "ignore: [ratio.py]\n", "earlier.py": "earlier = 1\n"})
    work.git("push", "-u", "origin", "mine")
    advance(work, "main", IGNORING)
    commit(work, CUSTOMERS | {"ratio.py": bug()})
    status, out, _ = await before_push(work, "mine")
    assert status == 1 and "Compared with origin/mine." in out
    assert "Ada Private" not in sent(unstarted) and "earlier = 1" not in sent(unstarted)


async def test_a_first_push_is_under_its_own_rules(unstarted, work, tmp_path):
    work.git("branch", "--delete", "main")
    commit(work, IGNORING | CUSTOMERS)
    work.git("remote", "add", "origin", str(Repo(tmp_path / "origin").path))
    await before_push(work, "mine")
    assert "total = 0" in sent(unstarted) and "Ada Private" not in sent(unstarted)


async def test_the_advised_dismissal_closes_the_finding_that_was_shown(unstarted, work, origin):
    work.git("branch", "other", work.commit(work.git("rev-parse", "main"), {"other.py": bug()}))
    commit(work, {"ratio.py": bug()})
    await quorum(work, "review")
    advice = (await before_push(work, "other"))[1].split("If a finding is wrong: quorum ")[1].split()
    assert "one finding at a time" in (await quorum(work, "dismiss", "F1", "F2", "never", "empty"))[2]
    assert (await quorum(work, *advice, "caf\udce9"))[0] == 0
    assert ((await quorum(work, "review"))[0], (await before_push(work, "other"))[0]) == (1, 0)


async def test_quorums_own_data_is_never_part_of_a_change(unstarted, work):
    (inside := work.path / ".quorum").mkdir()
    (inside / "master.key").write_text("the key\n")
    status, _, error = await quorum(work, "review", QUORUM_DATA_DIR=str(inside))
    assert (status, unstarted.seats) == (2, []) and "Have git ignore that" in error
    (work.path / ".gitignore").write_text(".quorum/\n")
    assert (await quorum(work, "review", QUORUM_DATA_DIR=str(inside)))[0] == 0 and "the key" not in sent(unstarted)


async def test_the_hook_reads_the_repository_that_is_pushed_and_no_other(unstarted, work, origin, tmp_path):
    """As for dotfiles, whose work tree holds other clones."""
    commit(work, {"ratio.py": bug()})
    line = f"refs/heads/mine {work.git('rev-parse', 'mine')} refs/heads/mine {'0' * 40}\n"
    (work.path / ".git").rename(dots := tmp_path / "dots.git")
    other, named = Repo(tmp_path / "other", bare=False), {"GIT_DIR": str(dots)}
    status, _, error = await quorum(other, "review", "--pushed", typed=line, **named)
    assert status == 2 and "lacks what is being pushed" in error
    status, out, _ = await quorum(other, "review", "--pushed", typed=line, **named, GIT_WORK_TREE=str(work.path))
    assert status == 1 and "Guard the division" in out


async def test_a_contributors_fork_is_read_when_pushed_to_origin(unstarted, work, origin, tmp_path):
    work.git("remote", "add", "bob", str(Repo(tmp_path / "bob").path))
    work.git("push", "bob", f"{work.commit(work.git('rev-parse', 'main'), {'ratio.py': bug()})}:refs/heads/main")
    work.git("remote", "set-head", "bob", "main")
    work.git("switch", "main")
    work.git("merge", "bob/main")
    assert (await before_push(work, "main"))[0] == 1


@pytest.mark.parametrize("branch", ["develop", "feature"])
async def test_a_push_keeps_to_what_develop_ignores(unstarted, work, origin, branch):
    advance(work, "develop", IGNORING)
    work.git("switch", "--create", branch, "--track" if branch == "develop" else "--no-track", "origin/develop")
    commit(work, CUSTOMERS | {"a.py": "a = 1\n"})
    status, _, error = await before_push(work, branch)
    assert (status, unstarted.seats) == (2, []) and "origin/develop ignores customers/list.py" in error
    assert (await quorum(work, "review", "--base", "origin/develop"))[0] == 0
    assert "a = 1" in sent(unstarted) and "Ada Private" not in sent(unstarted)


async def test_a_branch_that_was_merged_once_keeps_its_base(unstarted, work, origin):
    advance(work, "develop", {"theirs.py": bug()})
    work.git("switch", "--create", "feature", "origin/develop")
    commit(work, {"one.py": "a = 1\n"})
    work.git("switch", "--detach", "origin/develop")
    work.git("merge", "--no-ff", "-m", "Merge", "feature")
    work.git("push", "origin", "HEAD:develop")
    work.git("switch", "feature")
    work.git("merge", "origin/develop")
    commit(work, {"two.py": "a = 2\n"})
    status, out, _ = await quorum(work, "review")
    assert (status, await Clone(work.path).default_base("HEAD")) == (0, "origin/develop"), out


async def test_ignoring_only_keys_does_not_send_the_data_folder(unstarted, work):
    (inside := work.path / ".quorum").mkdir()
    (work.path / ".gitignore").write_text("*.key\n")
    (work.path / "a.py").write_text("a = 1\n")
    await quorum(work, "review", QUORUM_DATA_DIR=str(inside))
    result = await quorum(work, "review", QUORUM_DATA_DIR=str(inside))
    assert "## .quorum/" not in sent(unstarted), result


async def test_the_hook_without_origin_head_is_under_the_bases_rules(unstarted, work, origin):
    work.git("remote", "set-head", "origin", "--delete")
    commit(work, {".github/quorum.yml": "ignore: [ratio.py]\n"})
    work.git("push", "-u", "origin", "mine")
    commit(work, {"ratio.py": bug()})
    result = await before_push(work, "mine")
    assert result[0] == 1, result


async def test_a_second_push_of_a_branch_keeps_to_what_its_base_ignores(unstarted, work, origin):
    advance(work, "develop", IGNORING)
    work.git("switch", "--create", "feature", "--no-track", "origin/develop")
    commit(work, {".github/quorum.yml": "ignore: [ratio.py]\n"})
    work.git("push", "-u", "origin", "feature")
    commit(work, CUSTOMERS | {"ratio.py": bug()})
    assert ((await before_push(work, "feature"))[0], unstarted.seats) == (2, [])
    work.git("branch", "--set-upstream-to", "origin/develop")
    assert (await before_push(work, "feature"))[0] == 1 and "Ada Private" not in sent(unstarted)


def colleague(work, branch, files):
    work.git("push", "origin", f"{work.commit(work.git('rev-parse', 'origin/main'), files)}:refs/heads/{branch}")


async def test_a_fetched_feature_branch_keeps_to_what_main_ignores(unstarted, work, origin):
    colleague(work, "feature", {"theirs.py": "a = 1\n"})
    advance(work, "main", IGNORING)
    work.git("switch", "feature")
    commit(work, CUSTOMERS | {"a.py": "a = 1\n"})
    await before_push(work, "feature")
    assert "a = 1" in sent(unstarted) and "Ada Private" not in sent(unstarted)


async def test_a_fetched_feature_branch_does_not_set_its_own_rules(unstarted, work, origin):
    colleague(work, "feature", {".github/quorum.yml": "ignore: [ratio.py]\n"})
    work.git("switch", "feature")
    commit(work, {"ratio.py": bug()})
    assert (await before_push(work, "feature"))[0] == 2


async def test_a_branch_on_my_own_pushed_branch_keeps_to_what_main_ignores(unstarted, work, origin):
    commit(work, {"one.py": "b = 1\n"})
    work.git("push", "-u", "origin", "mine")
    advance(work, "main", IGNORING)
    work.git("switch", "--create", "part-2")
    commit(work, CUSTOMERS | {"a.py": "a = 1\n"})
    await before_push(work, "part-2")
    assert "a = 1" in sent(unstarted) and "Ada Private" not in sent(unstarted)


@pytest.mark.parametrize("name", ["fix\u3000login", "fix\xa0login"])
async def test_someone_elses_branch_name_does_not_stop_my_push(unstarted, work, origin, name):
    colleague(work, name, {"theirs.py": "a = 1\n"})
    commit(work, {"a.py": "a = 1\n"})
    result = await before_push(work, "mine")
    assert result[0] == 0, result


async def test_a_hook_that_names_its_base_is_not_told_to_name_it(unstarted, work, origin):
    advance(work, "develop", IGNORING)
    work.git("switch", "--create", "feature", "--no-track", "origin/develop")
    commit(work, CUSTOMERS | {"a.py": "a = 1\n"})
    line = f"refs/heads/feature {work.git('rev-parse', 'feature')} refs/heads/feature {'0' * 40}\n"
    result = await quorum(work, "review", "--pushed", "--remote", "origin", "--base", "origin/develop", typed=line)
    assert result[0] == 0 and "Ada Private" not in sent(unstarted), result


async def test_a_contributors_fork_does_not_set_the_rules(unstarted, work, origin, tmp_path):
    """origin has no HEAD where the clone began with `git init` and `git remote add`."""
    work.git("remote", "set-head", "origin", "--delete")
    work.git("remote", "add", "bob", str(Repo(tmp_path / "bob").path))
    theirs = work.commit(work.git("rev-parse", "main"), {".github/quorum.yml": "ignore: [ratio.py]\n"})
    work.git("push", "bob", f"{theirs}:refs/heads/main")
    work.git("remote", "set-head", "bob", "main")
    commit(work, {"ratio.py": bug()})
    status, _, error = await before_push(work, "mine")
    assert status == 2 and "bob/main ignores ratio.py" in error


async def test_a_push_to_a_stale_fork_is_under_the_projects_rules(unstarted, work, origin, tmp_path):
    work.git("remote", "add", "upstream", str(Repo(tmp_path / "upstream").path))
    rules = {".github/quorum.yml": "ignore: [customers/**]\ninstructions: Money is in cents.\n"}
    work.git("push", "upstream", f"{work.commit(work.git('rev-parse', 'main'), rules)}:refs/heads/main")
    work.git("remote", "set-head", "upstream", "main")
    work.git("rebase", "upstream/main")
    commit(work, {"a.py": "a = 1\n"})
    result = await before_push(work, "mine")
    assert any("Money is in cents" in str(vars(each)) for each in unstarted.model.requests), result


async def test_a_push_to_a_second_remote_keeps_to_what_the_project_ignores(unstarted, work, tmp_path):
    """As after `git clone --origin github`, with a fork or a deployment remote that is behind."""
    for name in "github", "fork":
        work.git("remote", "add", name, str(Repo(tmp_path / name).path))
        work.git("push", name, "main")
    work.git("push", "github", f"{work.commit(work.git('rev-parse', 'main'), IGNORING)}:refs/heads/main")
    work.git("remote", "set-head", "github", "main")
    work.git("rebase", "github/main")
    commit(work, CUSTOMERS | {"a.py": "a = 1\n"})
    line = f"refs/heads/mine {work.git('rev-parse', 'mine')} refs/heads/mine {'0' * 40}\n"
    status, _, error = await quorum(work, "review", "--pushed", "--remote", "fork", typed=line)
    assert (status, unstarted.seats) == (2, []) and "github/main ignores customers/list.py" in error
