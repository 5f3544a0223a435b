"""The store, opened in order: the pool, the migrations, the settings."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

import asyncpg

from app.store import layers
from app.store.cluster import Cluster
from app.store.database import DISCONNECTED, Database
from app.store.errors import Misconfigured, Unavailable
from app.store.migrate import migrate
from app.store.settings import Boot, Instance
from app.store.vault import Vault, key_from

log = logging.getLogger(__name__)


class Store:
    def __init__(self, boot: Boot, db: Database, vault: Vault) -> None:
        self.boot, self.db, self.vault = boot, db, vault
        self.resolved = layers.resolve(Instance, {})

    @property
    def settings(self) -> Instance:
        return self.resolved.values

    async def save(self, changes: Mapping[str, Any], actor: str, seen: Mapping[str, int] | None = None) -> None:
        async with self.db.system() as tx:
            await layers.save(tx, self.vault, Instance, changes, actor=actor, seen=seen)
        await self.reload()

    async def reload(self) -> None:
        async with self.db.system() as tx:
            self.resolved = layers.resolve(Instance, {"database": (await layers.stored(tx, self.vault)).values})

    async def _follow_settings(self) -> None:
        with self.db.watch("settings") as changed:
            while await changed.wait():
                changed.clear()
                try:
                    await self.reload()
                except (Unavailable, Misconfigured, *DISCONNECTED) as error:
                    log.warning("Settings were not reloaded: %s", error)

    async def _keep_running(self, cluster: Cluster) -> None:
        while True:
            await asyncio.sleep(1)
            if not self.db.reachable:
                try:
                    await asyncio.to_thread(cluster.start)
                except (Unavailable, OSError) as error:
                    log.warning("%s", error)


@contextlib.asynccontextmanager
async def open_store(boot: Boot) -> AsyncIterator[Store]:
    """Raises Unavailable when trying again may help, and Misconfigured when it will not."""
    async with contextlib.AsyncExitStack() as stack:
        key = boot.master_key.get_secret_value() if boot.master_key else None
        cluster = Cluster(boot.data_dir)
        db = Database(boot.database_url.get_secret_value() if boot.database_url else cluster.url)
        try:
            if not boot.database_url:
                stack.push_async_callback(asyncio.to_thread, cluster.release)
                await asyncio.to_thread(cluster.start)
                key = key or key_from(boot.data_dir / "master.key")
            await db.open()
            stack.push_async_callback(db.close)
            await migrate(db)
            store = Store(boot, db, Vault(key))
            tasks = [asyncio.create_task(store._follow_settings())]
            tasks += [] if boot.database_url else [asyncio.create_task(store._keep_running(cluster))]
            for task in tasks:
                stack.callback(task.cancel)
            await store.reload()
        except asyncpg.ClientConfigurationError:
            raise Misconfigured("QUORUM_DATABASE_URL should look like postgresql://USER:PASSWORD@HOST/NAME.") from None
        except (*DISCONNECTED, asyncpg.PostgresError) as error:
            raise Unavailable(f"the database cannot be opened: {error or 'it does not answer'}") from error
        yield store
