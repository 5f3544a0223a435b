"""A provider's SDK once it is set up, and the options that all the SDKs share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai.models import Model

CONNECT_SECONDS = 15
ONLY_TO_CONNECT = {"timeout": httpx2.Timeout(None, connect=CONNECT_SECONDS)}  # the whole attempt has its own limit
NO_KEY = "none"  # given no key at all, the SDKs would send the environment's


@dataclass(frozen=True)
class Client:
    model: Model
    settings: dict[str, Any] = field(default_factory=dict)  # a value of None removes a default setting
    cache_key_setting: str | None = None  # for a provider that must be told which requests share a prefix
    sign_in_errors: tuple[type[Exception], ...] = ()  # what the SDK raises when the cloud's credentials fail
    identify: Callable[[], Awaitable[str]] | None = None  # asks which model is behind a deployment's name
