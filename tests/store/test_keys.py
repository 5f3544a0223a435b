import pytest

from app import upkeep
from app.store import keys
from app.store.errors import Misconfigured, Refused
from app.store.settings import Boot
from app.store.store import open_store
from app.store.vault import Vault, new_key, seal_for_storage
from app.web import sessions
from tests.store.samples import dump


@pytest.fixture
def under(database_url):
    return lambda key: Boot(database_url=database_url, master_key=key)


async def keep_secret(boot):
    async with open_store(boot) as store:
        await store.save({"model_api_key": "the-stored-secret"}, "operator")


async def secret(boot):
    async with open_store(boot) as store:
        return store.settings.model_api_key and store.settings.model_api_key.get_secret_value()


async def test_a_wrong_key_stops_start_up_before_any_secret_is_stored(under, db):
    key = new_key()
    assert await secret(under(key)) is None
    async with db.system() as tx:
        before = await dump(tx)
    with pytest.raises(Misconfigured, match=r"not the one that protects this data\. Set QUORUM_MASTER_KEY"):
        await secret(under(new_key()))
    with pytest.raises(Misconfigured, match="32 bytes in base64"):
        await secret(under("passwörd"))
    async with db.system() as tx:
        assert await dump(tx) == before
    await keep_secret(under(key))
    with pytest.raises(Misconfigured, match="There is no master key"):
        await secret(under(None))


async def test_rotation_reseals_every_table_and_can_be_repeated(under, monkeypatch):
    await keep_secret(under(old := new_key()))
    monkeypatch.setenv("QUORUM_NEW_MASTER_KEY", f" {(new := new_key())}\r\n")
    async with open_store(under(old)) as store:
        cookie = await sessions.begin(store.db, "maintainer", github_token="theirs")
        async with store.db.system() as tx:
            await tx.execute("CREATE TABLE later (sealed_token text)")
            await tx.execute("INSERT INTO later VALUES ($1), (NULL)", store.vault.seal("another"))
        with pytest.raises(Refused, match="Quorum is running"):
            await upkeep.rotate_key(under(old), False)
    for _ in range(2):
        assert "Set QUORUM_MASTER_KEY to it" in await upkeep.rotate_key(under(old), False)
    with pytest.raises(Misconfigured):
        await secret(under(old))
    assert await secret(under(new)) == "the-stored-secret"
    async with open_store(under(new)) as store, store.db.system() as tx:
        assert store.vault.unseal(await tx.fetchval("SELECT max(sealed_token) FROM later")) == "another"
        assert (await sessions.find(store.db, "maintainer", cookie)).github_token == "theirs"
        with pytest.raises(Refused, match="has been rotated"):
            await seal_for_storage(tx, Vault(old), "from a replica that was cut off")


@pytest.mark.parametrize("moment", ["before the commit", "after the commit", "between the renames"])
async def test_a_rotation_that_is_cut_short_loses_nothing(under, tmp_path, monkeypatch, moment):
    file, write = tmp_path / "master.key", keys._write
    monkeypatch.setattr(keys, "key_file", lambda _: file)
    await keep_secret(under(None))
    old = file.read_text()

    def crash(*arguments):
        if moment == "before the commit":
            write(*arguments)
        elif moment == "between the renames":
            file.rename(tmp_path / "master.key.until-then")
        raise RuntimeError("killed")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="killed"):
        patch.setattr(keys, "_write" if moment == "before the commit" else "_install_new_key", crash)
        await upkeep.rotate_key(under(None), False)
    assert await secret(under(None)) == "the-stored-secret"
    assert (file.read_text() == old) == (moment == "before the commit")
    assert old in [kept.read_text() for kept in tmp_path.iterdir()]
    assert file.stat().st_mode & 0o777 == 0o600


async def test_a_lost_key_is_replaced_only_on_request(under, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "key_file", lambda _: tmp_path / "master.key")
    await keep_secret(under(None))
    (tmp_path / "master.key").unlink()
    with pytest.raises(Misconfigured, match="--forget-secrets"):
        await upkeep.rotate_key(under(None), False)
    assert list(tmp_path.iterdir()) == []
    assert "Enter these settings again: model_api_key." in await upkeep.rotate_key(under(None), True)
    assert await secret(under(None)) is None
