import pytest

from app.source.diff.change import load_change
from tests.repos import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "origin")


@pytest.fixture
def change_of(repo):
    async def change_of(before, after, **options):
        base = repo.commit(None, before)
        return await load_change(repo.path, base, repo.commit(base, after), rules_from=base, **options)

    return change_of
