"""`quorum review`, in a real working copy."""

import asyncio
import io
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from app.local import Options, hook, reviewing, sarif, terminal
from app.local.in_process import access_to
from app.review.core import carry_over
from app.review.storage.readings import StoredHunk
from app.source.git.local import Target
from app.store.database import notify
from app.store.settings import Instance
from app.store.store import open_store
from tests.fakes.model import submit
from tests.fakes.panel import bug, diff_of, report, scripted
from tests.local.conftest import program, quorum, quorum_process
from tests.repos import Repo


async def before_push(work, branch, **variables):
    """Runs what the hook runs, with the line that git gives it for a new branch."""
    line = f"refs/heads/{branch} {work.git('rev-parse', branch)} refs/heads/{branch} {'0' * 40}\n"
    return await quorum(work, "review", "--pushed", "--remote", "origin", typed=line, **variables)


async def test_uncommitted_work_is_reviewed_beside_a_running_service_and_then_only_what_changed(story, work):
    (work.path / "ratio.py").write_text(line := bug(code=f"größe = {'1 + ' * 30}1 / 0"), "utf-8")
    (work.path / "tax.py").write_text("RATE = 0.2  # quietly changes: Tax is added.\n")
    status, out, progress = await quorum_process(work, "review", "--level", "Light", PYTHONIOENCODING="ascii")
    assert line.encode("ascii", "backslashreplace").decode() in out and " \n" not in out
    assert status == 1 and "F1 p0 Guard the division\n  ratio.py:1\n" in out
    assert "Block: Guard the division (F1, p0)" in out and "engineer proposed F1: Guard the division" in progress
    assert "What changes\n  - Not in the description: Tax is added. (tax.py:1)\n" in out
    assert progress.startswith("Untracked, and part of the change: ratio.py, tax.py\nComparing mine with main.\n")
    assert "Compared with main." in out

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
    assert (await quorum_process(work, "hook", "install"))[0] == 0
    status, out, _ = await program(work.path, "git", "push", "origin", "mine")
    assert status == 1 and "Block: Guard the division" in out and not origin.git("branch", "--list", "mine")

    work.git("switch", "--force", "main")
    assert (await reviewing.dismiss(boot, "mine", "f1", ["It is never empty."]))["status"] == "dismissed"
    unstarted.model.requests.clear()
    status, out, _ = await before_push(work, "mine")
    assert (status, unstarted.seats) == (0, []) and "Ship: " in out and "nothing differs" not in out
    work.git("push", "--no-verify", "origin", "mine")

    for name, code in ("later.py", "later = 1\n"), ("last.py", "last = 1\n"):
        unstarted.model.requests.clear()
        work.git("branch", "--force", "mine", work.commit(work.git("rev-parse", "mine"), {name: code}))
        [result] = await reviewing.review(boot, [Target("origin/main", "mine", since="origin/mine")], Options())
        assert (result["verdict"], unstarted.seats) == ("ship", ["engineer"])
        assert list(diff_of(request := unstarted.model.requests[0])) == [name] and "taken back" not in request.text
        work.git("push", "--no-verify", "origin", "mine")
    unstarted.model.requests.clear()
    [result] = await reviewing.review(boot, [Target("origin/main", "mine")], Options())
    assert (result["verdict"], unstarted.seats) == ("ship", [])


