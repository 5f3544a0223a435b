import pytest

from app.store import layers
from app.store.errors import Misconfigured, Refused
from app.store.settings import Boot, Instance
from app.store.store import open_store
from app.store.vault import new_key
from tests.store.samples import dump
from tests.story import until


async def test_the_database_lies_over_the_variable_over_the_default_on_every_replica(database_url, monkeypatch):
    boot = Boot(database_url=database_url, master_key=new_key())
    monkeypatch.setenv("QUORUM_POLL_SECONDS", " 30 ")
    async with open_store(boot) as one, open_store(boot) as other:
        assert (one.settings.poll_seconds, one.resolved.origins["poll_seconds"]) == (30, "environment")
        assert (one.settings.uninstall_days, one.resolved.origins["uninstall_days"]) == (7, "default")
        await one.save({"poll_seconds": 5, "model_api_key": "typed-on-the-console"}, "operator")
        await until(lambda: other.settings.poll_seconds == 5)
        assert other.settings.model_api_key.get_secret_value() == "typed-on-the-console"
        async with one.db.system() as tx:
            assert "typed-on-the-console" not in str(await dump(tx))
        with pytest.raises(Refused, match="Someone else changed poll_seconds"):
            await other.save({"poll_seconds": 9}, "operator", seen={})
        await other.save({"poll_seconds": None}, "operator")
        await until(lambda: one.settings.poll_seconds == 30)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("GATEWAY_ADDR", "8780", "host:port"),
        ("LOG_FORMAT", "xml", "'text' or 'json'"),
        ("POLL_SECONDS", "often", "number"),
        ("TRANSCRIPT_DAYS", "0", "greater than or equal to 1"),
        ("GITHUB_URL", "https://me:hunter2@example.com", "no password"),
        ("GITHUB_PRIVATE_KEY", "/etc/hunter2.pem", "not its path"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(monkeypatch, name, value, advice):
    monkeypatch.setenv(f"QUORUM_{name}", value)
    with pytest.raises(Misconfigured, match=f"QUORUM_{name}: .*{advice}") as refusal:
        layers.resolve(Boot, {}), layers.resolve(Instance, {})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/q", "postgresql://me:hunter2/x@127.0.0.1/q", "hunter2"])
async def test_a_malformed_database_url_stops_start_up(url):
    with pytest.raises(Misconfigured, match="QUORUM_DATABASE_URL should look like") as refusal:
        async with open_store(Boot(database_url=url)):
            pass
    assert "hunter2" not in str(refusal.value)
