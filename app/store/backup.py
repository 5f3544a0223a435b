"""A backup is a zip file with each table's rows as COPY writes them. The schema comes from the migrations.

pg_dump is not used: it may be missing or older than the server, and it refuses tables under row-level security.
"""

import zlib
from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import asyncpg
from pydantic import BaseModel, ValidationError

from app.store import audit, files, keys, migrate
from app.store.database import OURS, Database, Tx
from app.store.errors import Refused
from app.store.queue import tables as queue_tables
from app.store.settings import Boot

MANIFEST = "quorum.json"
# Tables that get rows when the service merely starts. A restore may replace these.
WRITTEN_AT_START = (
    "schema_versions",
    "master_key",
    "mark_key",
    "receipts",
    "review_variables",
    "web_sessions",
    "audit_log",
    queue_tables.PREFIX,
)
# The same text whatever the server's settings, and no limit on how long it takes.
SESSION = """SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
             SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"""


class Manifest(BaseModel):
    made_at: datetime
    versions: set[int]
    columns: dict[str, list[str]]
    sequences: dict[str, int]
    rows: int
    has_secrets: bool


async def check_used(tx: Tx) -> None:
    if not await tx.fetchval("SELECT to_regclass('schema_versions')"):
        raise Refused("This database holds nothing of Quorum's. Check QUORUM_DATABASE_URL or QUORUM_DATA_DIR.")


async def save(db: Database, file: Path) -> Manifest:
    """Writes one snapshot while the service runs. It needs no master key, and leaves the schema as it is."""
    if file.exists():
        raise Refused(f"{file} exists already. Choose another name.")
    async with db.connection() as tx, tx.transaction(isolation="repeatable_read", readonly=True):
        await tx.execute(f"SET LOCAL quorum.system = on; {SESSION}")
        await check_used(tx)
        columns = await _columns(tx)
        await tx.execute(f"LOCK {_quoted(columns)} IN ACCESS SHARE MODE")  # a migration must wait
        try:
            with files.whole(file) as draft, ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                rows = 0
                for table, names in columns.items():
                    with archive.open(f"{table}.tsv", "w", force_zip64=True) as member:
                        rows += int((await tx.copy_from_table(table, columns=names, output=member)).split()[1])  # type: ignore[arg-type]
                manifest = await _manifest(tx, columns, rows)
                archive.writestr(MANIFEST, manifest.model_dump_json())
        except OSError as error:
            raise Refused(f"{file} was not written: {error.strerror or error}.") from None
    return manifest


async def restore(db: Database, boot: Boot, file: Path, *, forget_secrets: bool = False) -> tuple[Manifest, list[str]]:
    """Restores in one transaction. Returns the manifest, and the names of the secret settings that were dropped."""
    try:
        with ZipFile(file) as archive:
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            async with db.system() as tx:
                await tx.execute(SESSION)
                await _prepare_empty_database(tx, manifest)
                await _load(tx, archive, manifest)
                await migrate.apply(tx)
                await queue_tables.release_all(tx)
                # These may have been sent since, and a second attempt looks for its marker first.
                await tx.execute("UPDATE outbox SET attempts = attempts + 1 WHERE status = 'pending'")
                forgotten = await keys.forget_secrets(tx) if forget_secrets or not manifest.has_secrets else []
                await keys.unlock(tx, boot)
                await audit.record(tx, "operator", "backup.restore", made_at=manifest.made_at, forgotten=forgotten)
    except (BadZipFile, KeyError, EOFError, ValidationError, zlib.error, asyncpg.DataError):
        raise Refused(f"{file} is damaged, or was not made by `quorum backup`. Nothing was restored.") from None
    return manifest, forgotten


async def _manifest(tx: Tx, columns: dict[str, list[str]], rows: int) -> Manifest:
    query = f"SELECT oid::regclass::text, pg_sequence_last_value(oid) FROM pg_class WHERE relkind = 'S' AND {OURS}"
    return Manifest(
        made_at=await tx.fetchval("SELECT now()"),
        versions=await migrate.applied(tx),
        columns=columns,
        sequences={name: value for name, value in await tx.fetch(query) if value is not None},
        rows=rows,
        has_secrets=await keys.holds_secrets(tx),
    )


async def _prepare_empty_database(tx: Tx, manifest: Manifest) -> None:
    """Checks that the database has no data, and leaves it with the backup's schema and no rows."""
    cure = "Restore into a new database, or with a new QUORUM_DATA_DIR."
    for table in await _columns(tx):
        if not table.startswith(WRITTEN_AT_START) and await tx.fetchval(f"SELECT true FROM {_quoted([table])} LIMIT 1"):
            raise Refused(f"The database already holds data (in {table}), which a restore never replaces. {cure}")
    if not manifest.versions <= migrate.scripts().keys():
        raise Refused("The backup was made by a newer Quorum. Upgrade, and then restore it.")
    await migrate.apply(tx, manifest.versions)
    if await migrate.applied(tx) != manifest.versions:
        raise Refused(f"The database has a newer schema than the backup. {cure}")
    await tx.execute(f"TRUNCATE {_quoted(await _columns(tx))}")


async def _load(tx: Tx, archive: ZipFile, manifest: Manifest) -> None:
    """COPY cannot write under row-level security, and tables come in any order, so both guards are lifted meanwhile."""
    guards = await tx.fetch(
        f"""SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) AS lift,
                   format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
                          pg_get_constraintdef(pg_constraint.oid)) AS put_back
            FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid WHERE contype = 'f' AND {OURS}
            UNION ALL
            SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', oid::regclass),
                   format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', oid::regclass)
            FROM pg_class WHERE relforcerowsecurity AND {OURS} ORDER BY put_back"""
    )
    await tx.execute(";".join(guard["lift"] for guard in guards))
    for table in manifest.columns.keys() & await _columns(tx):  # the rest were another program's
        with archive.open(f"{table}.tsv") as member:
            await tx.copy_to_table(table, columns=manifest.columns[table], source=member)  # type: ignore[arg-type]
    await tx.execute(";".join(guard["put_back"] for guard in guards))
    await tx.executemany("SELECT setval(to_regclass($1), $2)", manifest.sequences.items())


async def _columns(tx: Tx) -> dict[str, list[str]]:
    rows = await tx.fetch(
        f"""SELECT relname, array_agg(attname ORDER BY attnum) FROM pg_class JOIN pg_attribute ON attrelid = oid
            WHERE relkind = 'r' AND {OURS} AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
            GROUP BY relname ORDER BY relname"""
    )
    return {row["relname"]: row["array_agg"] for row in rows}


def _quoted(tables: Collection[str]) -> str:
    return ", ".join('"{}"'.format(table.replace('"', '""')) for table in tables)
