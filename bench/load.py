"""Sends one signed webhook many times, from a process of its own: python -m bench.load URL COUNT RATE < BODY

With a rate, each is timed from when it was due, so a slow answer also counts against those that it holds up.
With a rate of 0, each connection sends as soon as it is answered.
"""

import asyncio
import hmac
import json
import os
import re
import sys
import time
import uuid
from urllib.parse import urlsplit

CONNECTIONS = 50


async def send(url: str, count: int, rate: float, body: bytes) -> dict[str, object]:
    where, numbers, taken = urlsplit(url), iter(range(count)), list[float]()
    signature = hmac.new(os.environ["QUORUM_GITHUB_WEBHOOK_SECRET"].encode(), body, "sha256").hexdigest()
    head = (
        f"POST {where.path} HTTP/1.1\r\nHost: {where.netloc}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nX-GitHub-Event: pull_request\r\nX-Hub-Signature-256: sha256={signature}\r\n"
    )

    async def connection() -> None:
        reader, writer = await asyncio.open_connection(where.hostname, where.port)
        for number in numbers:
            due = began + number / rate if rate else time.perf_counter()
            await asyncio.sleep(due - time.perf_counter())
            writer.write(f"{head}X-GitHub-Delivery: {uuid.uuid4()}\r\n\r\n".encode() + body)
            answer = (await reader.readuntil(b"\r\n\r\n")).decode()
            text = await reader.readexactly(int(re.findall(r"content-length: (\d+)", answer)[0]))
            assert answer.startswith("HTTP/1.1 202"), text
            taken.append(1000 * (time.perf_counter() - due))
        writer.close()

    began, cpu = time.perf_counter(), time.process_time()
    await asyncio.gather(*(connection() for _ in range(min(CONNECTIONS, int(rate) or CONNECTIONS))))
    return {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu, "taken": taken}


if __name__ == "__main__":
    json.dump(asyncio.run(send(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.stdin.buffer.read())), sys.stdout)
