import os
from datetime import UTC, datetime, timedelta

from app.review import retention
from app.store.queue.jobs import NAMESPACE, enqueue, first_time
from app.web import sessions
from tests.fakes.panel import bug
from tests.store.samples import dump
from tests.store.test_queue import Chore
from tests.story import until

CODE = "ratio = total / 0"


async def after(story, days):
    await retention.tidy(story.services.store, datetime.now(UTC) + timedelta(days=days))
    async with story.services.db.system() as tx:
        return await dump(tx)


async def test_each_thing_is_kept_for_its_time_and_a_reopened_pull_request_is_read_again(story):
    story.repo.advance({"AGENTS.md": "Keep it unremarkable.\n"})
    pull = await story.reviewed({"a.py": bug() + "unremarkable = 1\n"})
    await story.after(pull.comment("maintainer", "/quorum ask Why?"))
    await story.after(pull.close())
    await story.reviewed({"b.py": "still_open = 1\n"})
    await sessions.begin(story.services.db, "operator")
    async with story.services.db.system() as tx:
        token = NAMESPACE.set("@killed")
        await enqueue(tx, Chore())
        NAMESPACE.reset(token)
    async with story.tx() as tx:
        await first_time(tx, "environment", "1")
    plumbing = ["outbox", "pgqueuer_log", "web_sessions"]

    kept = await after(story, 0)
    assert all(kept[table] for table in plumbing) and "@killed" in str(kept)
    kept = await after(story, 89)
    assert not any(kept[table] for table in plumbing) and "@killed" not in str(kept)
    assert [receipt.split(",")[0] for receipt in kept["receipts"]] == ["(comment"]
    assert kept["transcript_entries"] and "unremarkable" in str(kept["contexts"])
    assert "Adds a ratio" in str(kept["pipeline_steps"])
    kept = await after(story, 91)
    assert not kept["transcript_entries"] and "unremarkable" not in str(kept)
    assert "AGENTS.md" in str(kept["rounds"]) and "A small improvement" not in str(kept["rounds"])
    assert kept["pipeline_steps"] and "Adds a ratio" not in str(kept["pipeline_steps"])
    assert "still_open" in str(kept["hunks"]) and CODE in str(kept["review_nodes"]) and kept["agent_run_logs"]

    await story.after(pull.reopen())
    assert "engineer" in story.seats
    assert (pull.conclusion, len(pull.inline)) == ("failure", 1)


async def test_an_uninstalled_workspace_is_erased_after_its_grace_period_with_its_code(story):
    await story.reviewed({"a.py": bug()})
    cache, installation = story.services.reviews.cache, story.repo.installation_id
    code, local, fresh = (cache.path(key) for key in (f"{installation}/{story.repo.id}", "local/1", "7/7"))
    local.mkdir(parents=True)
    fresh.mkdir(parents=True)
    await story.after(story.github.uninstall(installation))
    for folder in code, local:
        os.utime(folder, (0, 0))

    assert CODE in str(await after(story, 6))
    await retention._drop_unwanted_code(story.services.reviews)
    assert code.exists()
    kept = await after(story, 8)
    assert [table for table, rows in kept.items() if CODE in str(rows) or str(installation) in str(rows)] == []
    await until(lambda: not code.exists())
    assert local.exists() and fresh.exists()
