"""Facts as rows: their place in columns, and the rest as MessagePack, or a blob if large."""

from collections.abc import AsyncIterator, Sequence
from sys import maxsize

import msgspec
from msgspec.structs import force_setattr, replace

from retinue.core.errors import StorageError, is_damage
from retinue.core.facts import UNDATED, Fact
from retinue.core.state import State
from retinue.store.blobs import Blobs
from retinue.store.database import Database, Row, Statement

SESSION_KEY = "(SELECT key FROM sessions WHERE id = ?)"
COLUMNS = """position, at, coalesce(turn, run),
    coalesce(nullif(thread, ''), (SELECT root FROM sessions WHERE key = facts.session)),
    run, body, blob"""
LARGEST_INLINE = 32 * 2**10
PAGE = 500
LONG_PAGE = 2000  # for a reader that keeps all that it reads

_INSERT = f"""INSERT INTO facts (session, position, commit_id, at, turn, thread, run, body, blob)
    VALUES ({SESSION_KEY}, ?, ?, ?, ?, ?, ?, ?, ?)"""

_COMMIT_OF = f"""SELECT position FROM facts WHERE session = {SESSION_KEY} AND position <= ?
    AND commit_id IS NOT NULL ORDER BY position DESC LIMIT 1"""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Fact).decode


def _without_columns(fact: Fact) -> Fact:
    return replace(fact, cursor=0, commit_cursor=0, at=UNDATED, turn_id="", thread_id="", run_id="")


class Facts:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db = db
        self._blobs = blobs

    async def insertion(self, state: State, fact: Fact, commit_id: int | None) -> Statement:
        """The statement that stores a fact. Its blob, if it needs one, is durable on return."""
        session_id = state.session_id
        body = _encode(_without_columns(fact))
        blob = await self._blobs.put(session_id, body) if len(body) > LARGEST_INLINE else None
        turn = None if fact.turn_id == fact.run_id else fact.turn_id
        thread = "" if fact.thread_id == state.root.id else fact.thread_id
        place = (session_id, fact.cursor, commit_id, fact.at, turn, thread, fact.run_id)
        return Statement(_INSERT, (*place, None if blob else body, blob))

    async def commit_at(self, session_id: str, cursor: int) -> int | None:
        """The id of the commit that begins at a cursor."""
        rows = await self._db.read(
            f"SELECT commit_id FROM facts WHERE session = {SESSION_KEY} AND position = ?",
            session_id,
            cursor,
        )
        return rows[0][0] if rows else None

    async def on_thread(self, session_id: str, thread_id: str) -> tuple[str, str]:
        """A condition for one thread's facts, and its parameter. Only members' have an index."""
        rows = await self._db.read("SELECT root FROM sessions WHERE id = ?", session_id)
        if rows and rows[0][0] == thread_id:
            return "AND facts.thread = ?", ""
        return "AND facts.thread = ? AND facts.thread != ''", thread_id

    async def scan(
        self,
        session_id: str,
        after: int = 0,
        until: int | None = None,
        *,
        thread_id: str | None = None,
    ) -> AsyncIterator[Fact]:
        """The facts past `after` and up to `until`, in order, holding one page at a time.

        One thread's facts come without their `commit_cursor`, which would cost reading the rest.
        """
        until = maxsize if until is None else until
        on_thread, *thread = await self.on_thread(session_id, thread_id) if thread_id else ("",)
        sql = f"""SELECT commit_id, {COLUMNS} FROM facts
            WHERE session = {SESSION_KEY} {on_thread}
            AND position > ? AND position <= ? ORDER BY position LIMIT {PAGE}"""
        commit = 0
        while after < until:
            rows = await self._db.read(sql, session_id, *thread, after, until)
            for row in rows:
                if not thread and row[0] is not None:
                    commit = row[1]
                elif not thread and not commit:  # The scan begins inside a commit.
                    found = await self._db.read(_COMMIT_OF, session_id, row[1])
                    commit = found[0][0] if found else 0
                yield await self.decode(session_id, row[1:], commit)
            after = rows[-1][1] if len(rows) == PAGE else until

    async def for_transcript(
        self, session_id: str, thread_id: str, after: int, until: int
    ) -> list[Fact]:
        """A thread's facts, placed by cursor and run alone: the rest would double the time."""
        on_thread, thread = await self.on_thread(session_id, thread_id)
        sql = f"""SELECT position, run, body FROM facts WHERE session = {SESSION_KEY} {on_thread}
            AND position > ? AND position <= ? ORDER BY position LIMIT {LONG_PAGE}"""
        facts: list[Fact] = []
        while after < until:
            rows = await self._db.read(sql, session_id, thread, after, until)
            for cursor, run_id, body in rows:
                try:
                    fact = _decode(body)
                except (msgspec.DecodeError, TypeError):  # It is in a blob, or this says why not.
                    facts += [each async for each in self.scan(session_id, cursor - 1, cursor)]
                    continue
                force_setattr(fact, "cursor", cursor)
                force_setattr(fact, "run_id", run_id)
                facts.append(fact)
            after = rows[-1][0] if len(rows) == LONG_PAGE else until
        return facts

    async def at(self, session_id: str, cursor: int) -> Fact | None:
        found = [fact async for fact in self.scan(session_id, cursor - 1, cursor)]
        return found[0] if found else None

    async def readable(self, session_id: str, row: Sequence[object]) -> Fact | None:
        """None if it is damaged, so that one session cannot spoil a read of many."""
        try:
            return await self.decode(session_id, tuple(row))
        except StorageError as error:
            if not is_damage(error):
                raise
        return None

    async def decode(self, session_id: str, row: Row, commit_cursor: int = 0) -> Fact:
        cursor, at, turn_id, thread_id, run_id, body, blob = row
        try:
            fact: Fact = _decode(await self._blobs.get(session_id, blob) if blob else body)
        except msgspec.DecodeError as error:
            raise StorageError(
                f"Fact {cursor} of session {session_id} cannot be read ({error}). If a newer "
                "Retinue wrote it, upgrade; otherwise restore a backup.",
                code="unreadable_fact",
            ) from error
        return replace(
            fact,
            cursor=cursor,
            commit_cursor=commit_cursor,
            at=at,
            turn_id=turn_id,
            thread_id=thread_id,
            run_id=run_id,
        )
