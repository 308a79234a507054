"""`client_ids`: ids that a front end chose, each with the place where it took effect."""

from retinue.store.database import Database, Row, Statement
from retinue.store.facts import SESSION_KEY

_INSERT = f"""INSERT INTO client_ids (session, kind, id, turn, floor, position)
    VALUES ({SESSION_KEY}, ?, ?, ?, ?, ?)"""
_SELECT = f"""SELECT id, turn, floor, position FROM client_ids
    WHERE session = {SESSION_KEY} AND kind = ?"""


def insertion(
    session_id: str, kind: str, id: str, turn_id: str, floor: int, position: int
) -> Statement:
    return Statement(_INSERT, (session_id, kind, id, turn_id, floor, position))


async def find(db: Database, session_id: str, kind: str, id: str | None) -> list[Row]:
    if id is None:
        return await db.read(_SELECT, session_id, kind)
    return await db.read(f"{_SELECT} AND id = ?", session_id, kind, id)
