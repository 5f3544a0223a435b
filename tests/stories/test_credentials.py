"""Credentials reach neither a model nor a post."""

import re

from app.source.secrets.masking import mask
from app.store import redaction
from tests.fakes.panel import report, scripted
from tests.source.samples import TOKEN, noise

MARK = re.compile(r"\[redacted: [\w ]+\]")


async def test_a_reviewer_sees_that_a_hidden_value_changed_and_can_quote_it_after_a_restart(story, monkeypatch):
    old, new = (f'API_KEY: str = "{noise(32, seed)}"\n' for seed in (1, 2))
    story.repo.advance({"settings.py": old})
    pull = await story.reviewed({"settings.py": new})
    shown = story.model.requests[0].text
    was, now = (MARK.search(shown.partition(f"\n{sign}API_KEY")[2])[0] for sign in "-+")
    assert was != now and noise(32, 1) not in shown and noise(32, 2) not in shown

    await story.stop()
    monkeypatch.setattr(redaction, "_mark_key", b"a new process")
    await story.start()
    story.model.answer = scripted(engineer=[[report("settings.py", f'API_KEY: str = "{now}"', "Load the key")]])
    await story.after(pull.comment("writer", "/quorum review full"))
    assert [finding.title for finding in await story.findings(pull)] == ["Load the key"]


async def test_a_configured_secret_that_a_model_repeats_is_not_posted(story, monkeypatch):
    monkeypatch.setattr(redaction, "_known", [])
    redaction.remember(key := "plain-words-as-a-key")
    story.model.answer = scripted(engineer=[[report("a.py", "a = 1", f"Drop {key}", body=f"It is `{key}`.")]])
    pull = await story.reviewed({"a.py": "a = 1\n"})
    assert "Drop " in pull.page and key not in pull.page


async def test_a_token_in_a_file_that_is_not_read_holds_the_change(story):
    story.repo.advance({".github/quorum.yml": "ignore: [legacy/]\n"})
    files = {"composer.lock": f'{{"url": "https://{TOKEN}@git.example/a"}}\n', "legacy/a.py": f"T = '{TOKEN}'\n"}
    pull = await story.reviewed(files)
    assert sorted(finding.place.path for finding in await story.findings(pull)) == list(files)
    assert pull.conclusion != "success" and TOKEN not in pull.page
    assert not any(TOKEN in request.text for request in story.model.requests)


async def test_a_token_in_a_files_name_reaches_no_model_and_the_file_can_still_get_a_finding(story):
    path = f"keys/{TOKEN}/a.py"
    lookups = [("list_files", {}), ("view_diff", {}), ("search", {"pattern": "a = 1"}), ("read_file", {"path": "a.py"})]
    story.model.answer = scripted(engineer=[lookups, [report(mask(path), "a = 1", "Name the value")]])
    pull = await story.reviewed({path: "a = 1\n"})
    assert [comment["path"] for comment in pull.inline] == [path]
    assert not any(TOKEN in request.text for request in story.model.requests)


async def test_a_search_masks_a_value_that_only_the_line_above_names(story):
    story.repo.advance({"deploy.yaml": f"env:\n  - name: DB_PASSWORD\n    value: {noise(28)}\n"})
    lookups = [("search", {"pattern": "value:", "context": 0}), ("find_symbol", {"name": "value"})]
    story.model.answer = scripted(engineer=[lookups])
    await story.reviewed({"a.py": "a = 1\n"})
    told = story.model.requests[-1].text
    assert "3:    value: [redacted: secret" in told and noise(28) not in told
