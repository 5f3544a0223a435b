"""The entries of a transcript. A run's whole state can be read from its entries."""

from dataclasses import dataclass
from typing import Any, Literal

StopReason = Literal[
    "submitted", "hurried", "budget", "steps", "time", "overflow", "malformed", "chatted", "refused", "cut_off",
    "provider", "no_model", "stopped", "crashed",
]  # fmt: skip
Finish = Literal["complete", "cut_off", "malformed", "refused", "overflow"]
Mistake = Literal["malformed", "chatted", "cut_off"]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON


@dataclass(frozen=True)
class ToolResult:
    id: str
    name: str
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Usage:
    input_tokens: int  # cached ones included
    output_tokens: int
    cache_read_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Entry:
    """A "user" entry is the assignment or a note from the engine. A "tool" entry has the last reply's results."""

    turn: int
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    elapsed: float = 0.0  # seconds of the run's time budget spent so far
    # Of a reply:
    model: str | None = None
    usage: Usage | None = None
    finish: Finish | None = None
    native: str | None = None  # the reply in pydantic-ai's format; None if it is not sent back to the model
    # Of the engine's entries:
    mistake: Mistake | None = None  # what was wrong with the reply before
    hurry: bool = False  # this is the warning that a limit is near
    limit: StopReason | None = None  # which limit that is


@dataclass(frozen=True)
class Ending:
    reason: StopReason
    detail: str = ""
    output: dict[str, Any] | None = None
