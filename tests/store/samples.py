"""Sample rows and dumps, made from the catalogue so that a new table is covered without a word here."""

import contextlib
import itertools
import re

import asyncpg

from tests.databases import administer

TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
TENANT_TABLES = f"{TABLES} AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = oid AND attname = 'workspace_id')"
COLUMNS = """SELECT attname, format_type(atttypid, NULL), attnotnull,
                    (SELECT min(pg_get_constraintdef(oid)) FROM pg_constraint
                     WHERE conrelid = attrelid AND contype = 'c' AND conkey = ARRAY[attnum])
             FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped"""
VALUES = {"boolean": "'t'", "jsonb": "'{}'", "uuid": "gen_random_uuid()"}
AWKWARD = "naïve\ttext\r\n\\.\n\\N 😀"
numbers = itertools.count()


async def names(tx, query=TABLES):
    return sorted(row[0] for row in await tx.fetch(query))


async def fill(tx, number):
    """A row in each table, for the workspace of that number. Every id in them is that number, so references hold."""
    waiting = [name for name in await names(tx) if not name.startswith(("pgqueuer", "schema_versions", "master_key"))]
    while waiting:
        left = [table for table in waiting if not await _insert(tx, table, number)]
        assert left != waiting, f"No sample row fits {left}."
        waiting = left


async def _insert(tx, table, number):
    columns = await tx.fetch(COLUMNS, table)
    needed = [column for column in columns if column[2] or column[0] == "workspace_id"]
    for chosen in needed, *([*needed, column] for column in columns if column not in needed):
        values = ", ".join(_value(kind, check, number) for _, kind, _, check in chosen)
        listed = ", ".join(f'"{column[0]}"' for column in chosen)
        try:
            async with tx.transaction():
                await tx.execute(f"INSERT INTO {table} ({listed}) OVERRIDING SYSTEM VALUE VALUES ({values})")
        except asyncpg.CheckViolationError:
            continue
        except asyncpg.ForeignKeyViolationError:
            return False
        return True
    return False


def _value(kind, check, number):
    if allowed := re.search("'[^']*'", check or ""):
        return allowed[0]
    if kind == "text":
        return f"'{AWKWARD} {number}'"
    if kind.startswith(("timestamp", "date")):
        return "now()"
    return "'{}'" if kind.endswith("[]") else VALUES.get(kind, f"'{number}'")


async def dump(tx):
    """By table, each row as text. Jobs' payloads are bytes, and are given apart."""
    rows = {table: await names(tx, f"SELECT t::text FROM {table} t") for table in await names(tx)}
    return rows | {"payloads": await names(tx, "SELECT encode(payload, 'escape') FROM pgqueuer")}


@contextlib.asynccontextmanager
async def empty_database(cluster, role="owner"):
    """The URL of a database without tables, as the private cluster's user, a plain owner or another superuser."""
    name = f"empty_{next(numbers)}"
    rights = {"superuser": "SUPERUSER", "bypasser": "BYPASSRLS CREATEROLE"}.get(role, "")
    await administer(cluster.url, f"CREATE ROLE {name} LOGIN {rights}", f"CREATE DATABASE {name} OWNER {name}")
    url = cluster.url.replace("/postgres?", f"/{name}?")
    try:
        yield url if role == "private" else url.replace("//quorum@", f"//{name}@")
    finally:
        await administer(cluster.url, f"DROP DATABASE {name} WITH (FORCE)")
