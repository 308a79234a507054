"""Threads, runs and tickets that have left control state. Every row derives from one fact."""

import logging

import msgspec
from msgspec import Struct

from retinue.core import facts as f
from retinue.core.acceptance import is_name
from retinue.core.content import text_of
from retinue.core.errors import StorageError, is_damage
from retinue.core.facts import Fact, Thread, Ticket
from retinue.core.state import task_summary
from retinue.store import client_ids
from retinue.store.database import Database, Statement
from retinue.store.facts import COLUMNS, SESSION_KEY, Facts
from retinue.store.sessions import ALL, Subset, labelling

log = logging.getLogger(__name__)

_ONE = f"session = {SESSION_KEY} AND id = ?"
_OPEN_THREAD = f"INSERT INTO threads (session, id, opened, thread) VALUES ({SESSION_KEY}, ?, ?, ?)"
_SET_TASK = f"UPDATE threads SET task = ? WHERE {_ONE}"
_SET_SUMMARY = f"UPDATE threads SET summary = ? WHERE {_ONE}"
_OPEN_RUN = f"""INSERT INTO runs (session, id, thread, request_id, opened)
    VALUES ({SESSION_KEY}, ?, ?, ?, ?)"""
_END_RUN = f"UPDATE runs SET ended = ? WHERE {_ONE}"
_OPEN_TICKET = f"INSERT INTO tickets (session, id, opened) VALUES ({SESSION_KEY}, ?, ?)"
_DROP_TICKET = f"DELETE FROM tickets WHERE {_ONE}"
_CLOSE_TICKET = f"UPDATE tickets SET closed = ? WHERE {_ONE}"
_UNLABEL = f"DELETE FROM labels WHERE session = {SESSION_KEY}"
RUN_COLUMNS = """runs.id,
    coalesce(nullif(runs.thread, ''), (SELECT root FROM sessions WHERE key = runs.session)),
    request_id, opened, ended"""
_RUNS = f"SELECT {RUN_COLUMNS} FROM runs WHERE session = {SESSION_KEY}"
_STEER = "steer"
_REQUEST = f"""SELECT opened FROM runs WHERE session = {SESSION_KEY} AND request_id = ? UNION ALL
    SELECT position FROM client_ids
    WHERE session = {SESSION_KEY} AND kind = '{_STEER}' AND id = ?"""

_decode_thread = msgspec.msgpack.Decoder(Thread).decode


class RunEntry(Struct, frozen=True):
    """Where a run's facts lie in the log. Only a root run has a request id."""

    id: str
    thread_id: str
    request_id: str | None
    opened: int
    ended: int | None = None


def entries(session_id: str, fact: Fact) -> list[Statement]:
    """What a fact adds to the index."""
    match fact:
        case f.CallStarted() | f.CallFinished() | f.FlowAdvanced() | f.ModelReplied():
            pass  # Most facts, and so first.
        case f.ThreadOpened(thread=thread, restored=False):
            body = msgspec.msgpack.encode(thread)
            return [Statement(_OPEN_THREAD, (session_id, thread.id, fact.cursor, body))]
        case f.RunQueued():
            thread_id = fact.thread_id if fact.parent_id else ""  # the root thread, as in `facts`
            run = (session_id, fact.run_id, thread_id, fact.request_id, fact.cursor)
            if fact.parent_id is None:
                return [Statement(_OPEN_RUN, run)]
            task = (task_summary(text_of(fact.content)).encode(), session_id, fact.thread_id)
            return [Statement(_OPEN_RUN, run), Statement(_SET_TASK, task)]
        case f.Summarised():
            return [Statement(_SET_SUMMARY, (fact.cursor, session_id, fact.thread_id))]
        case f.Rewound():  # It may hide the last summary.
            return [Statement(_SET_SUMMARY, (None, session_id, fact.thread_id))]
        case f.SteerAccepted(request_id=str(id)):
            return [client_ids.insertion(session_id, _STEER, id, fact.turn_id, 0, fact.cursor)]
        case f.RunEnded():
            return [Statement(_END_RUN, (fact.cursor, session_id, fact.run_id))]
        case f.SessionUpdated():
            return [Statement(_UNLABEL, (session_id,)), *labelling(session_id, fact.metadata)]
        case f.TicketOpened(ticket=ticket):
            opening = Statement(_OPEN_TICKET, (session_id, ticket.id, fact.cursor))
            if ticket.kind == "result":  # A hook may have had the same call approved first.
                return [Statement(_DROP_TICKET, (session_id, ticket.id)), opening]
            return [opening]
        case f.TicketClosed():
            return [Statement(_CLOSE_TICKET, (fact.cursor, session_id, fact.ticket_id))]
    return []


