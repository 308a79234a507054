"""A loopback proxy in front of one of the tests' own servers, which loses connections to order."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from urllib.parse import urlsplit

COMMIT = b"COMMIT;\0"


class Proxy:
    """Runs on a thread of its own. `url` is the database's, by way of the proxy."""

    def __init__(self, database):
        self._database = database
        self._port = urlsplit(database).port
        self._planned = deque()
        self._writers = set()
        self._away = False
        self.cuts = 0

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)])
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def cut_next_commit(self, *, landed, go_away=False):
        """With `landed` the server commits and its answer is lost; without, it never hears."""
        self._planned.append((landed, go_away))

    def go_away(self):
        """Drop every connection, and refuse new ones."""
        self._away = True
        self._loop.call_soon_threadsafe(self._drop_all)

    def fall_silent(self):
        """Keep every connection, and hold back what is sent on it."""
        self._loop.call_soon_threadsafe(self._passing.clear)

    def lead_to(self, port):
        """As a failover moves an address."""
        self._port = port

    def come_back(self):
        self._away = False
        self._loop.call_soon_threadsafe(self._passing.set)

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        self._passing = asyncio.Event()
        self._passing.set()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        port = server.sockets[0].getsockname()[1]
        self.url = self._database.replace(f":{self._port}/", f":{port}/")
        ready.set()
        await self._stop.wait()
        server.close()
        self._drop_all()

    def _drop_all(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _connect(self, from_client, to_client):
        with suppress(OSError, asyncio.CancelledError):
            if not self._away:
                await self._relay(from_client, to_client)
        to_client.transport.abort()

    async def _relay(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers.add(to_client)
        doomed = None

        async def up():
            nonlocal doomed
            while data := await from_client.read(2**16):
                await self._passing.wait()
                if data.endswith(COMMIT) and self._planned:
                    landed, _ = doomed = self._planned.popleft()
                    if not landed:
                        return
                to_server.write(data)

        async def down():
            while (data := await from_server.read(2**16)) and not doomed:
                to_client.write(data)

        pumps = [asyncio.create_task(up()), asyncio.create_task(down())]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._writers.discard(to_client)
            to_server.transport.abort()
            if doomed:
                if doomed[1]:
                    self.go_away()
                self.cuts += 1
            for pump in pumps:
                pump.cancel()
            await asyncio.gather(*pumps, return_exceptions=True)
