"""A credential is tested before it replaces a working one, and goes only to the address that it was given for."""

import html
import json
import re
import subprocess

import pytest

from app.engine.models import model_access
from app.github.admin import manifest
from app.web.login import command
from tests.fakes.github import FakeGitHub
from tests.fakes.model import KEY, FakeModel, Reply
from tests.fakes.panel import bug, panel
from tests.fakes.providers import WIRES
from tests.fakes.serving import serve
from tests.pipelines.drawing import installed
from tests.web.conftest import hidden
from tests.web.test_doctor import faults


@pytest.fixture
async def operator(story, person):
    return await person("operator")


@pytest.fixture
async def elsewhere():
    """Another model server, which notes the headers of every request."""
    model = FakeModel()
    model.answer, model.heard = panel, []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            model.heard.append(str(scope["headers"]))
        await model.app(scope, receive, send)

    async with serve(app) as model.url:
        yield model


async def save(operator, **fields):
    return await operator.post("/settings", data=hidden(await operator.get("/settings")) | fields)


@pytest.mark.parametrize("stored", [True, False], ids=["stored", "from a variable"])
async def test_a_model_key_is_not_sent_to_a_new_address(story, operator, elsewhere, stored):
    store, url = story.services.store, f"{elsewhere.url}/v1"
    if stored:
        await store.save({"model_api_key": KEY}, "operator")
    for refused in (
        await save(operator, model_base_url=url),
        await operator.act("/setup", "model", model=store.settings.model, model_base_url=url),
    ):
        assert refused.status_code == 422 and "Model API key was given for another address" in refused.text
    await store.save({"model_base_url": url}, "operator")  # untested, as a variable is
    assert "was given for another provider or Model URL" in (await faults(story))["Model"]
    assert "Given for another address" in (await operator.get("/settings")).text
    assert elsewhere.heard and KEY not in str(elsewhere.heard)

    assert (await save(operator, model_api_key=KEY)).status_code == 303
    assert KEY in elsewhere.heard[-1]
    assert store.preview({"model": "anthropic:other"}).values.model_api_key is None


async def test_a_key_from_the_first_release_stays_with_its_address_when_a_variable_changes(story, monkeypatch):
    await story.services.store.save({"model_api_key": KEY}, "operator")
    monkeypatch.delenv("QUORUM_MODEL_API_KEY")
    async with story.services.db.system() as tx:
        await tx.execute("UPDATE settings SET given_for = NULL")
    await story.stop()
    await story.start()
    store = story.services.store
    assert store.settings.model_api_key.get_secret_value() == KEY
    monkeypatch.setenv("QUORUM_MODEL_BASE_URL", f"{story.model_url}/other")
    await store.reload()
    assert store.settings.model_api_key is None


async def test_a_key_for_the_default_model_does_not_follow_the_default_elsewhere(story, operator, monkeypatch):
    monkeypatch.delenv("QUORUM_MODEL")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-key")
    assert (await save(operator, model_api_key=KEY)).status_code == 303
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    await story.services.store.reload()
    assert model_access(story.services.store.settings).model.startswith("anthropic:")


async def test_no_credential_or_token_is_sent_to_another_github(story, operator, person, tmp_path):
    maintainer = await person("maintainer")
    async with FakeGitHub(tmp_path / "other").serving() as other:
        refused = await save(operator, github_url=other.url)
        assert refused.status_code == 422 and "Private key was given for another address" in refused.text
        await story.services.store.save({"github_url": other.url}, "operator")
        assert "given for another GitHub URL" in (await faults(story))["Credentials"]
        assert other.calls == []
        assert (await save(operator, github_private_key=other.private_key)).status_code == 303
        assert story.services.store.settings.github_client_secret is None
        assert (await maintainer.get("/workspaces")).status_code == 401
        assert not [call for call in other.calls if "/user" in call.path]


async def test_what_fails_its_test_replaces_nothing(story, operator):
    before = story.services.store.settings
    for key, value, said in [
        ("model_api_key", "a-wrong-key", "refused the key"),
        ("fallback_model", "anthropic:other", "ANTHROPIC_API_KEY"),
        ("fallback_model", "gpt", "is not a model name"),
        ("github_app_id", "1", "are of one App"),
        ("github_client_id", "Iv1.other", f"Set it to {story.github.client_id}"),
        ("github_client_secret", "a-wrong-secret", "refuses the client secret"),
        ("review_timeout_seconds", "inf", "finite"),  # which no round could be given as its deadline
        ("review_timeout_seconds", "9" * 20, "Give 1,000,000,000 or less"),
        ("public_url", "https://example.com/quorum/", "leave out /quorum"),
    ]:
        refused = await save(operator, transcript_days="7", **{key: value})
        assert refused.status_code == 422 and said in refused.text, key
        assert re.search(rf'name="{key}"[^>]*aria-invalid', refused.text), key
    assert story.services.store.settings == before
    story.model.requests.clear()
    await save(operator, transcript_days="7", model_api_key="")
    assert story.services.store.settings.transcript_days == 7 and story.model.requests == []


