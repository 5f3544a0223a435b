"""A file that takes too much time or memory harms only its own review."""

import psutil

from app.source import bounded
from tests.story import until

LOCK_FILE = {"yarn.lock": "a\n" * 40_000}


async def test_a_file_that_needs_too_much_is_named_and_the_rest_is_read(story, monkeypatch):
    monkeypatch.setattr(bounded, "MEGABYTES", 1)
    pull = await story.reviewed({"yarn.lock": "b\n" * 40_000, "tax.py": "rate = 1\n"})
    assert pull.conclusion == "action_required" and "yarn.lock" in pull.page and bounded.TOO_COSTLY in pull.page
    assert "rate = 1" in story.model.requests[0].text


async def test_a_file_that_never_ends_holds_up_no_other_review_and_a_push_or_a_close_kills_its_work(story, monkeypatch):
    def children():
        return [each for each in psutil.Process().children() if each.name() == "sleep"]

    monkeypatch.setattr(bounded, "limited", lambda *_: ["sleep", "60"])
    stuck = await story.repo.open(LOCK_FILE)
    [first] = await until(children)
    ordinary = await story.repo.open({"tax.py": "rate = 1\n"})
    assert await until(lambda: ordinary.conclusion) == "success"

    await stuck.push({"b.py": "b = 1\n"})
    await until(lambda: children() and not first.is_running())
    await stuck.close()
    await until(lambda: not children())
