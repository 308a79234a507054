"""SQLite from asyncio: one thread writes, with group commit, and another reads."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from retinue.core.errors import AppClosed, StorageError
from retinue.store.database import Row, Statement
from retinue.store.forks import Origin, OwnedConnection
from retinue.store.job_thread import JobThread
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
        self._path = path
        self._origin = Origin()
        self._reader = OwnedConnection(path, lambda: connect(path))
        self._writer = writer
        self._write_thread = JobThread("retinue-write")
        self._read_thread = JobThread("retinue-read")
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[Sequence[Statement], asyncio.Future[None]]] = []
        self._flusher: asyncio.Task[None] | None = None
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
        durable = self._loop.create_future()
        self._waiting.append((statements, durable))
        if self._flusher is None:
            self._flusher = self._loop.create_task(self._flush())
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
        if self._flusher is not None:
            await self._flusher
        await self._read_thread.run(self._reader.close)
        await self._write_thread.run(self._writer.close)
        self._read_thread.stop()
        self._write_thread.stop()

    def _check_open(self) -> None:
        self._origin.check()
        if self._closed:
            raise AppClosed("The app is closed. Open another on the same database.")

    async def _flush(self) -> None:
        """Whatever arrives during one sync shares the next."""
        while self._waiting:
            group, self._waiting = self._waiting, []
            writes = [statements for statements, _ in group]
            try:
                outcomes = await self._write_thread.run(self._writer.commit, writes)
            except Exception as fault:  # Its writers hear of it, and later ones are still served.
                outcomes = [fault] * len(group)
            for (_, durable), error in zip(group, outcomes, strict=True):
                if durable.cancelled():
                    continue
                if error is None:
                    durable.set_result(None)
                else:
                    durable.set_exception(error)
        self._flusher = None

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
