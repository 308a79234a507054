"""Where a page begins and ends: among a tenant's sessions, and in a session's log."""

from collections.abc import Collection, Sequence
from sys import maxsize
from typing import NamedTuple

import msgspec

from retinue.core.facts import Thread
from retinue.store.database import Database
from retinue.store.facts import SESSION_KEY
from retinue.store.sessions import (
    ALL,
    RECORD_COLUMNS,
    SessionRecord,
    Subset,
    label_digest,
    record_of,
)

_COMMIT_START = f"""SELECT position FROM facts
    WHERE session = {SESSION_KEY} AND commit_id IS NOT NULL"""

# With a bare `key`, a planner may walk the tenant's sessions in order until one is in the period.
KEYS_CREATED = """SELECT min(key + 0), max(key + 0) FROM sessions
    WHERE tenant = ? AND created_at BETWEEN ? AND ?"""
_AMONG_THOSE_DUE = "AND key IN (SELECT key FROM sessions WHERE wake_at >= 0)"
"""Phases have no index, but the few sessions that are running are all in that of `wake_at`."""


class Criterion(NamedTuple):
    """The sessions whose keys are in a column, where a condition holds with any of `parameters`."""

    table: str
    column: str
    condition: str
    parameters: Sequence[Sequence[object]]


def with_wanted(columns: Sequence[str], rows: int) -> str:
    """Begins a query that has a table `wanted`, whose whole numbers are its first parameters."""
    row = f"({', '.join(['CAST(? AS BIGINT)'] * len(columns))})"
    return f"WITH wanted ({', '.join(columns)}) AS (VALUES {', '.join([row] * rows)})"


def labelled(name: str, values: Sequence[object]) -> Criterion:
    """Sessions whose metadata has any of the values under a name."""
    wanted = [(name, label_digest(value)) for value in values]
    return Criterion("labels", "session", "name = ? AND digest = ?", wanted)


async def matching(
    db: Database,
    tenant: str,
    among: Subset,
    phase: str | None,
    criteria: Sequence[Criterion],
    below: int,
    limit: int,
) -> list[int]:
    """The keys of sessions, newest first. It walks the first criterion's index, in order."""
    reached, labels = among.condition()
    where = f"tenant = ? AND phase {'=' if phase else '!='} ? AND {reached}"
    values: list[object] = [below, tenant, phase or "deleted", *labels]
    if not criteria:
        sql = f"""SELECT key FROM sessions WHERE key < ? AND {where}
            {_AMONG_THOSE_DUE if phase == "running" else ""} ORDER BY key DESC LIMIT ?"""
        return [key for (key,) in await db.read(sql, *values, limit)]
    first, *others = criteria
    for table, column, condition, parameters in others:
        either = " OR ".join([f"({condition})"] * len(parameters))
        where += f" AND EXISTS (SELECT 1 FROM {table} WHERE {table}.{column} = key AND ({either}))"
        values += [value for each in parameters for value in each]
    walked = f"{first.table}.{first.column}"
    sql = f"""SELECT key FROM {first.table} CROSS JOIN sessions WHERE {first.condition}
        AND {walked} < ? AND key = {walked} AND {where} ORDER BY {walked} DESC LIMIT ?"""
    keys = [
        key for each in first.parameters for (key,) in await db.read(sql, *each, *values, limit)
    ]
    return sorted(keys, reverse=True)[:limit]


async def sessions_with(
    db: Database, keys: Sequence[int]
) -> list[tuple[SessionRecord, bytes | None]]:
    """Newest first, each with its details."""
    sql = f"""SELECT body, {RECORD_COLUMNS} FROM sessions LEFT JOIN session_details USING (id)
        WHERE key IN ({", ".join("?" * len(keys))}) AND phase != 'deleted' ORDER BY key DESC"""
    return [(record_of(row[1:]), row[0]) for row in (await db.read(sql, *keys) if keys else ())]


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
    sql = f"""SELECT body, {RECORD_COLUMNS} FROM sessions LEFT JOIN session_details USING (id)
        WHERE tenant = ? AND key {way} ? AND phase IN ({", ".join("?" * len(phases))})
        AND {condition} ORDER BY key {order} LIMIT ?"""
    rows = await db.read(sql, tenant, past, *phases, *values, limit)
    return [(record_of(row[1:]), row[0]) for row in rows]


async def keys_created(
    db: Database, tenant: str, since: float, until: float
) -> tuple[int, int] | None:
    """The least and the greatest key of the sessions that were created in a period."""
    [(least, greatest)] = await db.read(KEYS_CREATED, tenant, since, until)
    return None if least is None else (least, greatest)


async def member_threads(
    db: Database, session_id: str, before: int | None, limit: int
) -> list[tuple[int, Thread, str]]:
    """Newest first, each with the cursor that opened it, and how its latest task begins."""
    sql = f"""SELECT opened, thread, task FROM threads WHERE session = {SESSION_KEY}
        AND opened > 1 AND opened < ? ORDER BY opened DESC LIMIT ?"""
    return [
        (opened, msgspec.msgpack.decode(thread, type=Thread), (task or b"").decode())
        for opened, thread, task in await db.read(sql, session_id, before or maxsize, limit)
    ]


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
