"""The two reviewers. Each is given a case's repository, and reviews after each of its pushes."""

import asyncio
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from subprocess import DEVNULL, PIPE

from pydantic import BaseModel

from app.engine.models import ModelAccess
from app.source.sandbox.bubblewrap import Sandbox
from bench.compare.agent import converse
from bench.compare.cases import Failed, check_out, git, pushes
from bench.compare.results import Finding, Review, Usage

PLAIN_PROMPT = Path(__file__).with_name("plain.md").read_text("utf-8")
PLAIN_TURNS = 40
COMMENTED = "p0", "p1", "p2"
NOT_PASSED_ON = "QUORUM_SERVER", "QUORUM_DATABASE_URL", "QUORUM_LEVEL"


class Answer(BaseModel):
    findings: list[Finding]


async def quorum(command: list[str], repository: Path, starting: Callable[[str], None]) -> Review:
    """All pushes go to one branch and one data folder, so Quorum knows what it has read."""
    usage = []
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as data:
        variables = {k: v for k, v in os.environ.items() if k not in NOT_PASSED_ON} | {"QUORUM_DATA_DIR": data}
        await asyncio.to_thread(check_out, repository, "base", Path(work))
        for push in pushes(repository):
            starting(push)
            git(Path(work), "fetch", repository, push)
            git(Path(work), "checkout", "-B", "change", "FETCH_HEAD")
            process = await asyncio.create_subprocess_exec(
                *command, "--base=base", "--head=change", "--json",
                cwd=work, env=variables, stdin=DEVNULL, stdout=PIPE, stderr=PIPE,
            )  # fmt: skip
            output, errors = await process.communicate()
            if not output:
                raise Failed(errors.decode(errors="replace").strip())
            result = json.loads(output)
            usage.append(Usage(**result["spend"]))
            incomplete = result["reason"] if result["missing"] else ""
            if incomplete and not usage[-1].calls:
                raise Failed(incomplete)
    findings = [
        Finding(priority=f["priority"], location=f"{f['path']}:{f['start']}", text=f"{f['title']}. {f['body']}")
        for f in result["findings"]
        if f["priority"] in COMMENTED
    ]
    return Review(findings=findings, usage=usage, incomplete=incomplete)


async def plain(access: ModelAccess, repository: Path, starting: Callable[[str], None]) -> Review:
    """It remembers nothing, so after each push it reviews the whole change so far."""
    usage, sandbox = [], Sandbox(seconds=120, megabytes=2048)
    for push in pushes(repository):
        starting(push)
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            await asyncio.to_thread(check_out, repository, push, work)
            answer, used = await converse(
                access, PLAIN_PROMPT, "Review the last commit.", sandbox, work, PLAIN_TURNS, Answer.model_validate_json
            )
        usage.append(used)
    if answer is None:
        return Review(findings=[], usage=usage, incomplete=f"No answer in {PLAIN_TURNS} turns.")
    return Review(findings=answer.findings, usage=usage)
