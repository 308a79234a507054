"""The SQLite file of one seed. `postgres.py` has the other kind of database."""

import asyncio
import random
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from retinue import App
from retinue.store import sqlite
from tests.simulation.loop import JobsOnTheLoop, SeededLoop


class Link:
    """One process's way to the database. Only a server can be out of reach."""

    up = True


@cache
def _migrated():
    """An empty database. Making one for each seed would take a sixth of the time."""

    async def open_once(path):
        await (await App.open(path, drive=False)).aclose()

    with (
        tempfile.TemporaryDirectory() as folder,
        asyncio.Runner(loop_factory=lambda: SeededLoop(random.Random(0))) as runner,
    ):
        runner.run(open_once(path := Path(folder, "empty.db")))
        return path.read_bytes()


class SQLiteFile:
    slowest_takeover = 0.12  # seconds of the loop's time
    is_remote = False

    def __init__(self, folder):
        self.location = folder / "simulated.db"
        self.folder = folder / "simulated.db-files"
        self.options = {}
        self._reader = None

    @classmethod
    @contextmanager
    def fresh(cls, folder):
        with patch.object(sqlite, "JobThread", JobsOnTheLoop), closing(cls(folder)) as database:
            database.location.write_bytes(_migrated())
            yield database

    @contextmanager
    def linking(self):
        yield Link()

    def version(self):
        """It changes with every commit."""
        return self._fetch("PRAGMA data_version")

    async def read(self, sql, *parameters):
        """For the audit. It never waits."""
        return self._fetch(sql, parameters)

    def close(self):
        if self._reader:
            self._reader.close()

    def _fetch(self, *query):
        self._reader = self._reader or sqlite3.connect(self.location, isolation_level=None)
        return self._reader.execute(*query).fetchall()
