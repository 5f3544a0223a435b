"""`quorum review`, as a real process in a real working copy."""

import json
from types import SimpleNamespace

import pytest

from app.local import hook, reviewing, sarif, terminal
from app.local.in_process import access_to
from app.local.options import Options
from app.source.git.local import Target
from app.store.settings import Instance
from tests.fakes.panel import bug
from tests.local.conftest import program, quorum
from tests.repos import Repo


async def test_uncommitted_work_is_reviewed_beside_a_running_service_and_then_only_what_changed(story, work):
    (work.path / "ratio.py").write_text(line := bug(code=f"größe = {'1 + ' * 30}1 / 0"), "utf-8")
    (work.path / "tax.py").write_text("RATE = 0.2  # quietly changes: Tax is added.\n")
    status, out, progress = await quorum(work, "review", "--level", "Light", PYTHONIOENCODING="ascii")
    assert line.encode("ascii", "backslashreplace").decode() in out and " \n" not in out
    assert status == 1 and "F1 p0 Guard the division\n  ratio.py:1\n" in out
    assert "Block: Guard the division (F1, p0)" in out and "engineer proposed F1: Guard the division" in progress
    assert "What changes\n  - Not in the description: Tax is added. (tax.py:1)\n" in out
    assert progress.startswith("Untracked, and part of the change: ratio.py, tax.py\n")

    (work.path / "ratio.py").write_text("ratio = 1\n")
    story.model.requests.clear()
    status, out, _ = await quorum(work, "review", "--level", "light", "--json")
    result = json.loads(out)
    assert (status, result["verdict"], result["findings"], result["fixed"]) == (0, "ship", [], ["F1"])
    assert [entry["text"] for entry in result["changes"]["entries"]] == ["Tax is added."]
    assert "+RATE" not in story.model.requests[0].text and not story.repo.check_runs


async def test_the_hook_reviews_the_pushed_commit_whatever_is_checked_out(unstarted, boot, work, tmp_path):
    work.git("remote", "add", "origin", str((origin := Repo(tmp_path / "origin")).path))
    work.git("push", "origin", "main")
    work.git(
        "reset", "--hard", work.commit(work.git("rev-parse", "HEAD"), {"ratio.py": bug(), "app/cli.py": "x = 1\n"})
    )
    (work.path / "ratio.py").write_text("ratio = 1\n")
    assert (await quorum(work, "hook", "install"))[0] == 0
    status, out, _ = await program(work.path, "git", "push", "origin", "mine")
    assert status == 1 and "Block: Guard the division" in out and not origin.git("branch", "--list", "mine")

    work.git("switch", "--force", "main")
    assert (await reviewing.dismiss(boot, "mine", "f1", "It is never empty."))["status"] == "dismissed"
    unstarted.model.requests.clear()
    status, out, _ = await program(work.path, "git", "push", "origin", "mine")
    assert (status, unstarted.seats) == (0, []) and "Ship: " in out and "nothing differs" not in out


async def test_another_programs_hook_is_left_alone(work):
    (work.path / ".git/hooks").mkdir()
    (hook := work.path / ".git/hooks/pre-push").write_text("make test\n")
    for verb in "install", "uninstall":
        status, _, error = await quorum(work, "hook", verb)
        assert (status, hook.read_text()) == (2, "make test\n") and "another program's hook" in error


@pytest.mark.parametrize("inside_the_clone", [False, True])
async def test_no_hook_is_installed_where_other_repositories_would_run_it(unstarted, work, tmp_path, inside_the_clone):
    shared = (work.path if inside_the_clone else tmp_path) / "everyones-hooks"
    (config := tmp_path / "gitconfig").write_text(f"[core]\nhooksPath = {shared}\n")
    status, _, error = await quorum(work, "hook", "install", GIT_CONFIG_GLOBAL=str(config))
    assert (status, shared.exists()) == (2, False) and "other repositories" in error

    shared.mkdir()  # as 0.2.0 installed it
    (shared / "pre-push").write_text(hook.SCRIPT)
    (shared / "pre-push").chmod(0o755)
    work.git("remote", "add", "origin", str(Repo(tmp_path / "origin").path))
    work.git("reset", "--hard", work.commit(work.git("rev-parse", "HEAD"), {"ratio.py": bug()}))
    status, _, error = await program(work.path, "git", "push", "origin", "mine", GIT_CONFIG_GLOBAL=str(config))
    assert (status, unstarted.seats) == (0, []) and "did not review this push" in error

    work.git("config", "core.hooksPath", ".git/hooks")
    assert (await quorum(work, "hook", "install", GIT_CONFIG_GLOBAL=str(config)))[0] == 0


