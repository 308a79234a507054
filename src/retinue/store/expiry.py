"""Finding the sessions that have been idle for longer than their retention.

`default` is the retention, in seconds, of sessions that have none of their own.
"""

from retinue.store.database import Database, Statement
from retinue.store.sessions import tombstone
from retinue.store.versions import READER

_IDLE = "phase IN ('idle', 'closed')"
EXPIRED = f"{_IDLE} AND updated_at + coalesce(retention, ?) <= ? AND reader <= {READER}"
_OWN = f"""SELECT idle_from + retention, id FROM sessions
    WHERE retention IS NOT NULL AND reader <= {READER} ORDER BY idle_from + retention LIMIT ?"""
_OTHERS = f"""SELECT idle_from + ?, id FROM sessions WHERE retention IS NULL
    AND idle_from IS NOT NULL AND reader <= {READER} ORDER BY idle_from LIMIT ?"""
_POSTPONE = f"""UPDATE sessions SET idle_from = CASE WHEN {_IDLE} THEN updated_at ELSE ? END
    WHERE id = ? AND phase != 'deleted'"""


async def earliest(db: Database, default: float | None, limit: int) -> list[tuple[float, str]]:
    """The sessions that may be the next to expire, each after a time before which it will not."""
    rows = await db.read(_OWN, limit)
    if default is not None:
        rows += await db.read(_OTHERS, default, limit)
    return sorted((at, id) for at, id in rows)[:limit]


def tombstone_if_expired(session_id: str, default: float | None, now: float) -> Statement:
    """It changes the row that every commit swaps, so of it and a prompt only one can succeed."""
    return tombstone(session_id, EXPIRED, default, now)


def postponement(session_id: str, now: float) -> Statement:
    """For a session that turned out to have been used, or to be waiting for something."""
    return Statement(_POSTPONE, (now, session_id))
