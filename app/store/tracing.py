"""The ids that go on log lines, and spans if traces are on. A job inherits both from the one that queued it."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

IDS = ContextVar[Mapping[str, Any]]("ids", default=MappingProxyType({}))
INHERITED = ("delivery", "round", "traceparent")

tracer: "Tracer | None" = None


def note(**ids: object) -> None:
    """Adds ids to log lines until the innermost span ends."""
    IDS.set({**IDS.get(), **ids})


def cause() -> dict[str, Any]:
    """The ids to store with work that is done later, which then passes them to `resumed`."""
    ids = IDS.get()
    return {name: ids[name] for name in INHERITED if name in ids}


@contextlib.contextmanager
def resumed(cause: Mapping[str, Any]) -> Iterator[None]:
    token = IDS.set(cause)
    try:
        yield
    finally:
        IDS.reset(token)


@contextlib.contextmanager
def span(name: str, **ids: object) -> Iterator[None]:
    with resumed({**IDS.get(), **ids}), _exported(tracer, name) if tracer else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def _exported(tracer: "Tracer", name: str) -> Iterator[None]:
    from opentelemetry.trace import StatusCode, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    propagator, carrier = TraceContextTextMapPropagator(), dict[str, str]()
    current = tracer.start_span(name, propagator.extract(IDS.get()))
    propagator.inject(carrier, set_span_in_context(current))
    note(**carrier)
    try:
        yield
    except Exception as error:
        current.set_status(StatusCode.ERROR, type(error).__name__)  # its message could hold code or a secret
        raise
    finally:
        current.set_attributes({f"quorum.{key}": value for key, value in IDS.get().items() if key not in carrier})
        current.end()
