"""What needs an operator: open tickets, turns that failed, and deliveries that are failing."""

from retinue.core.facts import RunEnded, Ticket, TicketOpened
from retinue.core.status import Status
from retinue.store.facts import COLUMNS
from retinue.store.listing import with_wanted
from retinue.store.sessions import Subset
from retinue.store.store import Store
from retinue.store.versions import READER

_OPEN = """closed IS NULL AND tickets.key > 0 AND sessions.key = tickets.session AND tenant = ?"""
_LAST_ENDINGS = f"""SELECT session, {COLUMNS} FROM wanted CROSS JOIN facts
    WHERE session = whose AND position = (
        SELECT position FROM facts AS earlier
        WHERE earlier.session = whose AND position < below AND earlier.thread = '' AND position = (
            SELECT ended FROM runs WHERE runs.session = whose AND runs.id = earlier.run
        ) ORDER BY position DESC LIMIT 1
    )"""


async def count_tickets(store: Store, tenant: str, among: Subset, most: int) -> int:
    """Of those that are open, including any whose time is up."""
    reached, values = among.condition()
    sql = f"""SELECT count(*) FROM
        (SELECT 1 FROM tickets CROSS JOIN sessions WHERE {_OPEN} AND {reached} LIMIT ?) AS open"""
    [(count,)] = await store.db.read(sql, tenant, *values, most)
    return int(count)


async def tickets_of_late_sessions(
    store: Store, tenant: str, among: Subset, now: float, most: int
) -> list[Ticket]:
    """The open ones of sessions that are past a deadline, and that no process has taken."""
    reached, values = among.condition()
    # `|| ''` keeps the planner on the index of deadlines, and off that of all the tenant's.
    sql = f"""SELECT {COLUMNS} FROM sessions CROSS JOIN tickets CROSS JOIN facts
        WHERE wake_at > 0 AND wake_at <= ? AND tenant || '' = ? AND reader <= {READER}
        AND tickets.session = sessions.key AND closed IS NULL AND {reached}
        AND facts.session = sessions.key AND position = opened AND body IS NOT NULL LIMIT ?"""
    rows = await store.db.read(sql, now, tenant, *values, most)
    facts = [await store.facts.readable("", row) for row in rows]
    return [fact.ticket for fact in facts if isinstance(fact, TicketOpened)]


async def last_endings(store: Store, ids: dict[int, str]) -> dict[int, RunEnded]:
    """By a session's key, how the last turn ended that ran. It walks each log backwards."""
    found, wanted = dict[int, RunEnded](), dict.fromkeys(ids, 2**62)
    while wanted:
        sql = f"{with_wanted(['whose', 'below'], len(wanted))} {_LAST_ENDINGS}"
        rows, wanted = await store.db.read(sql, *(n for pair in wanted.items() for n in pair)), {}
        for key, *row in rows:
            if isinstance(fact := await store.facts.readable(ids[key], row), RunEnded):
                if fact.status is Status.CANCELLED:
                    wanted[key] = fact.cursor
                else:
                    found[key] = fact
    return found


async def failing_deliveries(
    store: Store, listener: str, limit: int
) -> list[tuple[str, float, str]]:
    """Those that are still being tried: the session, the time of the next attempt, the error."""
    sql = """SELECT session_id, due_at, coalesce(error, '') FROM deliveries WHERE listener = ?
        AND due_at IS NOT NULL AND failing_since IS NOT NULL ORDER BY due_at LIMIT ?"""
    return [(id, due_at, error) for id, due_at, error in await store.db.read(sql, listener, limit)]