async def test_a_reset_or_an_emptied_field_is_tested_like_any_change(story, operator, elsewhere, monkeypatch):
    store, github = story.services.store, story.github
    keys = ("model", "model_api_key", "model_base_url", "github_app_id", "github_private_key", "github_webhook_secret")
    stored = {key: getattr(store.settings, key) for key in keys}
    await store.save(stored | {"public_url": story.url, "model_effort": "low"}, "operator")
    for key in keys:
        monkeypatch.delenv(f"QUORUM_{key.upper()}")
    monkeypatch.setenv("QUORUM_MODEL_BASE_URL", f"{elsewhere.url}/v1")
    await store.reload()
    before = store.settings
    for fields, said in [
        ({"reset": "model_base_url"}, "given for another address"),
        ({"reset": "model_api_key"}, "refused the key"),
        ({"reset": "model"}, "need the Model"),
        ({"model": ""}, "need the Model"),
        ({"github_app_id": ""}, "need the App ID"),
        ({"reset": "github_private_key"}, "need the Private key"),
        ({"reset": "github_webhook_secret"}, "need the Webhook secret"),
    ]:
        refused = await save(operator, **fields)
        assert refused.status_code == 422 and said in refused.text, fields
        assert ("press Save changes" in refused.text) == ("reset" in fields)
    assert store.settings == before and github.webhook_secret == stored["github_webhook_secret"].get_secret_value()
    assert (await save(operator, reset="model_effort")).status_code == 303 and store.settings.model_effort == "auto"


async def test_a_webhook_secret_changes_on_both_sides_or_on_neither(story, operator):
    github, store = story.github, story.services.store
    await story.reviewed({"a.py": "a = 1\n"}, draft=True)  # for a delivery
    await save(operator, public_url=story.url)
    opened, old = hidden(await operator.get("/settings")), github.webhook_secret

    def secrets():
        return store.settings.github_webhook_secret.get_secret_value(), github.webhook_secret

    github.fail("PATCH", "/hook/config", times=99)
    assert "GitHub did not confirm" in (await save(operator, github_webhook_secret="lost")).text
    assert secrets() == (old, old) and await faults(story) == {}
    github.fault = None
    github.fail("PATCH", "/hook/config", "after", times=99)
    await save(operator, github_webhook_secret="unanswered")
    assert "refused for its signature" in (await faults(story))["Webhooks"]
    github.fault = None
    await save(operator, github_webhook_secret="rotated")
    assert secrets() == ("rotated", "rotated") and await faults(story) == {}
    late = await operator.post("/settings", data=opened | {"github_webhook_secret": "late"})
    assert "Someone else changed" in late.text and secrets() == ("rotated", "rotated")
    await save(operator, reset="github_webhook_secret")
    assert secrets() == (old, old)


async def test_a_secret_that_a_refusal_loses_is_asked_for_again(operator):
    refused = await save(operator, model_api_key="a-new-secret", poll_seconds="often")
    assert "Type this again" in refused.text and "a-new-secret" not in refused.text
    assert re.search(r'required=""[^>]*name="model_api_key"', refused.text)


async def test_an_agents_model_is_tested_when_it_is_saved_and_by_health(story, operator):
    await installed(story)
    url = f"/workspaces/{story.repo.installation_id}/settings/agents/qa"
    fields = {"title": "Quality engineer", "version": 1, "model": "openai-chat:other"}

    def only_the_main_model(request):
        return Reply(text="Hello!") if request.body["model"] == "other" else panel(request)

    story.model.answer = only_the_main_model
    assert "answered in prose" in (await operator.act(url, "save", **fields)).text
    story.model.answer = panel
    assert (await operator.act(url, "save", **fields)).status_code == 303
    provider = {"model": "anthropic:main", "model_base_url": story.model_url, "model_api_key": KEY}
    assert "This would stop qa in acme" in (await save(operator, **provider)).text
    story.model.answer = only_the_main_model
    assert "openai-chat:other" in (await faults(story))["Model"]
    assert (await save(operator, **provider)).status_code == 303  # the agent's model had failed before


async def test_a_wrong_client_secret_is_named_by_health_and_at_the_door(story, person):
    story.github.client_secret = "made-anew"
    assert "refuses the client secret" in (await faults(story))["Sign-in"]
    visitor = await person(None)
    at_github = (await visitor.get("/auth/github")).headers["location"]
    door = await visitor.get((await visitor.post(at_github, data={"login": "reader"})).headers["location"])
    assert "does not accept this App's client ID and secret" in door.text


