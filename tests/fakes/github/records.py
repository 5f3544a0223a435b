"""The plain records that the fake keeps."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TRAFFIC_VARIABLE = "FAKE_GITHUB_TRAFFIC"


@dataclass(eq=False)
class Account:
    id: int
    login: str
    type: str
    members: dict = field(default_factory=dict)  # of an organization: login to "admin" or "member"


@dataclass
class Quota:
    used: int = 0
    resets_at: float = 0


@dataclass
class Throttle:
    until: float = 0
    sends_retry_after: bool = True
    status: int = 403


@dataclass(eq=False)
class Installation:
    id: int
    account: Account
    permissions: dict
    suspended_at: str | None = None
    created_at: str | None = None  # None: long ago
    core: Quota = field(default_factory=Quota)
    graphql: Quota = field(default_factory=Quota)
    throttle: Throttle = field(default_factory=Throttle)


@dataclass
class Grant:
    """What a token allows. It belongs to an installation or to a user."""

    expires_at: float
    permissions: dict
    installation: Installation | None = None
    repository_ids: list | None = None
    user: str | None = None


@dataclass(eq=False)
class Call:
    """A request from the App. `path` leaves out /api/v3, and `status` is None until it is answered."""

    kind: str  # "rest", "graphql" or "git"
    method: str
    path: str
    query: dict
    body: Any = None
    status: int | None = None
    response: Any = field(default=None, repr=False)
    token: str = field(default="", repr=False)
    route: str | None = field(default=None, repr=False)


@dataclass(eq=False)
class Delivery:
    """One attempt to send a webhook. `status` is None while it is held, and 0 if nobody answered."""

    id: int
    guid: str
    event: str
    payload: dict = field(repr=False)
    at: str
    redelivery: bool = False
    status: int | None = None

    @property
    def action(self):
        return self.payload.get("action")


def log_traffic(**entry):
    """Keep a call or a webhook for scripts/check-openapi, if that is what runs the tests."""
    if path := os.environ.get(TRAFFIC_VARIABLE):
        with Path(path).open("ab", buffering=0) as file:
            file.write(json.dumps(entry).encode() + b"\n")
