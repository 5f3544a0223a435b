"""How much machinery a small review sets in motion. These are counts, so they do not depend on the machine."""

import asyncio
from collections import Counter

from app.engine import calls
from app.review.tasks import work
from app.source.git import programs
from app.store.database import Database
from tests.fakes.panel import bug

JOBS = "SELECT count(DISTINCT job_id) FROM pgqueuer_log"


async def test_a_one_line_pull_request_with_a_finding_takes_few_jobs_transactions_and_git_processes(story, monkeypatch):
    await story.reviewed({"first.py": "first = 1\n"})
    async with story.services.db.system() as tx:
        jobs_before = await tx.fetchval(JOBS)
    counts, test = Counter(), asyncio.current_task()
    transaction, popen = Database._transaction, programs.Popen

    def counted_transaction(*arguments):
        counts["transactions"] += asyncio.current_task() is not test
        return transaction(*arguments)

    def counted_popen(command, **options):
        counts["git"] += "git" in command
        return popen(command, **options)

    # Work that is slow, as on a busy machine, checks again whether it is still wanted.
    monkeypatch.setattr(calls, "STALE_SECONDS", 3600)
    monkeypatch.setattr(work, "UNWATCHED_SECONDS", 3600)
    monkeypatch.setattr(Database, "_transaction", counted_transaction)
    monkeypatch.setattr(programs, "Popen", counted_popen)
    pull = await story.reviewed({"a.py": bug()})
    async with story.services.db.system() as tx:
        counts["jobs"] = await tx.fetchval(JOBS) - jobs_before
    assert pull.conclusion == "failure" and len(+counts) == 3
    assert counts <= Counter(jobs=8, transactions=40, git=15)
