import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from retinue import App
from retinue.app.edge import wiring_of
from retinue.store import sqlite_writer
from retinue.store.database import Statement
from retinue.store.sqlite_file import LONGEST_LOG, connect

pytestmark = pytest.mark.sqlite

GROW = [Statement("INSERT INTO filler VALUES (zeroblob(100000))")]


async def test_the_log_reaches_the_file_only_while_nobody_can_write(database, monkeypatch):
    """That is what keeps SQLite's WAL-reset bug out of reach."""
    locked = []

    def try_to_write(sql):
        with closing(sqlite3.connect(database, timeout=0)) as other:
            try:
                other.execute("BEGIN IMMEDIATE")
                locked.append(False)
            except sqlite3.OperationalError:
                locked.append(True)

    def watched(path):
        db = connect(path)
        db.set_trace_callback(try_to_write)
        return db

    monkeypatch.setattr(sqlite_writer, "connect", watched)
    async with App(database, drive=False) as app:
        db, file_sizes, log_sizes = wiring_of(app).store.db, set(), set()
        await db.write([Statement("CREATE TABLE filler (data)")])
        for _ in range(150):
            await db.write(GROW)
            file_sizes.add(Path(database).stat().st_size)
            log_sizes.add(Path(f"{database}-wal").stat().st_size)
    assert locked == [True] * (len(file_sizes) - 1) == [True] * 3
    assert max(log_sizes) < LONGEST_LOG + 110_000 * sqlite_writer.LOOK_EVERY
