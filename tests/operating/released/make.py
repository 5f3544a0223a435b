"""Writes the backup of 0.2.0, whose module names it uses. The one of 0.1.0 was made in the same way.

Copy this folder to tests/operating/ in a checkout of d0343a4, run `pytest tests/operating/released/make.py` there, and
copy the folder 0.2.0 back.
"""

import asyncio
import itertools
import re
import zipfile
from unittest.mock import patch

import pytest
from starlette.responses import JSONResponse

from app import upkeep
from app.github.host import Where
from app.github.mirror.sync import Sync
from app.pipelines import templates, validation
from app.review.workspace import template_actions
from app.store.queue.jobs import enqueue
from app.store.store import open_store
from tests.fakes.model import Reply, submit
from tests.fakes.panel import diff_of, panel, reports
from tests.mcp.agents import token_for
from tests.operating.released import world
from tests.pipelines.drawing import drawn, installed
from tests.story import telling, until

VERSION = "0.2.0"
FOLDER_IN_A_TRACEBACK = re.compile(rb"/[\w./-]*/(?=\w+\.py)")


@pytest.fixture
async def unstarted(database_url, data_dir, monkeypatch):
    """In a folder that the sandbox can reach."""
    async with telling(database_url, data_dir, monkeypatch) as story:
        yield story


def answer(request):
    shown = diff_of(request)
    if "unread.py" in shown and request.seat == "engineer":
        return Reply(status=404, error="No such model")
    if "ruling.py" in shown and request.seat == "lead":
        return asyncio.Future()
    if "reading.py" in shown and request.seat == "engineer":
        return asyncio.Future() if request.turn else Reply(reports(request))
    if "proved.py" in shown and request.seat == "engineer":
        return Reply([*((tool, found | {"proof": world.PROOF}) for tool, found in reports(request)), submit()])
    return panel(request)


async def configure(story):
    await installed(story)
    await story.configure(gate="hold", instructions="Money is counted in cents.")
    await story.services.store.save(world.SECRETS, "operator")
    with patch("secrets.token_hex", return_value=world.TOKEN.partition("_")[2]):
        assert await token_for(story, name="laptop") == world.TOKEN
    paths = "opened panel join publish", "updated panel", "opened gate:yes security join", "updated gate"
    graph = validation.parse(drawn(*paths, gate={"paths": ["auth/**"]}))
    async with story.tx() as tx:
        seen = (await templates.get(tx, "pr_review")).version
        await template_actions.save(tx, "maintainer", "pr_review", graph, enabled=True, seen=seen)


async def test_make(unstarted, monkeypatch, data_dir):
    story, github = unstarted, unstarted.github
    monkeypatch.setenv("QUORUM_MASTER_KEY", world.MASTER_KEY)
    monkeypatch.delenv("QUORUM_LEVEL")
    for name in world.SECRETS:
        monkeypatch.delenv(f"QUORUM_{name.upper()}")
    story.model.answer = answer
    story.model._numbers = itertools.count(9000)  # so that no later call has the id of a stored one
    repo = github.repository("acme/ledger", world.FILES)
    heads = world.commits(repo)
    await story.start()
    await story.settled()
    await configure(story)

    def opened(name):
        return repo.open(head=heads[name][0], title=name)

    ruled = await story.after(opened("ruled"))
    await story.after(ruled.push(head=heads["ruled"][1]))
    meant = next(comment for comment in ruled.inline if comment["path"] == "meant.py")
    await story.after(ruled.reply("maintainer", meant, "/quorum dismiss The total is never used here."))
    await story.after(ruled.comment("maintainer", "/quorum remember Code in legacy/** is frozen."))
    await story.after(opened("clean"))
    await story.after(opened("unread"))
    paused = await story.after(opened("paused"))
    await story.after(paused.comment("maintainer", "/quorum pause"))
    await story.after(paused.push(head=heads["paused"][1]))
    github.fail("POST", "/reviews", JSONResponse({"message": "Resource not accessible by integration"}, 403))
    await story.after(opened("refused"))
    queued = await story.after(opened("queued"))
    deferred = await story.after(opened("deferred"))
    await story.after(deferred.comment("maintainer", "/quorum defer F1 After the release."))
    await story.services.store.save({"proofs": "trusted"}, "operator")
    assert "**Reproduced.**" in (await story.after(opened("proved"))).inline[0]["body"]
    await story.services.store.save({"proofs": None}, "operator")

    await story.after(asyncio.sleep(0))
    await opened("ruling")
    await opened("reading")
    await until(lambda: "lead" in story.seats and any(request.turn for request in story.model.requests))
    github.fail("POST", "/reviews", "after")  # it arrives, and Quorum cannot find that out
    github.fail("GET", "/reviews", times=1000)
    pending = await opened("pending")
    await until(lambda: pending.inline and pending.conclusion)
    boot = story.services.store.boot
    await story.stop()

    await queued.push(head=heads["queued"][1])
    where = Where(installation_id=repo.installation_id, repository_id=repo.id, owner=repo.owner, name=repo.name)
    async with open_store(boot) as store, store.db.system() as tx:
        await enqueue(tx, Sync(where=where, number=queued.number))
    await upkeep.back_up(boot, made := data_dir / "made.zip")
    with zipfile.ZipFile(made) as source, zipfile.ZipFile(world.backup(VERSION), "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            rows = source.read(name).replace(bytes(data_dir), b"/var/lib/quorum")  # a run's state names the data folder
            rows = rows.replace(github.url.encode(), world.ADDRESS.encode())
            target.writestr(name, FOLDER_IN_A_TRACEBACK.sub(b"", rows) if name == "pgqueuer_log.tsv" else rows)
    world.record(repo, VERSION)