class Index:
    def __init__(self, db: Database, facts: Facts) -> None:
        self._db = db
        self._facts = facts

    async def threads(self, session_id: str) -> list[tuple[Thread, str]]:
        """Every thread, oldest first, with a summary of its latest task."""
        sql = f"SELECT thread, task FROM threads WHERE session = {SESSION_KEY} ORDER BY opened"
        rows = await self._db.read(sql, session_id)
        return [(_decode_thread(thread), (task or b"").decode()) for thread, task in rows]

    async def thread(self, session_id: str, id: str) -> Thread | None:
        sql = f"SELECT thread FROM threads WHERE {_ONE}"
        rows = await self._db.read(sql, session_id, id) if is_name(id) else []
        return _decode_thread(rows[0][0]) if rows else None

    async def summary(self, session_id: str, thread_id: str, until: int) -> f.Summarised | None:
        """A thread's last summary, unless that lies past `until`."""
        sql = f"SELECT summary FROM threads WHERE {_ONE} AND summary <= ?"
        rows = await self._db.read(sql, session_id, thread_id, until)
        fact = await self._facts.at(session_id, rows[0][0]) if rows else None
        return fact if isinstance(fact, f.Summarised) else None

    async def run(self, session_id: str, id: str) -> RunEntry | None:
        rows = await self._db.read(f"{_RUNS} AND id = ?", session_id, id) if is_name(id) else []
        return RunEntry(*rows[0]) if rows else None

    async def request(self, session_id: str, request_id: str) -> Fact | None:
        """The fact that accepted a prompt: as a turn, or as a steer."""
        rows = await self._db.read(_REQUEST, session_id, request_id, session_id, request_id)
        return await self._facts.at(session_id, rows[0][0]) if rows else None

    async def turns(self, session_id: str) -> list[RunEntry]:
        sql = f"{_RUNS} AND request_id IS NOT NULL ORDER BY opened"
        return [RunEntry(*row) for row in await self._db.read(sql, session_id)]

    async def ticket_closing(self, session_id: str, id: str) -> f.TicketClosed | None:
        sql = f"SELECT closed FROM tickets WHERE {_ONE} AND closed IS NOT NULL"
        rows = await self._db.read(sql, session_id, id) if is_name(id) else []
        fact = await self._facts.at(session_id, rows[0][0]) if rows else None
        return fact if isinstance(fact, f.TicketClosed) else None

    async def open_tickets(
        self, tenant: str, after: int, limit: int, among: Subset = ALL, *, self_hosted: bool = False
    ) -> list[tuple[int, Ticket]]:
        """Across sessions, oldest first, each with the key that pages past it.

        With `self_hosted`, only of sessions that have been queued for a worker.
        """
        condition, values = among.condition()
        if self_hosted:
            condition += """ AND EXISTS (SELECT 1 FROM records
                WHERE parent = sessions.id AND substr(kind, 1, 5) = 'work ')"""
        rows = await self._db.read(
            f"""SELECT tickets.key, sessions.id, {COLUMNS} FROM tickets
            CROSS JOIN sessions CROSS JOIN facts
            WHERE closed IS NULL AND tickets.key > ?
            AND sessions.key = tickets.session AND tenant = ? AND {condition}
            AND facts.session = tickets.session AND position = opened
            ORDER BY tickets.key LIMIT ?""",
            after,
            tenant,
            *values,
            limit,
        )
        tickets = []
        for key, session_id, *row in rows:
            try:
                fact = await self._facts.decode(session_id, tuple(row))
            except StorageError as error:
                if not is_damage(error):
                    raise
                log.warning("A ticket is left out of the list: %s", error)
            else:
                tickets += [(key, fact.ticket)] if isinstance(fact, f.TicketOpened) else []
        return tickets