async def test_a_push_is_compared_with_what_the_remote_has(work, monkeypatch):
    start = work.git("rev-parse", "main")
    main, release, feature, elsewhere = (work.commit(start, {f"{n}.py": "a = 1\n"}) for n in range(4))
    published = {"origin/main": main, "origin/release": release, "origin/mine": feature, "backup/x": elsewhere}
    for name, sha in published.items():
        work.git("update-ref", f"refs/remotes/{name}", sha)
    work.git("remote", "add", "origin", str(work.path))
    work.git("remote", "set-head", "origin", "main")
    backport, further, orphan = (work.commit(parent, {"new.py": "b = 1\n"}) for parent in (release, feature, None))
    merge = work.git("commit-tree", "-m", "Merge", "-p", further, "-p", main, f"{further}^{{tree}}")
    monkeypatch.chdir(work.path)
    for ref, sha, theirs, starts in [
        ("refs/tags/v1", release, "0" * 40, []),
        ("refs/tags/key", work.git("rev-parse", "main:cart.py"), "0" * 40, []),
        ("refs/notes/commits", orphan, "0" * 40, []),
        ("refs/heads/deleted", "0" * 40, feature, []),
        ("refs/heads/release", backport, release, ["origin/release"]),
        ("refs/heads/backport", backport, "0" * 40, ["origin/release"]),
        ("refs/heads/mine", further, feature, ["origin/mine"]),
        ("refs/heads/mine", further, "1" * 40, ["origin/mine"]),
        ("refs/heads/mine", merge, feature, ["origin/main"]),
        ("refs/heads/x", elsewhere, "0" * 40, ["origin/main"]),
        ("refs/heads/unfetched", work.commit(further, {"c.py": "c = 1\n"}), further, [further]),
        ("refs/heads/pages", orphan, "0" * 40, [None]),
    ]:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{ref} {sha} {ref} {theirs}\n".encode())))
        found = [(target.since, target.whole) for target in await hook.pushed(None, str(work.path))]
        assert found == [(since, since is None) for since in starts], ref


async def test_a_detached_head_keeps_its_findings_through_a_commit_and_another_base(unstarted, boot, work, capsys):
    work.git("switch", "--detach")
    (work.path / "ratio.py").write_text(bug())
    await reviewing.review(boot, [Target()], Options())
    await reviewing.dismiss(boot, "HEAD", "F1", ["It is never empty."])
    work.git("add", ".")
    work.git("commit", "-m", "Add a ratio")
    unstarted.model.requests.clear()
    results = await reviewing.review(boot, [Target(), Target("mine")], Options())
    assert [(result["verdict"], result["base"]) for result in results] == [("ship", "main"), ("ship", "mine")]
    assert not unstarted.seats and "cancelled" not in capsys.readouterr().err


async def test_sarif_shows_removed_code_where_it_was_and_tells_findings_on_one_line_apart(unstarted, boot, work):
    lines = [f"step_{number} = {number}\n" for number in range(30)]
    base = work.commit(work.git("rev-parse", "main"), {"old.py": "".join(lines)})
    head = work.commit(base, {"old.py": None, "new.py": "".join(["first = 0\n" * 2, *lines[:20], *lines[21:]])})
    unstarted.model.answer = scripted(engineer=[[report("new.py", lines[20], side="base"), submit()]])
    [result] = await reviewing.review(boot, [Target(base, head)], Options())
    [run] = sarif.log([result | {"findings": result["findings"] * 2}])["runs"]
    location = run["results"][0]["locations"][0]["physicalLocation"]
    assert (location["artifactLocation"]["uri"], location["region"]) == ("new.py", {"startLine": 23, "endLine": 23})
    assert len({found["partialFingerprints"]["primaryLocationLineHash"] for found in run["results"]}) == 2
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in run["tool"]["driver"]["rules"])


