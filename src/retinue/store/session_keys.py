"""The keys that stand for sessions. One may be a customer's address, so only its digest is kept."""

from hashlib import sha256

from retinue.store.database import Database, Statement
from retinue.store.expiry import EXPIRED

_FIND = f"""SELECT id, CASE WHEN {EXPIRED} THEN 1 ELSE 0 END FROM sessions
    WHERE tenant = ? AND key_digest = ?"""


def assignment(session_id: str, key: str) -> Statement:
    """It conflicts if another session of the tenant has the key."""
    return Statement("UPDATE sessions SET key_digest = ? WHERE id = ?", (_digest(key), session_id))


async def find(
    db: Database, tenant: str, key: str, retention: float | None, now: float
) -> tuple[str, bool] | None:
    """The session's id, and whether it has expired."""
    rows = await db.read(_FIND, retention, now, tenant, _digest(key))
    return (rows[0][0], bool(rows[0][1])) if rows else None


def _digest(key: str) -> bytes:
    return sha256(key.encode()).digest()
