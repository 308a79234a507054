"""The store: sessions, their facts and the index, written together or not at all."""

import random
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from retinue.core.apply import apply_to_turns
from retinue.core.binding import Binding, Hold
from retinue.core.errors import SessionExists, StorageError
from retinue.core.facts import Fact
from retinue.core.state import State, TurnState
from retinue.core.transcript import Transcript
from retinue.store import index, sessions
from retinue.store.blobs import Blobs
from retinue.store.database import Conflict, Database, Statement
from retinue.store.facts import SESSION_KEY, Facts
from retinue.store.sessions import SessionRecord

SENDS = 3
SHORT_LOG = 50  # facts: quicker to replay than to look for a summary in

_random = random.SystemRandom()


class Commit(Struct, frozen=True):
    """Facts that were decided under `held`, with the state and the hold that follow from them.

    `also` is whatever else must be written with them or not at all.
    """

    facts: Sequence[Fact]
    state: State
    held: Hold
    hold: Hold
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

    async def create(self, tenant: str, binding: Binding, commit: Commit) -> None:
        try:
            await self._send(sessions.insertion(tenant, binding, commit.state), commit)
        except Conflict:
            raise SessionExists(
                f"The session id {commit.state.session_id!r} is taken, or was once. "
                "Resume that session, or choose another id."
            ) from None

    async def append(self, commit: Commit) -> None:
        """Raises `Conflict` if there are newer facts, or a newer epoch."""
        swap = sessions.swap(commit.decided_at, commit.held, commit.state, commit.hold, commit.at)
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
            for table in ("facts", "labels", "client_ids", *index.TABLES)
        ]
        with suppress(Conflict):
            await self.db.write([sessions.burial(session_id), *removals, *also])
        await self.sweep(session_id)

    async def sweep(self, session_id: str) -> None:
        """Remove a session's files, if it is deleted: a crash can come between the two."""
        if await self.sessions.is_deleted(session_id):
            await self.blobs.remove_all(session_id)

    async def _send(self, statements: list[Statement], commit: Commit) -> None:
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