async def test_the_model_is_called_through_a_socks_proxy(unstarted, work):
    ports = []

    async def copy(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\5\0")
        ports.append(int.from_bytes((await reader.read(300))[-2:]))
        model_reader, model_writer = await asyncio.open_connection("127.0.0.1", ports[-1])
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(copy(reader, model_writer), copy(model_reader, writer), return_exceptions=True)

    (work.path / "cart.py").write_text("total = 1\n")
    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        address = f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        status, _, error = await quorum(work, "review", ALL_PROXY=address)
    assert (status, unstarted.seats) == (0, ["engineer"]) and ports, error


async def test_another_programs_hook_is_left_alone(work):
    (work.path / ".git/hooks").mkdir()
    (hook := work.path / ".git/hooks/pre-push").write_text("make test\n")
    for run, verb in (quorum, "install"), (quorum_process, "uninstall"):
        status, _, error = await run(work, "hook", verb)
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

    await program(work.path, "sh", "-c", error.split("`")[1])
    assert (await quorum(work, "hook", "install", GIT_CONFIG_GLOBAL=str(config)))[0] == 0
    work.git("worktree", "add", "--detach", str(tmp_path / "linked"))
    assert Path(Repo(tmp_path / "linked").git("rev-parse", "--git-path", "hooks/pre-push")).samefile(
        work.path / ".git/hooks/pre-push"
    )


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
    for_the_default_model = SimpleNamespace(settings=Instance(model_api_key="the-teams"))
    monkeypatch.setenv("OPENAI_API_KEY", "openais")
    assert access_to(for_the_default_model, "openai:theirs").endpoint("openai:theirs").key == "openais"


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


async def test_what_keeps_a_review_from_starting_is_no_failed_review_and_no_traceback(unstarted, work):
    for run, variables, cause in [
        (quorum_process, {"ALL_PROXY": "socks4://me:hunter2@127.0.0.1:1"}, "socks5://"),
        (quorum_process, {"SSL_CERT_FILE": str(work.path / "absent.pem")}, "SSL_CERT_FILE"),
        (quorum, {"QUORUM_DATA_DIR": os.devnull}, "Not a directory"),
    ]:
        status, _, error = await run(work, "review", **variables)
        assert status == 2 and cause in error and "Traceback" not in error and "hunter2" not in error
    status, _, error = await program(work.path, sys.executable, "-c", "from app import cli; cli.cli = 0; cli.main()")
    assert status == 2 and "Quorum crashed: TypeError" in error and "Traceback" not in error


async def test_a_store_that_closes_while_it_reloads_its_settings_warns_of_nothing(boot, caplog, monkeypatch):
    reloading = asyncio.Queue()

    async def stall(tx, vault):
        reloading.put_nowait(asyncio.current_task())
        await asyncio.Future()

    async with open_store(boot) as store:
        monkeypatch.setattr("app.store.layers.stored", stall)
        async with store.db.system() as tx:
            await notify(tx, "settings")
        follower = await reloading.get()
    await asyncio.wait([follower], timeout=3)
    assert follower.done() and "not reloaded" not in caplog.text


async def test_the_repository_file_is_checked(work):
    (work.path / ".github").mkdir()
    (work.path / ".github/quorum.yml").write_text("\ufefflevel: light\r\ngaet: hold\r\n")
    status, out, _ = await quorum_process(work, "config", "check")
    assert status == 1 and out.startswith(".github/quorum.yml:2: ") and "gate" in out


async def test_with_no_model_the_hook_says_so_once(unstarted, work, tmp_path):
    work.git("remote", "add", "origin", str(Repo(tmp_path / "origin").path))
    work.git("reset", "--hard", work.commit(work.git("rev-parse", "HEAD"), {"cart.py": "total = 1\n"}))
    status, out, error = await before_push(work, "mine", QUORUM_MODEL="")
    assert (status, (error + out).count("No model is configured")) == (3, 1)
    assert "engineer did not finish." in error


@pytest.mark.parametrize(
    ("hunk", "file", "is_aside"),
    [
        (" a\n+b\n c", "a\nb\nc\n", True),
        (" a\n+b\n c", "a\nc\n", False),
        (" a\n-b = 10\n+b = 1", "a\nb = 10\n", False),
        (" a\n-b", "a\n", True),
        (" a\n-b", "a\nb\n", False),
        ("-a\n-b", "", True),
        ("-a\n-b", "a\nb\n", False),
        ("Renamed from b.py", "a\n", False),
    ],
)
def test_a_hunk_that_leaves_the_change_is_taken_back_unless_the_code_still_has_it(hunk, file, is_aside):
    rest, aside = carry_over.set_aside([], [StoredHunk(key="h", edit="e", path="a.py", text=hunk)], [{"a.py": file}])
    assert (len(rest), len(aside)) == (not is_aside, is_aside)
