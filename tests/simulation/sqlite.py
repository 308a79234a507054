"""The SQLite file of one seed. `postgres.py` has the other kind of database."""

import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import patch

from retinue.store import sqlite
from tests.simulation.loop import JobsOnTheLoop


class Link:
    """One process's way to the database. Only a server can be out of reach."""

    up = True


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
