"""One `retinue serve` on SQLite, with 1,000 open streams on 200 running sessions.

Run `python -m benchmarks.streams`. Short windows with and without subscribers that never read take
turns, and each is compared with its neighbour, because a shared machine's speed drifts.
It exits with 1 if an event is lost, memory passes its target, or those subscribers slow the others.
"""

import asyncio
import os
import random
import resource
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles

import httpx2
import msgspec

from retinue import Expert
from retinue.testing import ScriptedModel, call
from tests.cluster.processes import Process

SESSIONS, STREAMS_EACH = 200, 5
TURNS, WINDOW_SECONDS = 40, 2
MODEL_SECONDS = 1, 3
STALLED, BACKLOG_BYTES = 4, 6 * 2**20  # More than the kernel buffers for a socket.
KEY = "benchmark"

MOST_MEGABYTES = 500
MOST_SLOWDOWN = 1.5


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def _think(asked):
    await asyncio.sleep(random.uniform(*MODEL_SECONDS))
    return "The sum is three. " * 20 if asked.results else call("add", a=1, b=2)


CLERK = Expert("clerk", model=ScriptedModel(_think), tools=[add])


class Event(msgspec.Struct):
    type: str
    cursor: str = ""
    processed_at: datetime | None = None


_decode = msgspec.json.Decoder(Event).decode


def _request(method, path, body=b""):
    """HTTP/1.0 has no chunks, so the client, which shares the machine, has little to do."""
    headers = f"x-api-key: {KEY}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return f"{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n".encode() + body


class Subscriber(asyncio.Protocol):
    def __init__(self):
        self.opened, self.idle = asyncio.Event(), asyncio.Semaphore(0)
        self.cursors, self.delays, self._rest = [], [], b""

    def data_received(self, data):
        now = time.time()
        assert self.opened.is_set() or b" 200 " in data[:16], data
        self.opened.set()
        *lines, self._rest = (self._rest + data).split(b"\n")
        for event in (_decode(line[6:]) for line in lines if line.startswith(b"data: ")):
            if event.processed_at:
                self.cursors.append(event.cursor)
                self.delays.append(now - event.processed_at.timestamp())
            if event.type == "session.status_idle":
                self.idle.release()


class Customer:
    """One session, and what its subscribers have seen."""

    def __init__(self, http, id):
        self.http, self.events = http, f"/v1/sessions/{id}/events"
        self.address = http.base_url.host, http.base_url.port
        self.subscribers = []

    async def subscribe(self, stack):
        connect = asyncio.get_running_loop().create_connection
        transport, subscriber = await connect(Subscriber, *self.address)
        stack.callback(transport.close)
        transport.write(_request("GET", f"{self.events}/stream"))
        await subscriber.opened.wait()
        self.subscribers.append(subscriber)

    def stall(self):
        """A subscriber that asks for every event, and reads none."""
        stalled = socket.socket()
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(self.address)
        stalled.sendall(_request("GET", f"{self.events}/stream?after=0"))
        return stalled

    async def converse(self, turns, text="Add."):
        message = {"type": "user.message", "content": [{"type": "text", "text": text}]}
        body = msgspec.json.encode({"events": [message]})
        await asyncio.sleep(random.uniform(0, sum(MODEL_SECONDS)))
        for _ in range(turns):
            reader, writer = await asyncio.open_connection(*self.address)
            writer.write(_request("POST", self.events, body))
            assert b" 200 " in (response := await reader.read())[:16], response
            writer.close()
            for subscriber in self.subscribers:
                await asyncio.wait_for(subscriber.idle.acquire(), 60)

    async def faulty_streams(self):
        listed = (await self.http.get(self.events)).json()
        cursors = [event["cursor"] for event in listed["data"]]
        assert cursors and not listed["next_page"]
        return sum(each.cursors != cursors for each in self.subscribers)


async def _window(customers, stalling):
    """The delay of each event that a subscriber gets while `stalling` have one that never reads."""
    subscribers = [each for customer in customers for each in customer.subscribers]
    with ExitStack() as stalls:
        stalled = [stalls.enter_context(customer.stall()) for customer in stalling]
        await asyncio.sleep(WINDOW_SECONDS)  # For their sockets to fill.
        for subscriber in subscribers:
            subscriber.delays.clear()
        await asyncio.sleep(WINDOW_SECONDS)
        assert all(b" 200 " in each.recv(16, socket.MSG_PEEK) for each in stalled)
    return [delay for subscriber in subscribers for delay in subscriber.delays]


async def measure(http):
    customers = []
    for _ in range(SESSIONS):
        response = await http.post("/v1/sessions", json={"agent": "clerk"})
        customers.append(Customer(http, response.json()["id"]))
    pairs = []
    with ExitStack() as streams:
        for customer in customers * STREAMS_EACH:
            await customer.subscribe(streams)
        heavy = customers[:STALLED]
        for customer in heavy:
            await customer.converse(1, "x" * BACKLOG_BYTES)
        talks = [asyncio.create_task(customer.converse(TURNS)) for customer in customers]
        await asyncio.sleep(sum(MODEL_SECONDS))  # For every session to start.
        while not any(talk.done() for talk in talks):
            pairs.append([await _window(customers, stalling) for stalling in ([], heavy)])
        await asyncio.gather(*talks)
        faulty = sum([await customer.faulty_streams() for customer in customers])
    return pairs[:-1], faulty  # During the last pair, some sessions had finished.


async def main(folder):
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    command = ["serve", "benchmarks.streams:CLERK", "--db", folder / "retinue.db", "--port", 0]
    settings = {"api_key": KEY, "open_streams": 2000, "requests_per_minute": 10**6}
    async with Process(*command, log=folder / "log", **settings) as server:
        options = {"headers": {"x-api-key": KEY}, "timeout": 60, "trust_env": False}
        async with httpx2.AsyncClient(base_url=server.url, **options) as http:
            pairs, faulty = await measure(http)
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 10**6
    print(f"{SESSIONS * STREAMS_EACH:,} streams: {faulty} lost or repeated an event")
    print(f"Peak memory: {megabytes:.0f} MB")
    for stalled, windows in zip((0, STALLED), zip(*pairs, strict=True), strict=True):
        each = [delay for window in windows for delay in window]
        print(
            f"Commit to client, beside {stalled} subscribers that never read: "
            f"p50 {median(each) * 1000:.1f} ms, p99 {quantiles(each, n=100)[-1] * 1000:.0f} ms "
            f"({len(each):,} events)"
        )
    slowdown = median(median(beside) / median(alone) for alone, beside in pairs)
    print(f"Ratio of neighbouring windows' medians: {slowdown:.2f}x (median of {len(pairs)} pairs)")
    return not faulty and megabytes < MOST_MEGABYTES and slowdown <= MOST_SLOWDOWN


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, most_files))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(main(Path(folder))))