async def test_an_outage_is_called_one_and_an_app_is_replaced_only_when_asked(unstarted, person):
    story, github = unstarted, unstarted.github
    github.fail("GET", "/app", times=999)
    await story.start()
    operator, before = await person("operator"), story.services.store.settings
    page = (await operator.get("/setup")).text
    assert "GitHub is not answering" in page and "Create the App on GitHub" not in page
    assert "Quorum already has an App" in (await operator.act("/setup", "app", github_url=github.url)).text
    leaving = await operator.act("/setup", "app", github_url="https://github.example", replace="on")
    assert "Continue to GitHub" in leaving.text and story.services.store.settings == before


async def test_first_run_choices_reach_the_manifest(story, operator):
    plan = {"github_url": story.github.url, "replace": "on"}
    page = await operator.act("/setup", "app", **plan, resolve_threads="on", public="on")
    made = json.loads(hidden(page)["manifest"])
    assert f'action="{story.github.url}/settings/apps/new?state=' in page.text
    assert (made["hook_attributes"]["active"], made["default_permissions"]["contents"]) == (False, "write")
    assert made["public"] is True
    assert (await operator.get("/setup/created", params={"code": "a", "state": "forged"})).status_code == 403
    refused = await operator.act("/setup", "app", github_url="github.com", organization="acme/shop")
    assert "starts with https://" in refused.text and 'value="acme/shop"' in refused.text
    assert "GitHub cannot reach" in (await operator.act("/setup", "app", **plan, public_url="http://localhost:1")).text


@pytest.mark.parametrize(
    ("host", "from_github_com", "from_a_server"),
    [
        ("quorum.example.com", True, True),
        ("10.0.0.5:8780", False, True),
        ("buildbox", False, True),
        ("localhost:8780", False, False),
        ("quorum.localhost", False, False),
        ("[::1]", False, False),
    ],
)
def test_which_public_urls_github_can_reach(host, from_github_com, from_a_server):
    assert manifest.reaches("https://github.com", f"http://{host}") == from_github_com
    assert manifest.reaches("https://git.example.com", f"http://{host}") == from_a_server


async def test_a_public_url_added_later_gives_the_webhook_its_address_and_a_secret(story, operator, monkeypatch):
    github, store = story.github, story.services.store
    monkeypatch.delenv("QUORUM_GITHUB_WEBHOOK_SECRET")
    await store.reload()
    github.webhook_url = None
    await save(operator, public_url=story.url.upper())
    assert "GitHub did not take the webhook" in html.unescape((await operator.get("/settings")).text)
    github.webhook_url = manifest.NO_HOOK["url"]  # the operator ticks Active
    await operator.act("/health", "set_webhook")
    assert github.webhook_url == f"{story.url}/webhooks/github"
    assert github.webhook_secret == store.settings.github_webhook_secret.get_secret_value()
    assert (await story.reviewed({"a.py": "a = 1\n"})).conclusion == "success"


def test_the_printed_command_runs_though_it_is_not_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert "console" in subprocess.check_output(f"{command()} login --help", shell=True, text=True)


async def test_a_fallback_that_is_saved_before_the_model_is_tested(unstarted, person, monkeypatch):
    story = unstarted
    for name in ("MODEL", "MODEL_BASE_URL", "MODEL_API_KEY"):
        monkeypatch.delenv(f"QUORUM_{name}")
    await story.start()
    operator = await person("operator")
    first = await save(operator, fallback_model="anthropic:typo")  # it has no key, so no request is made
    assert first.status_code == 422


async def test_a_reset_of_the_webhook_secret_is_refused_without_a_public_url(story, operator, monkeypatch):
    await story.services.store.save({"github_webhook_secret": story.github.webhook_secret}, "operator")
    monkeypatch.delenv("QUORUM_GITHUB_WEBHOOK_SECRET")
    assert (await save(operator, reset="github_webhook_secret")).status_code == 422


@pytest.fixture
def odd_chunks(monkeypatch):
    """OpenRouter's chunks lack a field."""
    wire = WIRES["openrouter"]
    frame = type(wire).frame

    def without_created(self, event):
        is_odd = isinstance(event, dict) and event.get("model") != "acme/backup"
        return frame(self, {k: v for k, v in event.items() if k != "created"} if is_odd else event)

    monkeypatch.setattr(type(wire), "frame", without_created)


@pytest.mark.parametrize("wire", ["openrouter"])
async def test_an_odd_chunk_is_a_failed_check_and_no_500(story, operator, odd_chunks):
    assert (await operator.get("/checks")).status_code == 200


@pytest.mark.parametrize("wire", ["openrouter"])
async def test_an_odd_chunk_goes_to_the_fallback(story, odd_chunks):
    await story.services.store.save({"fallback_model": "openrouter:acme/backup"}, "operator")
    pull = await story.reviewed({"a.py": bug()})
    assert pull.conclusion == "failure", (pull.check["output"], {each.model for each in story.model.requests})


async def test_another_github_is_saved_with_its_key(story, operator, tmp_path):
    async with FakeGitHub(tmp_path / "other").serving() as other:
        saved = await save(operator, github_url=other.url, github_private_key=other.private_key)
        assert saved.status_code == 303
