"""What a forked process may do with what it inherits: nothing, since that is still its parent's.

SQLite needs more. It counts a file's locks in the process's memory, which a fork copies, while the
locks themselves stay with the parent. A child that inherits one connection therefore takes no locks
for those that it opens itself, and the parent, as it closes, removes the log that they write to. So
no connection is open during a fork.
"""

import os
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakSet

from retinue.core.errors import AppClosed


class Origin:
    """The process in which something was opened."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    @property
    def is_here(self) -> bool:
        return self._pid == os.getpid()

    def check(self) -> None:
        if not self.is_here:
            raise AppClosed("The app was opened before this process forked. Open another here.")


class OwnedConnection:
    """`with` gives a SQLite connection, opened if need be. A fork waits for the block to end."""

    def __init__(self, path: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path, self._connect = path, connect
        self._origin = Origin()
        self._in_use = threading.RLock()
        self._db: sqlite3.Connection | None = None
        with _forking:
            if any(each._is_inherited() and each._path == path for each in _connections):
                raise AppClosed(
                    f"This process was forked while {path} was open, and without Python's fork "
                    "handlers, so its writes could be lost. Open no app before the fork."
                )
            _connections.add(self)

    def __enter__(self) -> sqlite3.Connection:
        self._in_use.acquire()
        try:
            self._db = self._db or self._connect()
        except BaseException:
            self._in_use.release()
            raise
        return self._db

    def __exit__(self, *exception: object) -> None:
        self._in_use.release()

    def close(self) -> None:
        with self._in_use:
            if self._db is not None:
                self._db.close()
                self._db = None

    def _is_inherited(self) -> bool:
        return self._db is not None and not self._origin.is_here


_connections: WeakSet[OwnedConnection] = WeakSet()
_forking = threading.RLock()
_held = threading.local()


def _before_fork() -> None:
    _held.locks = locks = ExitStack()
    locks.enter_context(_forking)
    for connection in list(_connections):
        if connection._origin.is_here:
            locks.enter_context(connection._in_use)
            connection.close()


def _after_fork() -> None:
    if locks := getattr(_held, "locks", None):
        locks.close()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
