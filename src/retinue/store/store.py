"""The store: sessions, their facts and the index, written together or not at all."""

import random
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from sys import maxsize

from msgspec import Struct, field
from msgspec.structs import replace

from retinue.core.apply import apply_to_turns
from retinue.core.binding import Binding, Lease
from retinue.core.context.transcript import Transcript
from retinue.core.errors import SessionExists, StorageError
from retinue.core.facts import Fact
from retinue.core.state import State, TurnState
from retinue.store import index, sessions
from retinue.store.blobs import Blobs
from retinue.store.database import Conflict, Database, Statement
from retinue.store.facts import SESSION_KEY, Facts
from retinue.store.room import probe
from retinue.store.sessions import SessionRecord
from retinue.store.sqlite_file import explain
from retinue.threads import to_thread

SENDS = 3
SHORT_LOG = 50  # facts: quicker to replay than to look for a summary in
SWEPT = 50  # facts that are deleted at a time on a full disk

_FIRST_FACT = f"SELECT position FROM facts WHERE session = {SESSION_KEY} ORDER BY position LIMIT 1"

_random = random.SystemRandom()


class LogCommit(Struct, frozen=True):
    """Facts that were decided under `held`, with the state and the lease that follow from them.

    `also` is whatever else must be written with them or not at all.
    """

    facts: Sequence[Fact]
    state: State
    held: Lease
    lease: Lease
    at: float
    also: Sequence[Statement] = ()
    id: int = field(default_factory=lambda: _random.getrandbits(63))

    @property
    def decided_at(self) -> int:
        return self.state.head - len(self.facts)


class Store:
    def __init__(self, db: Database, folder: Path) -> None:
        self.db = db
        self.folder = folder
        self.blobs = Blobs(folder)
        self.sessions = sessions.Sessions(db)
        self.facts = Facts(db, self.blobs)
        self.index = index.Index(db, self.facts)

    async def create(self, tenant: str, binding: Binding, commit: LogCommit) -> None:
        try:
            await self._send(sessions.insertion(tenant, binding, commit.state), commit)
        except Conflict:
            raise SessionExists(
                f"The session id {commit.state.session_id!r} is taken, or was once. "
                "Resume that session, or choose another id."
            ) from None

    async def append(self, commit: LogCommit) -> None:
        """Raises `Conflict` if there are newer facts, or a newer epoch."""
        swap = sessions.swap(commit.decided_at, commit.held, commit.state, commit.lease, commit.at)
        try:
            await self._send([swap], commit)
        except Conflict:
            await self.sweep(commit.state.session_id)  # Its blobs may have followed a deletion.
            raise

    async def load(self, session_id: str) -> tuple[SessionRecord, State]:
        """Costs only the facts since the oldest unfinished turn began."""
        record = await self.sessions.get(session_id)
        turns: dict[str, TurnState] = {}
        async for fact in self.facts.scan(session_id, record.floor, record.checkpoint.head):
            turns = apply_to_turns(turns, fact)
        return record, replace(record.checkpoint, turns=turns)

    async def transcript(self, session_id: str, thread_id: str, until: int) -> Transcript:
        """Costs only the thread's facts from its last summary on."""
        short = until < SHORT_LOG
        summary = None if short else await self.index.summary(session_id, thread_id, until)
        transcript, after = Transcript(summary), summary.since if summary else 0
        async for fact in self.facts.scan(session_id, after, until, thread_id=thread_id):
            transcript.add(fact)
        return transcript

    async def delete(self, session_id: str, also: Sequence[Statement] = ()) -> None:
        removals = [
            Statement(f"DELETE FROM {table} WHERE session = {SESSION_KEY}", (session_id,))
            for table in ("labels", "client_ids", *index.TABLES)
        ]
        statements = [sessions.burial(session_id), *removals, *also]
        with suppress(Conflict):
            try:
                await self.db.write([*statements, _facts_removal(session_id, maxsize)])
            except StorageError as error:
                if error.code != "storage_full":
                    raise
                await self.db.write(statements)  # The sweep needs less room for the facts.
        await self.sweep(session_id)

    async def sweep(self, session_id: str) -> None:
        """Remove what is left of a session, if it is deleted: a crash can come between the two."""
        if not await self.sessions.is_deleted(session_id):
            return
        await self.blobs.remove_all(session_id)
        while rows := await self.db.read(_FIRST_FACT, session_id):
            await self.db.write([_facts_removal(session_id, rows[0][0] + SWEPT)])

    async def check_writable(self) -> None:
        """Raises `StorageError` unless the database takes writes, and the folder has room."""
        await self.db.read("SELECT 1")  # Unlike a write, it gets past a stale connection.
        await self.db.write([Statement("UPDATE sessions SET head = head WHERE key = -1")])
        try:
            await to_thread(probe, self.folder)
        except OSError as error:
            raise explain(self.folder, error) from error

    async def _send(self, statements: list[Statement], commit: LogCommit) -> None:
        """Send a commit, and again while its outcome is unknown."""
        session_id, first = commit.state.session_id, commit.decided_at + 1
        for fact in commit.facts:
            commit_id = commit.id if fact.cursor == first else None
            statements.append(await self.facts.insertion(commit.state, fact, commit_id))
            statements += index.entries(session_id, fact)
        statements += commit.also
        for sent in range(1, SENDS + 1):
            try:
                return await self.db.write(statements)
            except Conflict:
                if sent > 1 and await self.facts.commit_at(session_id, first) == commit.id:
                    return None  # It conflicted with itself: an earlier send had landed.
                raise
            except StorageError:
                if sent == SENDS:
                    raise
        return None


def _facts_removal(session_id: str, before: int) -> Statement:
    sql = f"DELETE FROM facts WHERE session = {SESSION_KEY} AND position < ?"
    return Statement(sql, (session_id, before), makes_room=True)
