"""Everything that holds a session's data, and how a deletion removes it.

A deletion begins with one transaction, which leaves a tombstone and a row in `deletions`. All that
follows can be repeated, by any process, so the sweep finishes what a crash has cut short.
The derived indexes, which a database may lack, drop the session by a trigger (`derived.py`).
"""

from retinue.core.errors import StorageError
from retinue.store import idempotency
from retinue.store.blobs import Blobs
from retinue.store.database import Database, Statement
from retinue.store.facts import SESSION_KEY
from retinue.store.storage.contents import Contents
from retinue.store.storage.objects import FILES
from retinue.store.versions import READER

FACTS_AT_A_TIME = 50  # on a full disk

# A session's id is its creator's choice, and so may equal that of a vault, which has children too.
_ITS_RECORDS = """parent = ? AND tenant = (SELECT tenant FROM sessions WHERE id = ?)
    AND NOT EXISTS (SELECT 1 FROM records AS namesake WHERE namesake.id = ?)"""

ROWS = {
    "labels": f"session = {SESSION_KEY}",
    "client_ids": f"session = {SESSION_KEY}",
    "threads": f"session = {SESSION_KEY}",
    "runs": f"session = {SESSION_KEY}",
    "tickets": f"session = {SESSION_KEY}",
    "session_details": "id = ?",
    "manifests": "session_id = ?",
    "workspaces": "session_id = ?",
    "model_queue": "session_id = ?",
    "deliveries": "session_id = ?",
    "secrets": f"id IN (SELECT id FROM records WHERE {_ITS_RECORDS})",
    "records": _ITS_RECORDS,  # its outputs, and the credentials that came with its repositories
    "facts": f"session = {SESSION_KEY}",
}
"""By table, the rows that go. Each `?` is the session's id."""

BLANKED = ("sessions", "idempotency_keys")
"""Tables whose rows stay without their content, so that an id or a key is never used twice."""

_LAST = ("records", "facts")  # Records name files, and facts may not fit in one transaction.
_BEGIN = """INSERT INTO deletions (session_id, scrub, erased)
    SELECT id, CASE WHEN retention IS NULL THEN ? ELSE 1 END, 0 FROM sessions WHERE id = ?"""
_FIRST_FACT = f"SELECT position FROM facts WHERE {ROWS['facts']} ORDER BY position LIMIT 1"


class Deletions:
    def __init__(self, db: Database, blobs: Blobs, contents: Contents) -> None:
        self._db = db
        self._blobs = blobs
        self._contents = contents

    async def begin(self, session_id: str, tombstone: Statement, *, scrub: bool) -> None:
        """Raises `Conflict` if the tombstone's condition fails. A session with a retention of its
        own is scrubbed whatever `scrub` says."""
        pending = Statement(_BEGIN, (int(scrub), session_id))
        await self._db.write([pending, tombstone, *_removals(session_id, but=_LAST)])

    async def erase(self, session_id: str) -> None:
        """Remove the rows and files of a session that has its tombstone."""
        outputs = f"SELECT id FROM records WHERE kind = 'file' AND {_ITS_RECORDS}"
        rows = await self._db.read(outputs, *_about(session_id, outputs).parameters)
        await self._blobs.erase(session_id)
        await self._contents.discard(f"{FILES}/{id}" for (id,) in rows)
        ending = [
            *_removals(session_id),
            _about(session_id, "DELETE FROM deletions WHERE session_id = ? AND scrub = 0"),
            _about(session_id, "UPDATE deletions SET erased = 1 WHERE session_id = ?"),
        ]
        try:
            await self._db.write(ending)
        except StorageError as error:
            if error.code != "storage_full":
                raise
            sql = f"DELETE FROM facts WHERE {ROWS['facts']} AND position < ?"
            while rows := await self._db.read(_FIRST_FACT, session_id):
                some = session_id, rows[0][0] + FACTS_AT_A_TIME
                await self._db.write([Statement(sql, some, makes_room=True)])
            await self._db.write(ending)

    async def under_way(self) -> dict[str, bool]:
        """Whether each is erased. A newer session may have data in places that are unknown here."""
        sql = f"""SELECT session_id, erased FROM deletions
            WHERE (SELECT reader FROM sessions WHERE id = session_id) <= {READER}"""
        return {id: bool(erased) for id, erased in await self._db.read(sql)}

    async def scrub(self, erased: list[str], now: float) -> None:
        """End these deletions, if the database can now be rid of what their rows left behind."""
        if await self._db.scrub(now):
            sql = "DELETE FROM deletions WHERE session_id = ?"
            await self._db.write([_about(id, sql) for id in erased])


def _removals(session_id: str, but: tuple[str, ...] = ()) -> list[Statement]:
    deletes = (f"DELETE FROM {table} WHERE {ROWS[table]}" for table in ROWS if table not in but)
    return [*(_about(session_id, sql) for sql in deletes), idempotency.erasure(session_id)]


def _about(session_id: str, sql: str) -> Statement:
    return Statement(sql, [session_id] * sql.count("?"), makes_room=True)
