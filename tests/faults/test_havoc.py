import pytest

from tests.faults.havoc import wreak


@pytest.mark.timeout(300)
async def test_nothing_is_lost_doubled_or_bought_again_when_everything_fails(data_dir):
    wave = ["pause", "kill", "restart_database", "terminate"]
    outcome = await wreak(data_dir, seed=1, waves=[wave], pulls=4, severity=0)
    assert outcome.problems == []
    assert outcome.counts["stored replies"] >= 4 * 3
