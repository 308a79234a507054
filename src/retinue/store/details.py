"""`session_details`: what a server keeps beside a session. One that the library made has no row."""

from retinue.store.database import Database, Statement


async def read(db: Database, session_id: str) -> bytes | None:
    rows = await db.read("SELECT body FROM session_details WHERE id = ?", session_id)
    return rows[0][0] if rows else None


def saving(session_id: str, revision: int, body: bytes) -> Statement:
    """It conflicts unless the row is at the revision before, or this is the first."""
    if revision == 1:
        sql = "INSERT INTO session_details (id, revision, body) VALUES (?, ?, ?)"
        return Statement(sql, (session_id, revision, body))
    sql = "UPDATE session_details SET revision = ?, body = ? WHERE id = ? AND revision = ?"
    return Statement(sql, (revision, body, session_id, revision - 1), guard=True)
