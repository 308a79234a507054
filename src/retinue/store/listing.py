"""Where a page begins and ends: among a tenant's sessions, and in a session's log."""

from collections.abc import Collection

from retinue.store.database import Database
from retinue.store.facts import SESSION_KEY
from retinue.store.sessions import _COLUMNS, ALL, SessionRecord, Subset, _record

_COMMIT_START = f"""SELECT position FROM facts
    WHERE session = {SESSION_KEY} AND commit_id IS NOT NULL"""

# With a bare `key`, a planner may walk the tenant's sessions in order until one is in the period.
KEYS_CREATED = """SELECT min(key + 0), max(key + 0) FROM sessions
    WHERE tenant = ? AND created_at BETWEEN ? AND ?"""


async def sessions(
    db: Database,
    tenant: str,
    phases: Collection[str],
    past: int,
    ascending: bool,
    limit: int,
    among: Subset = ALL,
) -> list[tuple[SessionRecord, bytes | None]]:
    """Those whose keys lie past one, each with its details."""
    way, order = (">", "ASC") if ascending else ("<", "DESC")
    condition, values = among.condition()
    sql = f"""SELECT body, {_COLUMNS} FROM sessions LEFT JOIN session_details USING (id)
        WHERE tenant = ? AND key {way} ? AND phase IN ({", ".join("?" * len(phases))})
        AND {condition} ORDER BY key {order} LIMIT ?"""
    rows = await db.read(sql, tenant, past, *phases, *values, limit)
    return [(_record(row[1:]), row[0]) for row in rows]


async def keys_created(
    db: Database, tenant: str, since: float, until: float
) -> tuple[int, int] | None:
    """The least and the greatest key of the sessions that were created in a period."""
    [(least, greatest)] = await db.read(KEYS_CREATED, tenant, since, until)
    return None if least is None else (least, greatest)


async def floor_at(db: Database, session_id: str, cursor: int) -> int:
    """The cursor past which lie all the facts of the turns that were unfinished at another."""
    sql = f"""SELECT min(opened) FROM runs WHERE session = {SESSION_KEY}
        AND request_id IS NOT NULL AND opened <= ? AND (ended IS NULL OR ended > ?)"""
    [(oldest,)] = await db.read(sql, session_id, cursor, cursor)
    return oldest - 1 if oldest else cursor


async def commit_starts(
    db: Database, session_id: str, cursor: int
) -> tuple[int | None, int | None]:
    """Where the commit that holds a cursor begins, and where the next does."""
    sql = f"""SELECT ({_COMMIT_START} AND position <= ? ORDER BY position DESC LIMIT 1),
        ({_COMMIT_START} AND position > ? ORDER BY position LIMIT 1)"""
    [(start, next_start)] = await db.read(sql, session_id, cursor, session_id, cursor)
    return start, next_start
