"""Reading the end of a log, or the beginnings of many, at a cost that ignores their length."""

from collections.abc import Sequence

from retinue.core.facts import Fact
from retinue.store.facts import COLUMNS, SESSION_KEY
from retinue.store.index import RUN_COLUMNS, RunEntry
from retinue.store.store import Store
from retinue.store.versions import READER


async def last_runs(
    store: Store, session_id: str, thread_id: str, before: int, limit: int
) -> list[RunEntry]:
    """The runs that were last queued on a thread before a cursor, newest first.

    It walks the facts backwards, so `runs` needs no index by position for every turn to write.
    """
    on_thread, thread = await store.facts.on_thread(session_id, thread_id)
    sql = f"""SELECT {RUN_COLUMNS} FROM facts CROSS JOIN runs
        WHERE facts.session = {SESSION_KEY} {on_thread} AND position < ?
        AND runs.session = facts.session AND runs.id = run AND opened = position
        ORDER BY position DESC LIMIT ?"""
    rows = await store.db.read(sql, session_id, thread, before, limit)
    return [RunEntry(*row) for row in rows]


async def first_facts(store: Store, keys: Sequence[int], until: int) -> list[tuple[int, Fact]]:
    """Each session's facts up to a cursor, by its key. Blobs and newer sessions are left out."""
    sql = f"""SELECT session, {COLUMNS} FROM facts WHERE session IN ({", ".join("?" * len(keys))})
        AND position <= ? AND body IS NOT NULL
        AND (SELECT reader FROM sessions WHERE key = session) <= {READER} ORDER BY position"""
    rows = await store.db.read(sql, *keys, until)
    return [(row[0], await store.facts.decode("", row[1:])) for row in rows]
