"""The master key of a database: checked at each start, and replaced by `quorum rotate-key`."""

import contextlib
from datetime import UTC, datetime
from pathlib import Path

from app.store import audit, files
from app.store.database import OURS, Database, Tx, lock
from app.store.errors import Misconfigured, Refused
from app.store.settings import Boot
from app.store.vault import Vault, key_check, new_key

# By convention, a column that holds what a Vault has sealed has that word in its name.
SEALED_COLUMNS = f"""SELECT oid::regclass::text, quote_ident(attname) FROM pg_class JOIN pg_attribute ON attrelid = oid
                     WHERE relkind = 'r' AND {OURS} AND attname LIKE '%sealed%' AND atttypid = 'text'::regtype"""


def key_file(boot: Boot) -> Path | None:
    """The key's file. None if the key comes from a variable, or the database is not the private cluster."""
    return None if boot.master_key or boot.database_url else boot.data_dir / "master.key"


async def unlock(tx: Tx, boot: Boot) -> Vault:
    """Checks the master key, in a system transaction. A database that has no key yet adopts this one."""
    await lock(tx, "master key")
    check, file = await key_check(tx), key_file(boot)
    if file and check is None and not file.exists():
        _write(file, new_key())
    if file and check and _read(_draft_of(file)).opens(check):  # a rotation was committed, and then cut short
        _install_new_key(file)
    vault = _read(file) if file else Vault(boot.master_key.get_secret_value() if boot.master_key else None)
    if check is None and vault.usable:
        await _store_key_check(tx, vault)
    elif check and not vault.opens(check) and (vault.usable or await holds_secrets(tx)):
        where = f"Put that key in {file}" if file else "Set QUORUM_MASTER_KEY to that key"
        fault = "The master key is not the one that" if vault.usable else "There is no master key, and one"
        raise Misconfigured(
            f"{fault} protects this data. {where}. "
            "If it is lost, give `quorum rotate-key` or `quorum restore` the option --forget-secrets."
        )
    return vault


async def holds_secrets(tx: Tx) -> bool:
    return bool(await tx.fetchval("SELECT EXISTS (SELECT FROM settings WHERE sealed IS NOT NULL)"))


async def forget_secrets(tx: Tx) -> list[str]:
    """Deletes the stored secrets and the key check. Returns the names of the settings that must be entered again."""
    await tx.execute("DELETE FROM master_key")
    return sorted({row["key"] for row in await tx.fetch("DELETE FROM settings WHERE sealed IS NOT NULL RETURNING key")})


async def rotate(db: Database, boot: Boot, given: str | None, *, forget: bool = False) -> list[str]:
    """Encrypts all secrets under a new key, in one transaction that commits only once that key is safely stored.

    Returns the names of the settings that were forgotten.
    """
    file = key_file(boot)
    if not (key := given or (file and new_key())):
        raise Refused("Set QUORUM_NEW_MASTER_KEY to the new key. `openssl rand -base64 32` makes one: keep a copy.")
    new = Vault(key)
    async with db.system() as tx:
        if not file and (check := await key_check(tx)) and new.opens(check):
            return []  # run again after a crash, with no way to know that it had got this far
        forgotten = await forget_secrets(tx) if forget else []
        if not forget:
            await _reseal(tx, await unlock(tx, boot), new)
        await _store_key_check(tx, new)
        await audit.record(tx, "operator", "key.rotate", forgotten=forgotten)
        if file:
            _write(_draft_of(file), key)
    if file:
        _install_new_key(file)
    return forgotten


async def _reseal(tx: Tx, old: Vault, new: Vault) -> None:
    for table, column in await tx.fetch(SEALED_COLUMNS):
        for row, sealed in await tx.fetch(f"SELECT ctid, {column} FROM {table} WHERE {column} IS NOT NULL FOR UPDATE"):
            if old.opens(sealed):  # a web session's token is under a key of its own
                await tx.execute(f"UPDATE {table} SET {column} = $2 WHERE ctid = $1", row, new.seal(old.unseal(sealed)))


async def _store_key_check(tx: Tx, vault: Vault) -> None:
    await tx.execute("DELETE FROM master_key")
    await tx.execute("INSERT INTO master_key VALUES ($1)", vault.seal("witness"))


def _draft_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.new")


def _read(file: Path) -> Vault:
    return Vault(file.read_text(encoding="utf-8-sig", errors="replace").strip() if file.exists() else None)


def _write(file: Path, key: str) -> None:
    with files.whole(file) as draft:
        draft.write(f"{key}\n".encode())


def _install_new_key(file: Path) -> None:
    """Puts the new key file in place. The old one is kept beside it, since earlier backups need it."""
    with contextlib.suppress(FileNotFoundError):
        file.rename(file.with_name(f"{file.name}.until-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"))
    _draft_of(file).rename(file)
