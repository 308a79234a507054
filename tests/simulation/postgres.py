"""A real PostgreSQL server under the seeded loop.

Every process's requests go down one real connection, a transaction at a time, and are answered a
seeded moment later. The server's `now()` is the loop's time. So the store, the queue, heartbeats
and NOTIFY are the real ones, and a seed still decides every interleaving.
"""

import asyncio
import random
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import partialmethod
from unittest.mock import patch

import asyncpg

from retinue import App
from retinue.dispatch.cluster import outages
from retinue.store.postgres.dialect import numbered
from tests.simulation.loop import SeededLoop
from tests.simulation.sqlite import Link

HEARTBEAT_TIMEOUT = 1

_CLOCK = """CREATE SCHEMA simulated;
    CREATE FUNCTION simulated.now() RETURNS timestamptz STABLE
    RETURN to_timestamp(current_setting('simulated.time')::float)"""
_SETTINGS = """SET search_path = retinue, simulated, pg_catalog; SET simulated.time = 0;
    SET idle_in_transaction_session_timeout = 0"""
_RESETS = """SELECT 'DELETE FROM ' || tablename FROM pg_tables
    WHERE schemaname = 'retinue' AND tablename <> 'installation'
    UNION ALL SELECT format('SELECT setval(%L, 1, false)', sequencename) FROM pg_sequences"""


class Postgres:
    """Give it the URL of an empty database. One seed after another can use it."""

    slowest_takeover = 1.7  # seconds of the loop's time: a missed heartbeat, and then a poll
    is_remote = True

    def __init__(self, url):
        self.location = url
        self._commits = 0
        self._heard = []
        self._channels = set()
        self._reset = None
        self._prepared = False
        self._real_loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._real_loop.run_forever, daemon=True)
        self._thread.start()
        self._real = self._run(asyncpg.connect(url))
        self._run(self._real.execute(_CLOCK))

    def close(self):
        self._run(self._real.close())
        self._real_loop.call_soon_threadsafe(self._real_loop.stop)
        self._thread.join()
        self._real_loop.close()

    @contextmanager
    def fresh(self, folder):
        self.folder = folder
        self.options = {"folder": folder, "heartbeat_timeout": HEARTBEAT_TIMEOUT}
        with patch.object(outages, "monotonic", lambda: asyncio.get_running_loop().time()):
            self._reset = self._reset or self._install()
            self._run(self._real.execute(self._reset))
            self.turn, self.listeners = asyncio.Lock(), []
            yield self

    @contextmanager
    def linking(self):
        """The pools that are made in this block are one process's."""
        link = Link()
        with patch.object(asyncpg, "create_pool", lambda init, **_: _Pool(self, link, init)):
            yield link

    def version(self):
        return self._commits

    async def read(self, sql, *parameters):
        """For the audit. It never waits."""
        return [tuple(row) for row in self._run(self._real.fetch(numbered(sql), *parameters))]

    def prepare(self, init):
        if not self._prepared:
            self._prepared = True
            self._run(init(self._real))
            self._run(self._real.execute(_SETTINGS))

    def listen(self, connection, channel, callback):
        if channel not in self._channels:
            self._channels.add(channel)
            self._run(self._real.add_listener(channel, lambda *heard: self._heard.append(heard)))
        self.listeners.append((connection, channel, callback))

    def send(self, method, sql, *arguments):
        loop = asyncio.get_running_loop()
        outcome = self._run(self._send(loop.time(), method, sql, arguments))
        if sql == "COMMIT":
            self._commits += 1
            loop.after_job()
        heard, self._heard = self._heard, []
        for notice in heard:
            for connection, channel, callback in self.listeners:
                if channel == notice[2] and connection.link.up:
                    loop.call_at(loop.answer_time(connection), callback, *notice)
        return outcome

    async def _send(self, now, method, sql, arguments):
        if "pgqueuer" in sql:
            await self._real.execute(f"SET simulated.time = {now:.6f}")
        return await getattr(self._real, method)(sql, *arguments)

    def _install(self):
        """Migrates, so that the first seed is like any other. Returns how to empty the tables."""

        async def open_once():
            with self.linking():
                await (await App.open(self.location, drive=False, **self.options)).aclose()

        self.turn, self.listeners = asyncio.Lock(), []
        with asyncio.Runner(loop_factory=lambda: SeededLoop(random.Random(0))) as runner:
            runner.run(open_once())
        resets = [reset for (reset,) in self._run(self._real.fetch(_RESETS))]
        unchecked = "SET LOCAL session_replication_role = replica"  # so that any order will do
        return ";".join([unchecked, *resets, "UPDATE installation SET folder = NULL"])

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._real_loop).result()


class _Pool:
    """As much of asyncpg's pool as the store uses."""

    def __init__(self, server, link, init):
        self._server, self._link = server, link
        server.prepare(init)

    def __await__(self):
        yield from ()
        return self

    @asynccontextmanager
    async def acquire(self):
        yield _Connection(self._server, self._link)

    def terminate(self):
        pass


class _Connection:
    def __init__(self, server, link):
        self._server, self.link = server, link
        self._in_transaction = False

    @asynccontextmanager
    async def transaction(self):
        async with self._turn():
            self._server.send("execute", "BEGIN")
            self._in_transaction, end = True, "ROLLBACK"
            try:
                yield
                end = "COMMIT"
            finally:
                self._in_transaction = False
                self._server.send("execute", end)

    async def _request(self, method, sql, *arguments, timeout=None):
        if self._in_transaction:
            return self._server.send(method, sql, *arguments)
        async with self._turn():
            return self._server.send(method, sql, *arguments)

    execute = partialmethod(_request, "execute")
    executemany = partialmethod(_request, "executemany")
    fetch = partialmethod(_request, "fetch")
    fetchrow = partialmethod(_request, "fetchrow")
    fetchval = partialmethod(_request, "fetchval")

    async def add_listener(self, channel, callback):
        async with self._turn():
            self._server.listen(self, channel, callback)

    def add_termination_listener(self, callback):
        """A link that is down goes silent, and says nothing of it."""

    def terminate(self):
        self._server.listeners = [each for each in self._server.listeners if each[0] is not self]

    @asynccontextmanager
    async def _turn(self):
        """A request takes time on its way there, and again on its way back."""
        await self._travel()
        async with self._server.turn:
            yield
        await self._travel()

    async def _travel(self):
        loop = asyncio.get_running_loop()
        await asyncio.sleep((loop.answer_time(self) - loop.time()) / 2)
        if not self.link.up:
            raise ConnectionResetError("The simulated network is down")
