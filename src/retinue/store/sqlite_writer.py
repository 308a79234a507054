"""The writing side of a SQLite file: transactions, checkpoints and a full disk. It all blocks."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from retinue.store.database import Conflict, Statement
from retinue.store.forks import OwnedConnection
from retinue.store.room import Reserve
from retinue.store.sqlite_file import LONGEST_LOG, connect, explain, is_full, open_writer, size_of
from retinue.store.sqlite_scrub import scrub

LARGEST_RESERVE = 2 * LONGEST_LOG  # for a checkpoint, and then a deletion
LOOK_EVERY = 8  # commits: asking for the log's size at each one slows them measurably
REFILL_STEP = 2**20  # bytes of log between looks at the reserve
_MOST_PAGES = 2**32 - 2

Write = Sequence[Statement]


class Writer:
    def __init__(self, path: Path, folder: Path) -> None:
        self._path, self._folder = path, folder
        self._log = path.with_name(f"{path.name}-wal")
        self._reserve = Reserve(folder)
        self._filled_at: int | None = None
        self._commits = 0
        self._opened = False
        self.connection = OwnedConnection(path, self._connect)

    def open(self) -> None:
        with self.connection:
            self._opened = True

    def commit(self, group: list[Write]) -> list[Exception | None]:
        """One transaction, in which each write lands or fails by itself."""
        try:
            with self.connection as db:
                try:
                    self._tend(db)
                    return self._transaction(db, group)
                except sqlite3.Error as error:
                    if not is_full(error):
                        raise
                return [self._commit_when_full(db, write) for write in group]
        except sqlite3.Error as error:
            return [explain(self._path, error) for _ in group]

    def scrub(self, now: float) -> bool:
        try:
            with self.connection as db:
                return scrub(db, self._log, self._checkpoint, now)
        except (sqlite3.Error, OSError) as error:
            raise explain(self._path, error) from error

    def close(self) -> None:
        self.connection.close()
        if not self._log.exists():  # The last connection to close removes it.
            self._reserve.release_if_needless()

    def _connect(self) -> sqlite3.Connection:
        self._filled_at = None
        try:
            return self._open()
        except sqlite3.Error as error:
            if not is_full(error):
                raise
        self._reserve.release()  # Even a read needs room, for the log's index.
        return self._open()

    def _open(self) -> sqlite3.Connection:
        return connect(self._path) if self._opened else open_writer(self._path, self._folder)

    def _tend(self, db: sqlite3.Connection) -> None:
        """Make a checkpoint, and refill the reserve, if either is due."""
        self._commits += 1
        if self._commits % LOOK_EVERY and self._filled_at is not None:
            return
        try:
            log_size = self._log.stat().st_size
        except OSError:
            log_size = 0
        if log_size > LONGEST_LOG:
            self._checkpoint(db)
            self._filled_at = None
        if self._filled_at != log_size // REFILL_STEP:
            self._filled_at = log_size // REFILL_STEP if self._refill(db) else None

    def _commit_when_full(self, db: sqlite3.Connection, write: Write) -> Exception | None:
        """After a checkpoint, the log starts over in the room that it already has."""
        try:
            if any(statement.makes_room for statement in write):
                self._reserve.release()
                db.execute(f"PRAGMA max_page_count = {_MOST_PAGES}")
            self._checkpoint(db)
            return self._transaction(db, [write])[0]
        except sqlite3.Error as error:
            return explain(self._path, error)
        finally:
            self._filled_at = None
            with suppress(sqlite3.Error):
                self._refill(db)

    def _refill(self, db: sqlite3.Connection) -> bool:
        """While the reserve is short the database may not grow, or it would use up the rest."""
        try:
            self._reserve.fill(min(size_of(db), LARGEST_RESERVE))
            short = False
        except OSError as error:
            short = is_full(error)
        db.execute(f"PRAGMA max_page_count = {1 if short else _MOST_PAGES}")  # 1: as it is now
        return not short

    def _checkpoint(self, db: sqlite3.Connection) -> None:
        """Copy the log into the file, while nobody can write.

        Before 3.51.3, a checkpoint that starts as another connection's commit restarts the log can
        lose that commit (sqlite.org/wal.html#walresetbug). SQLite's automatic checkpoints hold no
        write lock, and its FULL ones go on without it when they cannot get it. The one on closing
        is safe: it runs only under an exclusive lock on the file.
        """
        db.execute("BEGIN IMMEDIATE")
        try:
            # If this fails, the log keeps its pages until the next one.
            with suppress(sqlite3.Error), closing(connect(self._path)) as other:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        finally:
            db.rollback()

    def _transaction(self, db: sqlite3.Connection, group: list[Write]) -> list[Exception | None]:
        """A savepoint copies the pages that it writes, so none is used until a write has failed."""
        try:
            db.execute("BEGIN IMMEDIATE")
            outcomes: list[Exception | None] = [None] * len(group)
            if failure := self._execute(db, chain.from_iterable(group)):
                db.rollback()
                if len(group) == 1:
                    return [failure]
                db.execute("BEGIN IMMEDIATE")
                outcomes = [self._under_savepoint(db, write) for write in group]
            db.execute("COMMIT")
        except sqlite3.Error:
            with suppress(sqlite3.Error):
                db.rollback()
            raise
        return outcomes

    def _under_savepoint(self, db: sqlite3.Connection, write: Write) -> Exception | None:
        db.execute("SAVEPOINT one")
        if failure := self._execute(db, write):
            db.execute("ROLLBACK TO one")
        db.execute("RELEASE one")
        return failure

    def _execute(self, db: sqlite3.Connection, statements: Iterable[Statement]) -> Exception | None:
        """Up to the first that fails, whose error it returns."""
        try:
            for sql, parameters, guard, _ in statements:
                if db.execute(sql, parameters).rowcount == 0 and guard:
                    raise Conflict
        except sqlite3.OperationalError:
            raise  # The disk or the lock: SQLite may have undone the whole transaction.
        except Exception as error:
            return self._blame(error)
        return None

    def _blame(self, error: Exception) -> Exception:
        if isinstance(error, sqlite3.IntegrityError):
            return Conflict(str(error))
        return explain(self._path, error) if isinstance(error, sqlite3.Error) else error
