"""Getting one reply in spite of the provider: a bounded number of calls at once, retries, then the fallback model."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from app.engine.entries import Entry
from app.engine.models import Endpoint, ModelAccess, ModelError
from app.engine.turn import Clock, Prompt
from app.engine.wording import to_maintainer

if TYPE_CHECKING:
    import httpx2

    from app.engine.wire import Wire

logger = logging.getLogger(__name__)

BACKOFF = (0.5, 2.0, 5.0, 15.0, 30.0)  # seconds before each retry, unless the provider says how long
RETRIES_BEFORE_FALLBACK = 2


class Providers:
    def __init__(self, backoff: Sequence[float]) -> None:
        self._backoff = backoff
        self._http: httpx2.AsyncClient | None = None
        self._wires: dict[Endpoint, Wire] = {}
        self._slots: dict[tuple[str, int], asyncio.Semaphore] = {}
        self._connecting = asyncio.Lock()

    async def ask(
        self,
        access: ModelAccess,
        model: str,
        prompt: Prompt,
        history: Sequence[Entry],
        clock: Clock,
        on_token: Callable[[], None],
    ) -> Entry:
        """A run that has gone over to the fallback stays with it, where its cache and its reasoning now are."""

        async def persist(name: str, backoff: Sequence[float]) -> Entry:
            endpoint = access.endpoint(name)
            slots = self._slots.setdefault((endpoint.url, access.concurrency), asyncio.Semaphore(access.concurrency))
            with clock.paused():
                wire = await self.connect(endpoint)
                await slots.acquire()
            try:  # the slot is kept between attempts, so that a provider in trouble gets fewer calls
                waits = iter(backoff)
                while True:
                    try:
                        return await wire.ask(prompt, history, access.timeout_seconds, on_token)
                    except ModelError as error:
                        await _wait_or_raise(error, next(waits, None), clock)
            finally:
                slots.release()

        if access.fallback in (None, model):
            return await persist(model, self._backoff)
        assert access.fallback is not None
        gone_over = any(entry.model == access.fallback for entry in history)
        first, second = (access.fallback, model) if gone_over else (model, access.fallback)
        try:
            return await persist(first, self._backoff[:RETRIES_BEFORE_FALLBACK])
        except ModelError as error:
            if error.reason == "overflow":
                raise
            logger.warning("Turning to %s. %s", second, error)
            try:
                return await persist(second, self._backoff)
            except ModelError as other:
                raise ModelError(to_maintainer("fallback_failed", first=error, second=other), other.reason) from None

    async def connect(self, endpoint: Endpoint) -> "Wire":
        if endpoint not in self._wires:
            async with self._connecting:
                if endpoint not in self._wires:
                    self._wires[endpoint] = await asyncio.to_thread(self._build, endpoint)
        return self._wires[endpoint]

    async def aclose(self) -> None:
        if self._http is not None:
            await self._http.aclose()

    def _build(self, endpoint: Endpoint) -> "Wire":
        import httpx2

        from app.engine.wire import Wire

        if self._http is None:  # the slots bound its connections
            self._http = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32))
        return Wire(endpoint, self._http)


async def _wait_or_raise(error: ModelError, backoff: float | None, clock: Clock) -> None:
    if backoff is None or not error.transient:
        raise error
    seconds = backoff * random.uniform(0.75, 1.25) if error.retry_after is None else error.retry_after
    if seconds >= clock.left:
        raise error
    logger.warning("Trying again in %.1f s. %s", seconds, error)
    await asyncio.sleep(seconds)
