"""`quorum serve`, with one more task that notes the event loop's longest stall. SIGUSR1 prints and resets it."""

import asyncio
import signal
import time

from app import cli, service
from app.store.settings import Boot

TICK_SECONDS = 0.005
serve = service.main


async def watched(boot: Boot) -> None:
    longest = 0.0

    def tell() -> None:
        nonlocal longest
        print("stall", 1000 * longest, flush=True)
        longest = 0.0

    def tick(due: float) -> None:
        nonlocal longest
        longest = max(longest, (now := time.perf_counter()) - due)
        loop.call_later(TICK_SECONDS, tick, now + TICK_SECONDS)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGUSR1, tell)
    tick(time.perf_counter())
    await serve(boot)


if __name__ == "__main__":
    service.main = watched
    cli.main()
