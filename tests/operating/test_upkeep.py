"""`quorum rotate-key` on the wrong database."""

import pytest

from app import upkeep
from app.store.errors import Refused
from app.store.settings import Boot
from app.store.vault import new_key
from tests.store.samples import empty_database


async def test_no_key_is_rotated_in_a_database_that_quorum_has_never_used(cluster, monkeypatch):
    monkeypatch.setenv("QUORUM_NEW_MASTER_KEY", new_key())
    async with empty_database(cluster) as url:
        with pytest.raises(Refused, match="holds nothing of Quorum's"):
            await upkeep.rotate_key(Boot(database_url=url, master_key=new_key()), False)
