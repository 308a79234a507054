"""The store: sessions, their facts and the index, written together or not at all."""

import random
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from retinue.core.apply import apply_to_turns
from retinue.core.binding import Binding, Lease
from retinue.core.context.history import without_rewound
from retinue.core.context.transcript import Transcript
from retinue.core.errors import SessionExists, StorageError
from retinue.core.facts import Fact, MessageInherited
from retinue.core.state import State, TurnState
from retinue.store import index, sessions
from retinue.store.blobs import Blobs
from retinue.store.database import Conflict, Database, Statement
from retinue.store.deletion import Deletions
from retinue.store.facts import Facts
from retinue.store.room import probe
from retinue.store.sessions import SessionRecord
from retinue.store.snapshots.working_copies import WorkingCopies
from retinue.store.sqlite_file import explain
from retinue.store.storage.contents import Contents
from retinue.store.storage.objects import Storage
from retinue.store.tallies import Tallies
from retinue.store.text_index import TextIndex
from retinue.store.versions import Version
from retinue.threads import to_thread

SENDS = 3
SHORT_LOG = 50  # facts: quicker to replay than to look for a summary in

_random = random.SystemRandom()


class LogCommit(Struct, frozen=True):
    """Facts that were decided under `held`, with the state, lease and version that follow.

    `also` is whatever else must be written with them or not at all.
    """

    facts: Sequence[Fact]
    state: State
    held: Lease
    lease: Lease
    at: float
    also: Sequence[Statement] = ()
    version: Version = Version()
    was_due: bool = False  # It is known that the session needed a driver before these facts.
    id: int = field(default_factory=lambda: _random.getrandbits(63))

    @property
    def decided_at(self) -> int:
        return self.state.head - len(self.facts)


class Store:
    """Files last in the `folder` or else in a `storage`, of which the folder is then a cache."""

    def __init__(self, db: Database, folder: Path, storage: Storage | None = None) -> None:
        self.db = db
        self.folder = folder
        self.storage = storage
        self.blobs = Blobs(folder, storage)
        self.contents = Contents(db, folder, storage)
        self.copies = WorkingCopies(storage, folder) if storage else None
        self.sessions = sessions.Sessions(db)
        self.facts = Facts(db, self.blobs)
        self.index = index.Index(db, self.facts)
        self.text_index = TextIndex(db, self.facts)
        self.tallies = Tallies(db, self.facts)
        self.deletions = Deletions(db, self.blobs, self.contents)

    async def create(self, tenant: str, binding: Binding, commit: LogCommit) -> None:
        id = commit.state.session_id
        inherits = any(isinstance(fact, MessageInherited) for fact in commit.facts)
        if inherits and await self.sessions.is_taken(id):  # Its blobs would land in that session.
            raise _taken(id)
        insertion = sessions.insertion(tenant, binding, commit.state, commit.version, commit.lease)
        try:
            await self._send(insertion, commit)
        except Conflict:
            if inherits and not await self.sessions.is_taken(id):  # It was `also` that conflicted.
                await self.blobs.erase(id)
            raise _taken(id) from None

    async def append(self, commit: LogCommit) -> None:
        """Raises `Conflict` if there are newer facts, or a newer epoch."""
        state, version = commit.state, commit.version
        swap = sessions.swap(
            commit.decided_at, commit.held, state, version, commit.lease, commit.at, commit.was_due
        )
        try:
            await self._send([swap], commit)
        except Conflict:
            await self.erase_if_deleted(state.session_id)  # Its blobs may have followed a deletion.
            raise
        except StorageError as error:
            folder_gone = isinstance(error.__cause__, FileNotFoundError)
            if folder_gone and await self.erase_if_deleted(state.session_id):
                raise Conflict from error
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
        facts = await self.facts.for_transcript(session_id, thread_id, after, until)
        for fact in without_rewound(facts):
            transcript.add(fact)
        return transcript

    async def delete(self, session_id: str, *, scrub: bool = False) -> None:
        await self.begin_deletion(session_id, sessions.tombstone(session_id), scrub=scrub)
        await self.erase_if_deleted(session_id)

    async def begin_deletion(self, session_id: str, tombstone: Statement, *, scrub: bool) -> bool:
        """Says whether this call began the session's deletion."""
        try:
            await self.deletions.begin(session_id, tombstone, scrub=scrub)
        except Conflict:
            return False
        return True

    async def erase_if_deleted(self, session_id: str) -> bool:
        if deleted := await self.sessions.is_deleted(session_id):
            await self.deletions.erase(session_id)
        return deleted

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
                    # It conflicted with itself: an earlier send had landed. A standby may not have
                    # that one yet, and has it by the time that it has a later write.
                    return await self.db.write([sessions.touch(session_id)])
                raise
            except StorageError:
                if sent == SENDS:
                    raise
        return None


def _taken(session_id: str) -> SessionExists:
    return SessionExists(
        f"The session id {session_id!r} is taken, or was once. "
        "Resume that session, or choose another id."
    )
