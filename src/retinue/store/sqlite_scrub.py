"""Ridding a SQLite file and its log of what deleted rows have left behind. It all blocks.

`secure_delete` zeroes a row where it stands. But when SQLite moves rows between pages it leaves
copies in the pages' unused parts, and only `VACUUM`, which rewrites the file, removes those.
"""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from retinue.store.sqlite_file import APPLICATION_ID, LONGEST_LOG, size_of

# Writers wait during a rewrite, so the larger the file, the longer the pause between two.
SMALL_FILE = 4 * 2**20  # needs no pause
PAUSE_PER_BYTE = 20 / 2**20
LONGEST_PAUSE = 86400.0

ATTEMPTS = 20  # at emptying the log
ATTEMPT_PAUSE = 0.01

_LAST = "CREATE TABLE IF NOT EXISTS scrubs (at REAL NOT NULL)"  # when the file was last rewritten
_CLAIM = "INSERT INTO scrubs SELECT ? WHERE NOT EXISTS (SELECT 1 FROM scrubs WHERE abs(at - ?) < ?)"

Checkpoint = Callable[[sqlite3.Connection], None]


def scrub(db: sqlite3.Connection, log: Path, checkpoint: Checkpoint, now: float) -> bool:
    """Says whether it is done. If not, it is too soon, or a reader is still using the log."""
    if not _empty_log(db, log, checkpoint):
        return False  # A rewrite would only add a copy of the whole file to it.
    pause = min((size_of(db) - SMALL_FILE) * PAUSE_PER_BYTE, LONGEST_PAUSE)
    db.execute(_LAST)
    if not (claim := db.execute(_CLAIM, (now, now, pause))).rowcount:
        return False
    db.execute("DELETE FROM scrubs WHERE rowid < ?", (claim.lastrowid,))
    try:
        db.execute("VACUUM")
    finally:
        emptied = _empty_log(db, log, checkpoint)
    return emptied


def _empty_log(db: sqlite3.Connection, log: Path, checkpoint: Checkpoint) -> bool:
    """The first commit after a whole checkpoint starts the log over, and cuts it to its limit.

    A `TRUNCATE` checkpoint would keep writers waiting for readers, and may run without the lock.
    """
    [(page_size,)] = db.execute("PRAGMA page_size")
    db.execute("PRAGMA journal_size_limit = 0")
    try:
        for _ in range(ATTEMPTS):
            checkpoint(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")  # a commit of one page
            if log.stat().st_size < 2 * page_size:
                return True
            time.sleep(ATTEMPT_PAUSE)
        return False
    finally:
        db.execute(f"PRAGMA journal_size_limit = {LONGEST_LOG}")
