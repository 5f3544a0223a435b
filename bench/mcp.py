"""What MCP costs a real `quorum serve`, and how long its tools take: python -m bench.mcp

The client is the SDK's, and its own work is in the figures. GitHub and the model are the tests' fakes, with no latency.
"""

import asyncio
import itertools
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import psutil
import pytest

from app.store.cluster import Cluster
from tests.fakes.panel import bug
from tests.mcp.agents import connect
from tests.story import telling

REPEATS = 20
QUORUM = sys.executable, "-c", "from app.cli import main; main()"


async def timed(work) -> float:
    began = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began)


async def first_request(url: str, secret: str, process: psutil.Process) -> None:
    """Health is asked throughout, and its slowest answer shows how long the import held up the event loop."""
    before, health = process.memory_info().rss, []
    async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
        await http.get("/healthz")
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        first = asyncio.create_task(timed(http.post("/mcp", json=ping, headers={"authorization": f"Bearer {secret}"})))
        while not first.done():
            health.append(await timed(http.get("/healthz")))
    print(f"first request {first.result():.0f} ms, slowest /healthz meanwhile {max(health):.0f} ms")
    print(f"memory {before / 2**20:.0f} MB before it, {process.memory_info().rss / 2**20:.0f} MB after")


async def tools(story, agent) -> None:
    pull = await story.repo.open({f"part_{n}.py": bug(f"Guard division {n}") for n in range(20)})
    at, names = {"space_id": await agent.space(pull)}, agent.names(story.repo)
    assert len((await agent.call("wait_for_verdict", **at))["findings"]) == 20
    for number in range(REPEATS):
        story.repo.advance({"a.py": f"a = {number}\n"}, f"branch-{number}")
    branches = (f"branch-{number}" for number in itertools.count())
    dispatch = at | {"workspace_id": agent.workspace_id, "reviewers": [{"role": "security", "scope": "part_1.py"}]}
    calls = {
        "pr.ensureSpace": lambda: names | {"pr_number": pull.number},
        "wait_for_verdict": lambda: at,
        "list_findings": lambda: at,
        "list_runs": lambda: at,
        "pr_lifecycle.publish": lambda: names | {"head": next(branches), "title": "Change a", "draft": True},
        "dispatch_reviewers": lambda: dispatch,
    }
    print(f"{'milliseconds':24}{'median':>8}{'worst':>8}")
    for tool, arguments in calls.items():
        taken = []
        for _ in range(REPEATS):
            taken.append(await timed(agent.call(tool, **arguments())))
            await agent.call("wait_for_verdict", **at)
        print(f"{tool:24}{statistics.median(taken):8.0f}{max(taken):8.0f}")


async def main(folder: Path, database_url: str) -> None:
    with pytest.MonkeyPatch.context() as patch:
        async with telling(database_url, folder, patch) as story:
            patch.setenv("QUORUM_LOG_LEVEL", "warning")
            workspace_id = story.repo.installation_id
            minting = await asyncio.create_subprocess_exec(*QUORUM, "token", "create", str(workspace_id), stdout=-1)
            secret = (await minting.communicate())[0].decode().strip()
            serving = await asyncio.create_subprocess_exec(*QUORUM, "serve", stdout=-1)
            try:
                url = re.search(r"http://[\d.]+:\d+", (await serving.stdout.readline()).decode())[0]
                story.github.webhook_url = f"{url}/webhooks/github"
                await asyncio.sleep(1)  # start-up's first poll
                await first_request(url, secret, psutil.Process(serving.pid))
                async with connect(url, secret, workspace_id) as agent:
                    await tools(story, agent)
            finally:
                serving.terminate()
                await serving.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="quorum-") as scratch:
        cluster = Cluster(Path(scratch))
        cluster.start()
        try:
            asyncio.run(main(Path(scratch), cluster.url))
        finally:
            cluster.release()
