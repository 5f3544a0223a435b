"""Brings the schema up to date from the numbered SQL files."""

from importlib.resources import files

from pgqueuer import AsyncpgDriver, Queries

from app.store.database import Database, lock
from app.store.errors import Misconfigured


def scripts() -> dict[int, str]:
    found = sorted((file for file in files("migrations").iterdir() if file.name.endswith(".sql")), key=lambda f: f.name)
    return {int(file.name.partition("_")[0]): file.read_text(encoding="utf-8") for file in found}


async def migrate(db: Database) -> None:
    known = scripts()
    async with db.system() as tx:
        await lock(tx, "migrations")
        await tx.execute("CREATE TABLE IF NOT EXISTS schema_versions (version integer PRIMARY KEY)")
        applied = {row["version"] for row in await tx.fetch("SELECT version FROM schema_versions")}
        if unknown := applied - known.keys():
            raise Misconfigured(
                f"The database has schema version {max(unknown)}, and this Quorum knows only up to {max(known)}. "
                "Upgrade Quorum, or restore a backup made by this version."
            )
        queue = Queries(AsyncpgDriver(tx))  # type: ignore[arg-type]
        await (queue.upgrade() if applied else queue.install())
        for version, script in known.items():
            if version not in applied:
                await tx.execute(script)
                await tx.execute("INSERT INTO schema_versions VALUES ($1)", version)
