"""What listeners have yet to be told. Triggers add the rows, in the commits that they are about."""

from msgspec import Struct

from retinue.store.database import Database, Statement

_COLUMNS = "session_id, listener, given_up, delivered, head, due_at, failing_since, error, notice"
_ONE = "session_id = ? AND listener = ? AND given_up = ?"


class Backlog(Struct, frozen=True):
    """The facts past `delivered`, up to `head`. `given_up` is 0, or its one fact's cursor."""

    session_id: str
    listener: str
    given_up: int
    delivered: int
    head: int
    due_at: float | None
    failing_since: float | None
    error: str | None
    notice: bytes | None = None  # an event of no session, in place of any facts

    @property
    def key(self) -> tuple[str, str, int]:
        return self.session_id, self.listener, self.given_up


async def earliest(db: Database, listener: str, limit: int) -> list[Backlog]:
    sql = f"""SELECT {_COLUMNS} FROM deliveries WHERE listener = ? AND due_at IS NOT NULL
        ORDER BY due_at LIMIT ?"""
    return [Backlog(*row) for row in await db.read(sql, listener, limit)]


async def given_up(
    db: Database, listener: str, after: tuple[str, int], limit: int
) -> list[Backlog]:
    sql = f"""SELECT {_COLUMNS} FROM deliveries WHERE listener = ? AND due_at IS NULL
        AND (session_id, given_up) > (?, ?) ORDER BY session_id, given_up LIMIT ?"""
    return [Backlog(*row) for row in await db.read(sql, listener, *after, limit)]


async def counts(db: Database, listener: str) -> tuple[int, int, int]:
    """How many backlogs it has, how many of those are failing, and how many facts it gave up."""
    sql = """SELECT count(due_at), count(due_at + failing_since), count(*) - count(due_at)
        FROM deliveries WHERE listener = ?"""
    [(behind, failing, lost)] = await db.read(sql, listener)
    return behind, failing, lost


def progress(backlog: Backlog) -> list[Statement]:
    """The row goes once nothing is left, unless a commit has just moved its head."""
    sql = f"""UPDATE deliveries SET delivered = ?, due_at = ?, failing_since = ?, error = ?
        WHERE {_ONE} AND delivered <= ?"""
    values = backlog.delivered, backlog.due_at, backlog.failing_since, backlog.error
    return [
        Statement(sql, (*values, *backlog.key, backlog.delivered)),
        Statement(f"DELETE FROM deliveries WHERE {_ONE} AND delivered >= head", backlog.key),
    ]


def giving_up(backlog: Backlog, cursor: int) -> Statement:
    """Nothing is added for a session or a listener that has been deleted meanwhile."""
    sql = f"""INSERT INTO deliveries
        (session_id, listener, given_up, delivered, head, error, notice)
        SELECT session_id, listener, ?, ?, ?, ?, notice FROM deliveries WHERE {_ONE}
        ON CONFLICT DO NOTHING"""
    return Statement(sql, (cursor, cursor - 1, cursor, backlog.error, *backlog.key))


def announcing(tenant: str, prefix: str, id: str, notice: bytes, now: float) -> Statement:
    """Owes a notice to each of the tenant's listeners whose id has a prefix."""
    sql = """INSERT INTO deliveries (session_id, listener, delivered, head, due_at, notice)
        SELECT ?, id, 0, 1, ?, ? FROM records
        WHERE tenant = ? AND kind = 'listener' AND id LIKE ?"""
    return Statement(sql, (id, now, notice, tenant, f"{prefix}%"))


def resending(listener: str, session_id: str | None, now: float) -> Statement:
    """What was given up, and what is waiting out a pause."""
    sql = """UPDATE deliveries SET due_at = ?, failing_since = NULL
        WHERE listener = ? AND session_id = coalesce(?, session_id)"""
    return Statement(sql, (now, listener, session_id))


def removal(listener: str) -> Statement:
    return Statement("DELETE FROM deliveries WHERE listener = ?", (listener,))
