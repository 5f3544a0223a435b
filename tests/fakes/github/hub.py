"""The GitHub as a whole: its clock, accounts, installations, tokens and webhooks, and the ways to make it fail."""

import asyncio
import hmac
import itertools
import json
import re
import secrets
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path

import httpx2
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fakes.github import gateway, shapes
from tests.fakes.github.records import Account, Delivery, Grant, Installation, Quota, Throttle, log_traffic
from tests.fakes.github.repository import Repository
from tests.fakes.serving import serve

EVENT_PERMISSIONS = {
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "merge_group": "merge_queues",
    "pull_request": "pull_requests",
    "pull_request_review_comment": "pull_requests",
    "push": "contents",
    "repository": "metadata",
}


@cache
def _key_pair():
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode(), key.public_key()


class FakeGitHub:
    """With `installed=False`, nobody has the App until they install it in the browser or with `install`."""

    app_id = "4242"
    slug = "quorum"
    client_id = "Iv23.fake-client"
    client_secret = "fake-client-secret"
    webhook_secret = "fake-webhook-secret"

    def __init__(self, folder, installed=True):
        self.folder = Path(folder)
        self.url = "http://127.0.0.1"
        self.private_key, self.public_key = _key_pair()
        self.manifest = yaml.safe_load((package_files("app.github") / "app.yml").read_text())
        self.owner = "acme"

        self.webhook_url = None
        self.hold = False  # record webhooks, and leave the sending to `redeliver`
        self.echo = True  # the App hears of its own comments, as it does on GitHub
        self.skew = 0.0  # seconds by which this clock is ahead
        self.latency = 0.0
        self.rate_limit = 5000  # calls an hour for each installation
        # Given a Call, returns None, "before" or "after" (502 without or after the work), or a response. May be async.
        self.fault = None
        self.invalid_on_purpose = False  # while set, scripts/check-openapi judges the answers alone

        self.calls, self.deliveries = [], []
        self.in_flight = self.most_in_flight = 0
        self.accounts, self.installations, self.repositories, self.tokens = {}, {}, {}, {}
        self.names = {}  # a repository under each name that it has had
        self.codes = {}  # what each one-time code of the browser flows stands for
        self.next_id = itertools.count(5_000_000_000).__next__  # GitHub's ids have outgrown 32 bits
        self.app = gateway.build(self)

        self._sending = set()
        self._installs_itself = installed
        self.account("acme", "Organization").members.update(maintainer="admin", writer="member", reader="member")
        for login in ("maintainer", "writer", "reader", "stranger"):
            self.account(login)
        if installed:
            self._install("acme")

    @asynccontextmanager
    async def serving(self):
        async with serve(self.app) as self.url:
            yield self

    @property
    def api(self):
        return f"{self.url}/api/v3"

    @property
    def bot(self):
        return f"{self.slug}[bot]"

    def now(self):
        return time.time() + self.skew

    def timestamp(self, ahead=0):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now() + ahead))

    # Accounts and installations

    def account(self, login, kind="User"):
        """Anyone who is named exists."""
        if login.lower() not in self.accounts:
            self.accounts[login.lower()] = Account(self.next_id(), login, "Bot" if login.endswith("[bot]") else kind)
        return self.accounts[login.lower()]

    def admit(self, owner):
        """Make sure of an account that is about to own a repository."""
        new = owner.lower() not in self.accounts
        if (self.account(owner, "Organization").type == "User" or new) and self._installs_itself:
            self._install(owner)

    def repository(self, full_name="acme/shop", files=None, private=False):
        """The repository of that name, made if it is new. Only acme's come with a maintainer, writer and reader."""
        if full_name.lower() not in self.names:
            owner, name = full_name.split("/")
            self.admit(owner)
            repo = Repository(self, owner, name, files or {"README.md": f"# {name}\n"}, private)
            self.repositories[repo.id] = self.names[full_name.lower()] = repo
        return self.names[full_name.lower()]

    def installation_of(self, login):
        return next((it for it in self.installations.values() if it.account is self.account(login)), None)

    def repositories_of(self, installation):
        return [
            repo for repo in self.repositories.values() if repo.selected and repo.owner == installation.account.login
        ]

    async def install(self, login):
        installation = self._install(login)
        installation.created_at = self.timestamp()
        await self._announce(installation, "created")
        return installation.id

    async def grant(self, installation_id, **permissions):
        """The owner accepts new permissions. Tokens minted earlier do not gain them."""
        self.installations[installation_id].permissions.update(permissions)
        await self._announce(self.installations[installation_id], "new_permissions_accepted")

    async def suspend(self, installation_id):
        self.installations[installation_id].suspended_at = self.timestamp()
        await self._announce(self.installations[installation_id], "suspend")

    async def unsuspend(self, installation_id):
        self.installations[installation_id].suspended_at = None
        await self._announce(self.installations[installation_id], "unsuspend")

    async def uninstall(self, installation_id):
        installation = self.installations.pop(installation_id)
        self.tokens = {token: grant for token, grant in self.tokens.items() if grant.installation is not installation}
        await self._announce(installation, "deleted")

    def _install(self, login):
        if not (installation := self.installation_of(login)):
            installation = Installation(self.next_id(), self.account(login), dict(self.manifest["default_permissions"]))
            self.installations[installation.id] = installation
        return installation

    async def _announce(self, installation, action):
        repositories = [shapes.repository_name(repo) for repo in self.repositories_of(installation)]
        about = shapes.installation(self, installation)
        await self.emit("installation", action, "maintainer", installation=about, repositories=repositories)

    # Tokens and limits

    def mint(self, installation, permissions, repository_ids):
        token = f"ghs_{self.app_id}_" + ".".join(secrets.token_urlsafe(size) for size in (27, 290, 64))
        self.tokens[token] = Grant(self.now() + 3600, permissions, installation, repository_ids)
        return token

    def sign_in(self, login):
        """A user's token, as the browser's sign-in would end with."""
        token = f"ghu_{secrets.token_hex(18)}"
        self.tokens[token] = Grant(self.now() + 8 * 3600, self.manifest["default_permissions"], user=login)
        return token

    def expire_tokens(self):
        for grant in self.tokens.values():
            grant.expires_at = 0

    def exhaust(self, installation_id, seconds=3600, remaining=0, resource="core"):
        """Spend the primary quota, "core" or "graphql", until it resets in `seconds`."""
        setattr(self.installations[installation_id], resource, Quota(self.rate_limit - remaining, self.now() + seconds))

    def throttle(self, installation_id, seconds=60, retry_after=True, status=403):
        """Impose a secondary rate limit, with or without saying how long it lasts."""
        self.installations[installation_id].throttle = Throttle(self.now() + seconds, retry_after, status)

    def fail(self, method, path, when="before", times=1):
        """Spoil the next calls whose path contains the pattern. `when` is anything that `fault` may return."""
        earlier, left = self.fault, itertools.count(times, -1)

        def fault(call):
            if call.method == method and re.search(path, call.path) and next(left) > 0:
                return when
            return earlier and earlier(call)

        self.fault = fault

    # Webhooks

    def hears(self, installation, event):
        return bool(
            installation
            and not installation.suspended_at
            and event in self.manifest["default_events"]
            and EVENT_PERMISSIONS[event] in installation.permissions
        )

    async def force_push(self, repo, sha, branch="main"):
        """Sets a base branch to any commit. Its pull requests get a new diff, and no webhook of their own."""
        before = repo.branches[branch]
        repo.set_branch(branch, sha)
        for pull in repo.pulls.values():
            if (pull.base, pull.state) == (branch, "open"):
                pull.move(pull.head)
        repo.announce_push(branch, before, forced=True)
        await self.sent()

    async def emit(self, event, action, sender, **fields):
        delivery = self._record(event, action, sender, fields)
        await self.sent()
        if delivery:
            await self._send(delivery)

    def emit_soon(self, event, action, sender, **fields):
        """For callers that cannot wait. It is sent before any later webhook, and `sent` waits for it."""
        if delivery := self._record(event, action, sender, fields):
            self._sending.add(task := asyncio.create_task(self._send(delivery)))
            task.add_done_callback(self._sending.discard)

    async def sent(self):
        await asyncio.gather(*self._sending)

    def _record(self, event, action, sender, fields):
        """Gives the delivery if it is to be sent now."""
        fields = ({"action": action} if action else {}) | fields
        payload = json.loads(json.dumps(fields | {"sender": shapes.user(self, sender)}))
        log_traffic(kind="webhook", event=event, payload=payload)
        if not (self.webhook_url or self.hold):
            return None
        self.deliveries.append(Delivery(self.next_id(), str(uuid.uuid4()), event, payload, self.timestamp()))
        return None if self.hold else self.deliveries[-1]

    async def redeliver(self, delivery):
        """Send a held delivery, or make a new attempt under the same GUID. Returns the receiver's status."""
        if delivery.status is not None:
            delivery = replace(delivery, id=self.next_id(), at=self.timestamp(), redelivery=True, status=None)
            self.deliveries.append(delivery)
        await self._send(delivery)
        return delivery.status

    async def _send(self, delivery):
        body = json.dumps(delivery.payload, ensure_ascii=False).encode()
        headers = {
            "content-type": "application/json",
            "user-agent": "GitHub-Hookshot/fake",
            "x-github-event": delivery.event,
            "x-github-delivery": delivery.guid,
            "x-hub-signature-256": "sha256=" + hmac.new(self.webhook_secret.encode(), body, "sha256").hexdigest(),
        }
        url = httpx2.URL(self.webhook_url or "")
        if url.scheme != "http" or url.host not in ("127.0.0.1", "localhost", "::1"):
            delivery.status = 0  # a manifest may name any address, and no test may leave this machine
            return
        try:
            # Plain HTTP only, so there is no reason to spend time loading certificates.
            async with httpx2.AsyncClient(verify=False, trust_env=False, timeout=10) as client:
                delivery.status = (await client.post(url, content=body, headers=headers)).status_code
        except httpx2.TransportError:
            delivery.status = 0
