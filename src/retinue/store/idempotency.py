"""`idempotency_keys`: the responses that a repeated request gets."""

from retinue.store.database import Database, Statement

ERASED = b""
"""In place of a request's digest and its response, once their session is deleted."""


def insertion(
    tenant: str, name: str, request: bytes, response: bytes, session_id: str | None, now: float
) -> Statement:
    sql = """INSERT INTO idempotency_keys (tenant, name, request, response, session, created_at)
        VALUES (?, ?, ?, ?, ?, ?)"""
    return Statement(sql, (tenant, name, request, response, session_id, now))


async def find(db: Database, tenant: str, name: str) -> tuple[bytes, bytes] | None:
    """The digest of the request that used a key, and its response."""
    sql = "SELECT request, response FROM idempotency_keys WHERE tenant = ? AND name = ?"
    rows = await db.read(sql, tenant, name)
    return (rows[0][0], rows[0][1]) if rows else None


def erasure(session_id: str) -> Statement:
    """The keys stay, so that a repeat still does nothing."""
    sql = "UPDATE idempotency_keys SET request = ?, response = ? WHERE session = ?"
    return Statement(sql, (ERASED, ERASED, session_id))


def expiry(before: float) -> Statement:
    return Statement("DELETE FROM idempotency_keys WHERE created_at < ?", (before,))
