import asyncio
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from retinue import App, StorageError
from retinue.app.edge import wiring_of
from retinue.store import sqlite_file
from retinue.store.database import Statement
from retinue.store.migrations import MIGRATIONS
from tests.app.support import ECHO, ask

pytestmark = pytest.mark.sqlite


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def value(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchone()[0]


def contents(folder):
    """The shared-memory index holds no data, and any reader may write to it."""
    files = (path for path in folder.rglob("*") if not path.name.endswith("-shm"))
    return {path: path.is_file() and path.read_bytes() for path in files}


async def refused(database):
    folder = Path(database).parent
    before = contents(folder)
    with pytest.raises(StorageError, match=r"retinue\.db") as refusal:
        await App.open(database)
    assert contents(folder) == before
    return refusal.value.code


@pytest.mark.parametrize("data", [b"x", b"name,age\n" * 500, b"SQLite format 3\0"], ids=len)
async def test_a_file_that_is_no_database_is_refused_untouched(database, data):
    Path(database).write_bytes(data)
    assert await refused(database) == "not_a_retinue_database"


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE sessions (id)",
        "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 1",
    ],
)
async def test_another_programs_database_is_refused_untouched(database, script):
    sql(database, script)
    assert await refused(database) == "not_a_retinue_database"


async def test_another_programs_unmerged_log_is_left_unmerged(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "live")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"live{suffix}", database + suffix)
    assert await refused(database) == "not_a_retinue_database"


async def test_a_newer_database_is_refused_untouched(database):
    await (await App.open(database)).aclose()
    sql(database, f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
    assert await refused(database) == "database_too_new"


async def test_a_truncated_database_is_refused_untouched(database):
    await (await App.open(database)).aclose()
    Path(database).write_bytes(Path(database).read_bytes()[:5000])
    assert await refused(database) == "storage_unavailable"


async def test_a_folder_is_refused(database):
    Path(database).mkdir()
    assert await refused(database) == "storage_unavailable"


@pytest.mark.parametrize("name", ["empty.db", "new/deep/a.db", "100% #1?mode=ro ü.db"])
async def test_an_empty_file_a_new_folder_or_an_odd_name_will_do(tmp_path, name):
    (tmp_path / "empty.db").touch()
    async with App(tmp_path / name) as app:
        await app.create_session(ECHO)
    assert value(tmp_path / name, "SELECT count(*) FROM sessions") == 1


async def test_an_older_database_is_migrated_once_and_keeps_its_sessions(database, monkeypatch):
    async with App(database) as app:
        session = await app.create_session(ECHO)
    later = "CREATE TABLE later (n); INSERT INTO later VALUES (1)"
    monkeypatch.setattr(sqlite_file, "MIGRATIONS", (*MIGRATIONS, later))
    for app in await asyncio.gather(*(App.open(database) for _ in range(3))):
        assert await ask(await app.resume_session(ECHO, session.id), "hi") == "HI"
        await app.aclose()
    assert value(database, "SELECT count(*) FROM later") == 1
    assert value(database, "PRAGMA user_version") == len(MIGRATIONS) + 1


async def test_a_migration_that_fails_leaves_the_last_version(database, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(sqlite_file, "MIGRATIONS", (*MIGRATIONS, "DROP TABLE facts; NONSENSE"))
        await App.open(database)
    async with App(database) as app:
        assert await app.run(ECHO, "hi") == "HI"


async def test_concurrent_writes_share_one_synced_transaction(database):
    async with App(database, drive=False) as app:
        db, executed = wiring_of(app).store.db, []
        with db._writer.connection as writer:
            writer.set_trace_callback(executed.append)
        await asyncio.gather(*(db.write([Statement("DELETE FROM labels")]) for _ in range(50)))
        assert (executed.count("DELETE FROM labels"), executed.count("COMMIT")) == (50, 1)
        assert writer.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL
    assert value(database, "PRAGMA journal_mode") == "wal"


async def test_another_programs_lock_delays_a_write_and_not_the_event_loop(database):
    async with App(database) as app:
        session = await app.create_session(ECHO)
        with closing(sqlite3.connect(database)) as other:
            other.execute("BEGIN IMMEDIATE")
            asking = asyncio.create_task(ask(session, "hi"))
            for _ in range(20):
                assert [each.status for each in await app.list_sessions()] == ["idle"]
        assert await asking == "HI"
