"""The receiver, as GitHub and strangers meet it."""

import hmac
import json
from urllib.parse import urlencode

import httpx2
import pytest

from tests.fakes.panel import bug


@pytest.fixture
async def send(story):
    async def send(body, event="pull_request", guid="one", secret=story.github.webhook_secret, **headers):
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers |= {"x-github-event": event, "x-github-delivery": guid, "x-hub-signature-256": f"sha256={signature}"}
        return await http.post(story.github.webhook_url, content=body, headers=headers)

    story.github.hold = True
    async with httpx2.AsyncClient() as http:
        yield send


async def opened(story):
    pull = await story.repo.open({"a.py": bug()})
    return pull, json.dumps(story.github.deliveries[-1].payload).encode()


async def test_a_repeated_delivery_does_nothing_and_a_form_is_as_good_as_json(story, send):
    pull, body = await opened(story)
    form = {"content-type": "application/x-www-form-urlencoded"}
    answers = [await send(urlencode({"payload": body}).encode(), **form), await send(body), await send(body, guid="2")]
    await story.settled()
    assert [answer.status_code for answer in answers] == [202, 200, 202]
    assert (len(pull.checks), len(pull.reviews), story.seats) == (1, 1, ["engineer", "lead"])


async def test_what_is_forged_malformed_or_too_large_is_refused(story, send):
    pull, body = await opened(story)
    assert (await send(body, secret="wrong")).status_code == 401
    assert (await send(b"{")).status_code == (await send(b"[]")).status_code == 400
    assert "installation: Field required" in (await send(b'{"action": "opened"}')).text
    assert (await send(b'{"zen": "Hi"}', event="ping")).status_code == 200
    assert (await send(b" " * (25 * 2**20 + 1))).status_code == 413
    await story.settled()
    assert not pull.checks


async def test_with_no_secret_every_delivery_is_refused(story, send, monkeypatch):
    monkeypatch.delenv("QUORUM_GITHUB_WEBHOOK_SECRET")
    await story.services.store.reload()
    assert (await send((await opened(story))[1], secret="")).status_code == 401


async def test_a_delivery_that_could_not_be_stored_can_come_again(story, send):
    pull, body = await opened(story)
    async with story.services.db.system() as tx:
        await tx.execute("ALTER TABLE pgqueuer ADD CONSTRAINT full_disk CHECK (entrypoint <> 'Sync')")
    assert (await send(body)).status_code == 503
    async with story.services.db.system() as tx:
        await tx.execute("ALTER TABLE pgqueuer DROP CONSTRAINT full_disk")
    assert (await send(body)).status_code == 202
    await story.settled()
    assert pull.conclusion == "failure"