async def test_a_hooks_path_that_is_a_file_is_named(work):
    (work.path / "hooks").write_text("")
    work.git("config", "core.hooksPath", "hooks")
    status, _, error = await quorum(work, "hook", "install")
    assert status == 2 and "core.hooksPath" in error and "Traceback" not in error


async def test_uncommitted_work_in_a_submodule_is_named_as_unread(boot, work):
    library = Repo(work.path / "my lib", bare=False)
    library.git("reset", "--hard", library.commit(None, {"a.py": "a = 1\n"}))
    work.git("add", "my lib")
    work.git("commit", "-m", "Add a library")
    (library.path / "a.py").write_text(bug())
    [result] = await reviewing.review(boot, [Target("HEAD")], Options())
    assert terminal.exit_status(result) == 3
    assert result["reason"].startswith("Incomplete: uncommitted work in the submodule my lib was not read")


async def test_another_model_or_level_reads_for_itself_and_an_estimate_asks_none(unstarted, boot, work):
    (work.path / "a ratio.py").write_text(bug())
    [estimate] = await reviewing.estimate(boot, [Target()], Options("light", "openai:gpt-4o"))
    assert (estimate["lines"], estimate["priced"], unstarted.seats) == (1, True, []) and estimate["dollars"] > 0
    for level, model in ("balanced", "one"), ("light", "one"), ("light", "two"):
        unstarted.model.requests.clear()
        results = await reviewing.review(boot, [Target()], Options(level, f"openai-chat:{model}"))
        assert {"engineer", "lead"} <= set(unstarted.seats)
        assert {request.body["model"] for request in unstarted.model.requests} == {model}
    [run] = sarif.log(results)["runs"]
    [found] = run["results"]
    assert run["invocations"][0]["executionSuccessful"] and (found["ruleId"], found["level"]) == ("p0", "error")
    assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20ratio.py"


def test_a_model_named_on_the_command_line_never_gets_another_providers_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics")
    settings = Instance(model="openai-chat:ours", model_base_url="http://127.0.0.1:1/v1", model_api_key="ours")
    access = access_to(SimpleNamespace(settings=settings), "anthropic:theirs")
    endpoint = access.endpoint(access.model)
    assert endpoint.key == "anthropics" and "127.0.0.1" not in (endpoint.url or "")


async def test_with_no_model_it_reports_the_static_checks_and_says_how_to_add_one(unstarted, work):
    (work.path / "cart.py").write_text("total = missing\n")
    status, out, _ = await quorum(work, "review", QUORUM_MODEL="")
    assert status == 3 and "cart.py:1: Undefined name `missing`" in out and "ANTHROPIC_API_KEY" in out
    assert "To read what is missing, run this again." in out and "/quorum" not in out


async def test_a_wrong_base_or_level_is_named(unstarted, work):
    status, _, error = await quorum(work, "review", "--base", "nowhere")
    assert status == 2 and error.startswith("quorum: There is no branch, tag or commit named 'nowhere'.")
    status, _, error = await quorum(work, "review", "--level", "deep")
    assert status == 2 and "'thorough'" in error


async def test_the_repository_file_is_checked(work):
    (work.path / ".github").mkdir()
    (work.path / ".github/quorum.yml").write_text("\ufefflevel: light\r\ngaet: hold\r\n")
    status, out, _ = await quorum(work, "config", "check")
    assert status == 1 and out.startswith(".github/quorum.yml:2: ") and "gate" in out


async def test_with_no_model_the_hook_says_so_once(unstarted, work, tmp_path):
    work.git("remote", "add", "origin", str(Repo(tmp_path / "origin").path))
    work.git("reset", "--hard", work.commit(work.git("rev-parse", "HEAD"), {"cart.py": "total = 1\n"}))
    await quorum(work, "hook", "install")
    status, out, error = await program(work.path, "git", "push", "origin", "mine", QUORUM_MODEL="")
    assert (status, (error + out).count("No model is configured")) == (1, 1)
    assert "engineer did not finish." in error
