"""`sign_ins`: sealed keys, each found by the digest of the secret that opens it."""

from retinue.store.database import Conflict, Database, Statement


async def add(db: Database, digest: bytes, sealed: bytes, now: float, expires_at: float) -> None:
    insert = "INSERT INTO sign_ins (digest, sealed_key, expires_at) VALUES (?, ?, ?)"
    expiry = Statement("DELETE FROM sign_ins WHERE expires_at < ?", (now,))
    await db.write([expiry, Statement(insert, (digest, sealed, expires_at))])


async def find(db: Database, digest: bytes, now: float) -> bytes | None:
    sql = "SELECT sealed_key FROM sign_ins WHERE digest = ? AND expires_at > ?"
    rows = await db.read(sql, digest, now)
    return rows[0][0] if rows else None


async def remove(db: Database, digest: bytes) -> bool:
    """Whether it was this call that removed it."""
    try:
        await db.write([Statement("DELETE FROM sign_ins WHERE digest = ?", (digest,), guard=True)])
    except Conflict:
        return False
    return True
