"""SQLite from asyncio: one thread writes, with group commit, and another reads."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from retinue.core.errors import StorageError
from retinue.store.database import Row, Statement, app_closed
from retinue.store.forks import Origin, OwnedConnection
from retinue.store.job_thread import JobThread, settle
from retinue.store.rates import LocalRates, Rates
from retinue.store.sqlite_file import connect, explain
from retinue.store.sqlite_writer import Writer
from retinue.threads import to_thread

# Seconds between looks for other processes' writes. The pause grows while there are none.
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 0.2
PAUSE_GROWTH = 1.02


class SQLite:
    dialect: Literal["sqlite", "postgres"] = "sqlite"

    def __init__(self, path: Path, writer: Writer) -> None:
        self.rates: Rates = LocalRates()
        self._path = path
        self._origin = Origin()
        self._reader = OwnedConnection(path, lambda: connect(path))
        self._writer = writer
        self._write_thread = JobThread("retinue-write")
        self._read_thread = JobThread("retinue-read")
        self._loop = asyncio.get_running_loop()
        # Writes, by the futures that their callers await: the next group, and the one under way.
        self._waiting: dict[asyncio.Future[None], Sequence[Statement]] = {}
        self._writing: dict[asyncio.Future[None], Sequence[Statement]] = {}
        self._closed = False

    @classmethod
    async def open(cls, path: Path, folder: Path) -> "SQLite":
        writer = Writer(path, folder)
        try:
            await to_thread(writer.open)
        except (sqlite3.Error, OSError) as error:
            raise explain(path, error) from error
        return cls(path, writer)

    async def read(self, sql: str, *parameters: object) -> list[Row]:
        self._check_open()
        return await self._read_thread.run(self._query, self._reader, sql, parameters)

    async def write(self, statements: Sequence[Statement]) -> None:
        self._check_open()
        if not self._waiting and not self._writing:
            self._loop.call_soon(self._flush)
        durable = self._loop.create_future()
        self._waiting[durable] = statements
        await durable

    async def scrub(self, now: float) -> bool:
        self._check_open()
        return await self._write_thread.run(self._writer.scrub, now)

    async def watch(self, changed: Callable[[], None]) -> None:
        """Until cancelled, call `changed` soon after another process has written."""
        # A connection's data version moves only when another one commits, so ask the writer's.
        seen, pause = None, SHORTEST_PAUSE
        while True:
            with suppress(StorageError):
                version = await self._write_thread.run(self._data_version)
                if version != seen:
                    seen, pause = version, SHORTEST_PAUSE
                    changed()
            await asyncio.sleep(pause)
            pause = min(pause * PAUSE_GROWTH, LONGEST_PAUSE)

    async def close(self) -> None:
        if self._closed or not self._origin.is_here:
            return
        self._closed = True
        while self._waiting or self._writing:
            await self._write_thread.run(lambda: None)  # Jobs are answered in order.
        await self._read_thread.run(self._reader.close)
        await self._write_thread.run(self._writer.close)
        self._read_thread.stop()
        self._write_thread.stop()

    def _check_open(self) -> None:
        self._origin.check()
        if self._closed:
            raise app_closed()

    def _flush(self) -> None:
        self._writing, self._waiting = self._waiting, {}
        if self._writing:
            self._write_thread.submit(self._flushed, self._writer.commit, [*self._writing.values()])

    def _flushed(self, errors: Sequence[Exception | None], fault: Exception | None) -> None:
        """Whatever arrived during one sync shares the next, even after a `fault` of the writer."""
        for place, durable in enumerate(self._writing):
            settle(durable, None, fault or errors[place])
        self._flush()

    def _query(
        self, connection: OwnedConnection, sql: str, parameters: Sequence[object]
    ) -> list[Row]:
        try:
            with connection as db:
                return db.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise explain(self._path, error) from error

    def _data_version(self) -> object:
        """With its connection, since the one that follows a fork counts afresh."""
        try:
            with self._writer.connection as db:
                return db, db.execute("PRAGMA data_version").fetchall()
        except sqlite3.Error as error:
            raise explain(self._path, error) from error
