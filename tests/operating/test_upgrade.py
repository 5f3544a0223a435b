"""A backup that 0.1.0 made opens whole, and its work carries on."""

import io
import json
import zipfile
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from app import upkeep
from app.store import migrate, outbox
from app.store.settings import Boot
from app.store.store import open_store
from tests.operating.released import world
from tests.store.samples import empty_database

UNCHANGED = (
    "agents",
    "audit_log",
    "lessons",
    "pipeline_templates",
    "repositories",
    "review_space_associations",
    "settings",
    "space_messages",
    "transcript_entries",
    "workspaces",
)
TIMES = """SELECT table_name, array_agg(column_name::text) FROM information_schema.columns
           WHERE table_schema = current_schema() AND data_type = 'timestamp with time zone' GROUP BY table_name"""


def stored(name):
    with zipfile.ZipFile(world.BACKUP) as archive:
        return archive.read(name)


@pytest.fixture
async def restored(cluster):
    async with empty_database(cluster) as url:
        await upkeep.restore(boot := Boot(database_url=url, master_key=world.MASTER_KEY), world.BACKUP, False)
        yield boot


@pytest.fixture
async def database_url(restored):
    """As if the backup were a minute old, since otherwise its rounds would be overdue and its transcripts expired."""
    made_at = datetime.fromisoformat(json.loads(stored("quorum.json"))["made_at"])
    async with open_store(restored) as store, store.db.system() as tx:
        for table, columns in await tx.fetch(TIMES):
            later = ", ".join(f"{column} = {column} + $1::interval" for column in columns)
            await tx.execute(f"UPDATE {table} SET {later}", datetime.now(UTC) - made_at - timedelta(minutes=1))
    return restored.database_url.get_secret_value()


async def test_what_people_wrote_and_set_comes_back_as_it_was(restored):
    columns = json.loads(stored("quorum.json"))["columns"]
    async with open_store(restored) as store, store.db.system() as tx:
        assert await migrate.applied(tx) == set(migrate.scripts())
        for table in UNCHANGED:
            await tx.copy_from_table(table, columns=columns[table], output=(rows := io.BytesIO()))
            before = stored(f"{table}.tsv").splitlines()
            assert before and set(before) <= set(rows.getvalue().splitlines()), table
        assert {name: getattr(store.settings, name).get_secret_value() for name in world.SECRETS} == world.SECRETS


async def test_its_work_is_finished_with_no_comment_repeated_and_nothing_passing_for_free(unstarted, monkeypatch):
    story = unstarted
    monkeypatch.setenv("QUORUM_MASTER_KEY", world.MASTER_KEY)
    monkeypatch.delenv("QUORUM_GITHUB_WEBHOOK_SECRET")  # webhooks are heard only if the stored one opens
    pulls = await world.rebuild(story.github)
    ruled = pulls["ruled"]

    def conclusions():
        return {name: pull.conclusion for name, pull in pulls.items()}

    def threads():
        return Counter(comment["path"] for pull in pulls.values() for comment in pull.inline)

    def conversation():
        written = ruled.reviews + ruled.review_comments + ruled.comments
        return [each["id"] for each in written if each["user"]["login"] == story.github.bot]

    def prompts():
        return "\n".join(request.system + request.text for request in story.model.requests)

    async def findings():
        return {node.title: (node.status, node.priority, node.place.path) for node in await story.nodes(ruled)}

    said = conversation()
    await story.start()
    await story.settled()
    waiting = {"clean": "success", "unread": "action_required", "paused": "action_required"}
    assert conclusions() == dict.fromkeys(pulls, "failure") | waiting
    assert "Not read by" in pulls["unread"].check["output"]["summary"]
    assert "paused by" in pulls["paused"].check["output"]["title"]
    assert all(run["status"] == "completed" for run in ruled.repo.check_runs.values())
    assert [len(pulls[name].checks) for name in ("ruling", "reading")] == [1, 1]
    posted = Counter(f"{name}.py" for name in ("stands", "mended", "meant", "queued", "ruling", "reading", "pending"))
    assert threads() == posted
    assert conversation() == said
    assert "Money is counted in cents." in prompts()
    as_ruled = {
        "Guard stands": ("open", "p0", "stands.py"),
        "Guard mended": ("fixed", "p1", "mended.py"),
        "Guard meant": ("dismissed", "p1", "meant.py"),
    }
    assert await findings() == as_ruled

    async with story.tx() as tx:
        await outbox.retry(tx, await tx.fetchval("SELECT id FROM outbox WHERE status = 'failed'"))
    await story.settled()
    posted["refused.py"] = 1
    assert threads() == posted

    # Reading everything once more finds the same faults, which have all been said.
    for name in "pending", "reading", "ruled":
        await story.after(pulls[name].push({"auth/login.py": "allowed = False\n"}))
        assert "security" in story.seats  # which only the edited template asks for
        await story.after(pulls[name].comment("maintainer", "/quorum review full"))
        assert pulls[name].conclusion == "failure"
    assert "The total is never used here." in prompts()
    assert (threads(), await findings(), conversation()) == (posted, as_ruled, said)

    await story.after(pulls["unread"].rerun())
    assert pulls["unread"].conclusion == "success" and "engineer" in story.seats
    await story.after(pulls["paused"].comment("maintainer", "/quorum resume"))
    assert pulls["paused"].conclusion == "failure"
    await story.after(ruled.push({"stands.py": "stands = 1\n"}))
    assert ruled.conclusion == "success"
    await story.after(ruled.push(world.faulty("mended", "p1")))
    assert ruled.conclusion == "failure"  # the stored gate is hold
