"""A database that goes away without a word, or at a bad moment."""

import asyncio
import contextlib
from urllib.parse import parse_qs, urlsplit

import pytest

from app.store import database
from app.store.database import DISCONNECTED, Database
from app.store.errors import Unavailable
from app.store.queue import Worker, enqueue
from tests.store.test_queue import Chore
from tests.story import until


class Cable:
    """Carries connections to the tests' cluster. Those open when it is cut carry nothing more, and are not told."""

    def __init__(self, socket):
        self.socket, self.open, self.cut = socket, [], []

    async def carry(self, reader, writer):
        async def pump(source, sink):
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while data := await source.read(65536):
                    if writer not in self.cut:
                        sink.write(data)

        self.open.append(writer)
        answers, questions = await asyncio.open_unix_connection(self.socket)
        await asyncio.gather(pump(reader, questions), pump(answers, writer))


@pytest.fixture
async def cabled(database_url):
    url = urlsplit(database_url)
    cable = Cable(f"{parse_qs(url.query)['host'][0]}/.s.PGSQL.5432")
    cable.server = await asyncio.start_server(cable.carry, "127.0.0.1", 0)
    db = Database(f"postgresql://quorum@127.0.0.1:{cable.server.sockets[0].getsockname()[1]}{url.path}")
    await db.open()
    yield db, cable
    await db.close()
    cable.server.close()


async def test_after_a_silent_failover_nothing_waits_on_a_dead_connection(cabled, monkeypatch):
    db, cable = cabled
    monkeypatch.setattr(database, "SILENCE_SECONDS", 0.5)
    cable.cut = list(cable.open)
    async with asyncio.timeout(20):
        with pytest.raises(DISCONNECTED):
            async with db.system():
                pass
    await until(lambda: db.reachable)


async def test_a_worker_stops_though_it_cannot_hand_its_job_back(cabled):
    (db, cable), began = cabled, asyncio.Event()

    async def handle(_):
        began.set()
        await asyncio.Future()

    async with db.system() as tx:
        await enqueue(tx, Chore())
    (worker := Worker(db)).handle(Chore, handle)
    running = asyncio.create_task(worker.run())
    await began.wait()
    for each in cable.server, *cable.open:
        each.close()
    worker.stop()
    assert (await asyncio.wait([running], timeout=20))[0]
    with contextlib.suppress(Unavailable, *DISCONNECTED):
        running.result()
