"""A database that serves test after test.

Copying one for each test, and connecting to it anew, would cost PostgreSQL more than the test's own queries do.
"""

import asyncpg
from asyncpg import create_pool

NAME = "reused"
# Changes when a test adds or drops a schema version, table, column, index, constraint or trigger.
SCHEMA = """SELECT (SELECT count(*) FROM schema_versions), (SELECT count(*) FROM pg_attribute WHERE NOT attisdropped),
                   (SELECT count(*) FROM pg_constraint), (SELECT count(*) FROM pg_trigger)"""
EMPTYING = """SELECT string_agg(CASE relkind WHEN 'r' THEN format('DELETE FROM %I', relname)
                                             ELSE format('SELECT setval(%L, 1, false)', relname) END, ';')
              FROM pg_class
              WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'S') AND relname <> 'schema_versions'"""
DISCONNECT_OTHERS = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE datname = current_database() AND pid <> pg_backend_pid()
                         AND NOT (application_name = 'spare' AND state = 'idle')"""


async def administer(url, *statements):
    connection = await asyncpg.connect(url)
    for statement in statements:
        await connection.execute(statement)
    await connection.close()


class ReusedDatabase:
    """A copy of the cluster's database `migrated`, with pools whose connections stay open between tests."""

    def __init__(self, cluster):
        self.url = cluster.url.replace("/postgres?", f"/{NAME}?")
        self._cluster = cluster
        self._spare_pools = {}  # by size
        self._admin = None

    async def reset(self):
        """Deletes every row. If the last test changed the schema or cut the connections, it makes a new copy."""
        if self._admin and not self._admin.is_closed():
            await self._admin.execute(DISCONNECT_OTHERS)
            if await self._admin.fetchrow(SCHEMA) == self._schema:
                await self._admin.execute(self._emptying)
                return
        self.close()
        drop, copy = f"DROP DATABASE IF EXISTS {NAME} WITH (FORCE)", f"CREATE DATABASE {NAME} TEMPLATE migrated"
        await administer(self._cluster.url, drop, copy)
        # A replica checks no foreign keys, so the tables can be emptied in any order.
        self._admin = await asyncpg.connect(self.url, server_settings={"session_replication_role": "replica"})
        self._schema, self._emptying = await self._admin.fetchrow(SCHEMA), await self._admin.fetchval(EMPTYING)

    async def create_pool(self, url, *, max_size, **options):
        """Takes the place of asyncpg's."""
        if url != self.url:
            return await create_pool(url, max_size=max_size, **options)
        options |= {"server_settings": {"application_name": "spare"}, "statement_cache_size": 1000}
        pool = self._spare_pools.pop(max_size, None) or await create_pool(url, max_size=max_size, **options)
        return BorrowedPool(pool, self._keep)

    def close(self):
        while self._spare_pools:
            self._spare_pools.popitem()[1].terminate()
        if self._admin:
            self._admin.terminate()

    def _keep(self, pool):
        if pool.get_idle_size() < pool.get_size() or pool.get_max_size() in self._spare_pools:
            pool.terminate()
        else:
            self._spare_pools[pool.get_max_size()] = pool


class BorrowedPool:
    """Terminating it hands the real pool back."""

    def __init__(self, pool, hand_back):
        self._pool, self._hand_back, self._closed = pool, hand_back, False
        self.release = pool.release

    async def acquire(self):
        if self._closed:
            raise asyncpg.InterfaceError("pool is closed")
        return await self._pool.acquire()

    def terminate(self):
        if not self._closed:
            self._closed = True
            self._hand_back(self._pool)
