"""`quorum backup`, `quorum restore` and `quorum rotate-key`. Each returns the message for the operator."""

import os
from pathlib import Path

from app.store import backup, keys, migrate
from app.store.settings import Boot
from app.store.store import explained, open_database


async def back_up(boot: Boot, file: Path) -> str:
    async with open_database(boot) as db:
        with explained():
            made = await backup.save(db, file)
    key = f"the master key ({keys.key_file(boot) or 'QUORUM_MASTER_KEY'})"
    advice = f"Its secrets need {key}, which is not in it: keep a copy of that somewhere else."
    return (
        f"Wrote {made.rows:,} rows to {file}. It holds code and transcripts, so keep it private.\n"
        f"{advice if made.has_secrets else f'It holds no secrets, so it can be restored without {key}.'}"
    )


async def restore(boot: Boot, file: Path, forget_secrets: bool) -> str:
    async with open_database(boot, alone=True) as db:
        with explained():
            made, forgotten = await backup.restore(db, boot, file, forget_secrets=forget_secrets)
    return f"Restored {made.rows:,} rows from {made.made_at:%F %T %Z}. Start Quorum to carry on.{_to_enter(forgotten)}"


async def rotate_key(boot: Boot, forget_secrets: bool) -> str:
    given = os.environ.get("QUORUM_NEW_MASTER_KEY", "").strip()
    async with open_database(boot, alone=True) as db:
        with explained():
            async with db.connection() as connection:
                await backup.check_used(connection)
            await migrate.migrate(db)
            forgotten = await keys.rotate(db, boot, given, forget=forget_secrets)
    if file := keys.key_file(boot):
        step = f"It is in {file}: copy it to a safe place."
    else:
        step = "Set QUORUM_MASTER_KEY to it on every replica, and start them."
    return f"The database is under the new key. {step} Earlier backups still need the old one.{_to_enter(forgotten)}"


def _to_enter(forgotten: list[str]) -> str:
    return f"\nEnter these settings again: {', '.join(forgotten)}." if forgotten else ""
