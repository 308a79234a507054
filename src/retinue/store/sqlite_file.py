"""Opening a SQLite file: refusing what is not ours, and migrating what is."""

import errno
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock

from retinue.core.errors import StorageError
from retinue.store.migrations import MIGRATIONS

APPLICATION_ID = int.from_bytes(b"RTNU")
BUSY_TIMEOUT = 60.0
LONGEST_LOG = 4 * 2**20  # bytes of write-ahead log that call for a checkpoint

# On macOS a plain fsync stops at the cache. The writer makes the checkpoints, and can tell from the
# log's size when one is due, because a log that starts over is cut back to its limit.
_SETTINGS = f"""PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
    PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {LONGEST_LOG}"""
_IDENTITY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""


def open_writer(path: Path, folder: Path) -> sqlite3.Connection:
    """A connection to a database of the current version, which is made or migrated if need be."""
    if path.exists():
        _inspect(path)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Turning WAL on does not wait for other connections, so processes take turns at it.
    with FileLock(folder / "open.lock"), ExitStack() as on_failure:
        db = on_failure.enter_context(closing(connect(path, "rwc")))
        db.execute("PRAGMA journal_mode = WAL")
        _migrate(db, path)
        on_failure.pop_all()
    return db


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(_connect(path, mode)))
        db.executescript(_SETTINGS)
        on_failure.pop_all()
    return db


def size_of(db: sqlite3.Connection) -> int:
    [(size,)] = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return int(size)


def is_full(error: sqlite3.Error | OSError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    no_room = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return getattr(error, "sqlite_errorcode", None) in no_room


def explain(path: Path, error: sqlite3.Error | OSError) -> StorageError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_NOTADB:
        return _foreign(path)
    if is_full(error):
        message = f"The disk that holds {path} is full. Make room, and work will go on."
        return StorageError(message, code="storage_full")
    if code == sqlite3.SQLITE_BUSY:
        return StorageError(
            f"Another program has kept a write to {path} open for {BUSY_TIMEOUT:.0f} s. "
            "End it, and work will go on."
        )
    return StorageError(f"Cannot use {path}: {error}. Check the path, its rights and free space.")


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_TIMEOUT,
        isolation_level=None,
        check_same_thread=False,
    )


def _inspect(path: Path) -> None:
    if path.stat().st_size == 1:  # SQLite takes such a file for an empty one.
        raise _foreign(path)
    # Neither mode leaves a trace where it is used: a writer would fold an existing log into the
    # file as it closed, and a reader would leave behind a log that it had to create.
    mode = "ro" if path.with_name(f"{path.name}-wal").exists() else "rw"
    with closing(_connect(path, mode)) as db:
        _version(db, path)


def _version(db: sqlite3.Connection, path: Path) -> int:
    application_id, version, tables = db.execute(_IDENTITY).fetchone()
    if application_id != APPLICATION_ID and (application_id or version or tables):
        raise _foreign(path)
    if version > len(MIGRATIONS):
        raise StorageError(
            f"{path} has format {version}, and this Retinue reads up to {len(MIGRATIONS)}. "
            "Upgrade Retinue. The file was not changed.",
            code="database_too_new",
        )
    return int(version)


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    version = _version(db, path)
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        db.executescript(
            f"""BEGIN IMMEDIATE; {script};
            PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"""
        )


def _foreign(path: Path) -> StorageError:
    message = f"{path} is not a Retinue database. Choose another path. The file was not changed."
    return StorageError(message, code="not_a_retinue_database")
