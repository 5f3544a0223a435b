"""`quorum review`, as a real process in a real working copy."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.panel import bug

QUORUM = Path(sys.executable).with_name("quorum")


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "cart.py").write_text("total = 0\n")
    for command in (
        "init -b main",
        "add .",
        "-c user.name=A -c user.email=a@example.com commit -m Start",
        "switch -c mine",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


async def quorum(folder, *arguments, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(QUORUM, *arguments, cwd=folder, env=os.environ | variables, **pipes)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_uncommitted_work_is_reviewed_beside_a_running_service_and_then_only_what_changed(story, work):
    (work / "ratio.py").write_text(line := bug(code=f"größe = {'1 + ' * 30}1 / 0"), "utf-8")
    (work / "tax.py").write_text("RATE = 0.2\n")
    status, out, progress = await quorum(work, "review", "--level", "Light", PYTHONIOENCODING="ascii")
    assert line.encode("ascii", "backslashreplace").decode() in out and " \n" not in out
    assert status == 1 and "F1 p0 Guard the division\n  ratio.py:1\n" in out
    assert "Block: Guard the division (F1, p0)" in out and "engineer proposed F1: Guard the division" in progress

    (work / "ratio.py").write_text("ratio = 1\n")
    story.model.requests.clear()
    status, out, _ = await quorum(work, "review", "--level", "light", "--json")
    result = json.loads(out)
    assert (status, result["verdict"], result["findings"], result["fixed"]) == (0, "ship", [], ["F1"])
    assert "RATE" not in story.model.requests[0].text and not story.repo.check_runs


async def test_with_no_model_it_reports_the_static_checks_and_says_how_to_add_one(unstarted, work):
    (work / "cart.py").write_text("total = missing\n")
    status, out, _ = await quorum(work, "review", QUORUM_MODEL="")
    assert status == 3 and "cart.py:1: Undefined name `missing`" in out and "ANTHROPIC_API_KEY" in out


async def test_a_wrong_base_is_named(unstarted, work):
    status, _, error = await quorum(work, "review", "--base", "nowhere")
    assert status == 2 and error.startswith("quorum: There is no branch, tag or commit named 'nowhere'.")


async def test_the_repository_file_is_checked(work):
    (work / ".github").mkdir()
    (work / ".github/quorum.yml").write_text("\ufefflevel: light\r\ngaet: hold\r\n")
    status, out, _ = await quorum(work, "config", "check")
    assert status == 1 and out.startswith(".github/quorum.yml:2: ") and "gate" in out
