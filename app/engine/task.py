"""What an agent is asked to do, and within what limits."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from app.engine.entries import Entry
from app.engine.tools import Submission, Tool
from app.engine.wording import storable

NEAR = 0.8  # the share of a budget, or of the time, at which an agent is told to submit


@dataclass(frozen=True)
class Layers:
    """The layers of the system prompt. Only what the operator or a maintainer wrote belongs here."""

    identity: str = ""
    tenant: str = ""
    onboarding: str = ""
    memory: str = ""
    date: str = ""

    @property
    def stable(self) -> str:
        """The part that stays cached from one day and one repository's lessons to the next."""
        return _join(self.identity, self.tenant)

    @property
    def volatile(self) -> str:
        return _join(self.onboarding, self.memory, self.date)


def _join(*layers: str) -> str:
    return storable("\n\n".join(text for layer in layers if (text := layer.strip())))


@dataclass(frozen=True)
class Budget:
    steps: int
    seconds: float
    used: Callable[[], Awaitable[tuple[float, str]]]  # the share spent of the tightest money or token budget; its name


@dataclass(frozen=True)
class AgentTask:
    """Runs with equal `layers`, `shared` and `tools` share a cached prefix. A resumed run needs them unchanged."""

    workspace_id: int
    run_id: int
    model: str | None
    layers: Layers
    shared: str
    assignment: str
    tools: Sequence[Tool[Any]]
    allowed: frozenset[str]  # `submit_output` always is; `delegate` is offered only if named
    budget: Budget
    on_first_token: Callable[[], Awaitable[None]] | None = None
    before_submit: Callable[[Submission], Awaitable[None]] | None = None
    redact: Callable[[Sequence[Entry], Entry], Entry] | None = None  # rewrites a reply, given the history before it


@dataclass(frozen=True)
class Prompt:
    """Everything that precedes the assignment in a request."""

    layers: Layers
    shared: str
    tools: Sequence[Tool[Any]]


class Clock:
    """A run's time, shared with its sub-agents. It stands still while any of them waits for a provider's slot."""

    def __init__(self, limit: float, elapsed: float = 0.0) -> None:
        self.limit = limit
        self._elapsed, self._since, self._waiting = elapsed, time.monotonic(), 0

    @property
    def elapsed(self) -> float:
        return self._elapsed + (0 if self._waiting else time.monotonic() - self._since)

    @property
    def left(self) -> float:
        return self.limit - self.elapsed

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._elapsed = self.elapsed
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            self._since = time.monotonic()
