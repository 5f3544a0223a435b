import asyncio
import os

import pytest

from app import upkeep
from app.store import migrate
from app.store.errors import Misconfigured, Refused
from app.store.settings import Boot
from app.store.store import open_database, open_store
from app.store.vault import new_key
from tests.fakes.panel import bug, panel, scripted
from tests.store.samples import TABLES, dump, empty_database, fill, names
from tests.story import until

GUARDS = f"""SELECT conrelid::regclass || conname || pg_get_constraintdef(oid) FROM pg_constraint
             UNION ALL {TABLES} AND relforcerowsecurity"""


async def test_a_review_under_way_carries_on_from_a_backup(story, cluster, tmp_path, monkeypatch):
    story.model.answer = scripted(lead=lambda _: asyncio.Future())
    pull = await story.repo.open({"a.py": bug()})
    await until(lambda: "lead" in story.seats and pull.checks)
    await upkeep.back_up(story.services.store.boot, file := tmp_path / "quorum.zip")
    assert file.stat().st_mode & 0o777 == 0o600
    await story.stop()

    async with empty_database(cluster) as url:
        monkeypatch.setenv("QUORUM_DATABASE_URL", url)
        monkeypatch.setenv("QUORUM_DATA_DIR", str(tmp_path / "another machine"))
        await upkeep.restore(Boot(database_url=url, master_key=os.environ["QUORUM_MASTER_KEY"]), file, False)
        story.model.answer = panel
        await story.after(story.start())
        assert story.seats == ["lead"]
        assert (len(pull.checks), pull.conclusion, len(pull.inline)) == (1, "failure", 1)
        await story.after(pull.push({"a.py": "ratio = 1\n"}))
        assert pull.conclusion == "success"
        await story.stop()


async def test_every_row_and_guard_comes_back_and_nothing_is_overwritten(cluster, tmp_path):
    file, key = tmp_path / "quorum.zip", new_key()
    async with empty_database(cluster) as source, empty_database(cluster, "private") as url:
        async with open_store(Boot(database_url=source, master_key=key)) as store:
            async with store.db.system() as tx:
                await fill(tx, 101)
                await fill(tx, 102)
                await tx.execute("UPDATE outbox SET status = 'sent'")
            await store.save({"model_api_key": "the-stored-secret"}, "operator")
            assert "keep a copy of that" in await upkeep.back_up(Boot(database_url=source), file)
            async with store.db.system() as tx:
                rows, guards = await dump(tx), await names(tx, GUARDS)
            with pytest.raises(Refused, match="exists already"):
                await upkeep.back_up(store.boot, file)
            with pytest.raises(Refused, match="was not written: No such file"):
                await upkeep.back_up(store.boot, tmp_path / "missing" / "quorum.zip")

        target, whole = Boot(database_url=url, master_key=key), file.read_bytes()
        at = whole.index(b"tasks.tsv") + 40
        for broken in b"", whole[:-50], whole[:at] + bytes(8) + whole[at + 8 :]:
            (tmp_path / "broken.zip").write_bytes(broken)
            with pytest.raises(Refused, match="is damaged"):
                await upkeep.restore(target, tmp_path / "broken.zip", False)
        with pytest.raises(Misconfigured, match="master key is not the one"):
            await upkeep.restore(Boot(database_url=url, master_key=new_key()), file, False)
        await upkeep.restore(target, file, False)
        with pytest.raises(Refused, match="already holds data"):
            await upkeep.restore(target, file, False)
        async with open_store(target) as store, store.db.system() as tx:
            await tx.execute("DELETE FROM audit_log WHERE action = 'backup.restore'")
            assert (await dump(tx), await names(tx, GUARDS)) == (rows, guards)
            assert store.settings.model_api_key.get_secret_value() == "the-stored-secret"


async def test_an_older_backup_is_upgraded_and_a_newer_one_refused(cluster, database_url, tmp_path, monkeypatch):
    file, older = tmp_path / "quorum.zip", dict(list(migrate.scripts().items())[:-1])
    async with empty_database(cluster) as source, empty_database(cluster) as url:
        async with open_database(Boot(database_url=source)) as db, db.system() as tx:
            await migrate.apply(tx, older)
            await fill(tx, 101)
        await upkeep.back_up(Boot(database_url=source), file)
        with pytest.raises(Refused, match="newer schema than the backup"):
            await upkeep.restore(Boot(database_url=database_url), file, False)
        with monkeypatch.context() as patch, pytest.raises(Refused, match="made by a newer Quorum"):
            patch.setattr(migrate, "scripts", lambda: {1: older[1]})
            await upkeep.restore(Boot(database_url=url), file, False)
        await upkeep.restore(Boot(database_url=url), file, False)
        async with open_database(Boot(database_url=url)) as db, db.system() as tx:
            assert await migrate.applied(tx) == set(migrate.scripts())
            assert await tx.fetchval("SELECT attempts FROM outbox") == 102  # it may have been sent since
