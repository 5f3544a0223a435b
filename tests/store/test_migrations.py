import asyncio

from app.store import migrate
from app.store.settings import Boot
from app.store.store import open_database, open_store
from tests.store.samples import dump, empty_database, fill

RENAMED = {"parts": "contexts", "seats": "tasks"}
SHRUNK = {20: ["pipeline_steps"]}  # the sample is a step with no result, which is now planned anew and has no row


async def test_each_migration_keeps_the_rows_that_were_there(cluster):
    async with empty_database(cluster) as url, open_database(Boot(database_url=url)) as db:
        before = {}
        for version in migrate.scripts():
            async with db.system() as tx:
                await migrate.apply(tx, [version])
                after = await dump(tx)
                now = {table: after[table if table in after else RENAMED[table]] for table in before}
                shrunk = [table for table, rows in before.items() if len(now[table]) < len(rows)]
                assert shrunk == SHRUNK.get(version, []), version
                await fill(tx, 100 * version)  # clear of the ids that a migration draws
                before = await dump(tx)
        assert len(before["workspaces"]) == len(before["schema_versions"]) == len(migrate.scripts())


async def test_replicas_that_start_together_migrate_once(cluster):
    async def start():
        async with open_store(Boot(database_url=url)) as store, store.db.system() as tx:
            return await migrate.applied(tx)

    async with empty_database(cluster, "superuser") as url:
        assert await asyncio.gather(start(), start(), start()) == [set(migrate.scripts())] * 3
