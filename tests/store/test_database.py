import asyncio

import asyncpg
import pytest

from app.store import audit
from app.store.database import notify
from app.store.errors import Misconfigured
from app.store.migrate import migrate


async def test_a_workspace_reaches_only_its_own_rows(db):
    async with db.workspace(1) as tx:
        await audit.record(tx, "ada", "dismiss")
    async with db.workspace(2) as tx:
        assert await tx.fetch("SELECT * FROM audit_log") == []
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await tx.execute("INSERT INTO audit_log (workspace_id, actor, action, detail) VALUES (1, '', '', '{}')")
    async with db.connection() as nameless:
        assert await nameless.fetch("SELECT * FROM audit_log") == []
    async with db.system() as tx:
        assert await tx.fetchval("SELECT actor FROM audit_log") == "ada"


async def test_text_with_nul_is_stored(db):
    async with db.workspace(1) as tx:
        await audit.record(tx, "a\0b", "note", text="c\0d", literal="\\u0000")
        row = await tx.fetchrow("SELECT actor, detail FROM audit_log")
    assert tuple(row) == ("a\ufffdb", {"text": "c\ufffdd", "literal": "\\u0000"})


async def test_a_watcher_hears_a_topic_once_it_is_committed(db):
    with db.watch("news") as changed:
        async with db.workspace(1) as tx:
            await notify(tx, "news")
            assert not changed.is_set()
        assert await asyncio.wait_for(changed.wait(), 5)


async def test_an_older_program_refuses_a_newer_schema(db):
    await migrate(db)
    async with db.system() as tx:
        await tx.execute("INSERT INTO schema_versions VALUES (999)")
    with pytest.raises(Misconfigured, match="schema version 999"):
        await migrate(db)
