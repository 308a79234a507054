"""Session records: one row each, which every commit compares and swaps."""

from collections.abc import AsyncIterator, Collection, Mapping
from hashlib import sha256
from sys import maxsize
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.core.acceptance import is_name
from retinue.core.binding import Binding, Lease
from retinue.core.errors import SessionNotFound
from retinue.core.rules.scheduling import needs_driver, next_deadline, session_phase
from retinue.core.state import State
from retinue.core.status import SessionPhase
from retinue.store.database import Database, Row, Statement
from retinue.store.facts import SESSION_KEY
from retinue.store.versions import READER, Version, encode_with, too_new, unknown_in

DEFAULT_TENANT = "default"

RECORD_COLUMNS = "key, tenant, binding, holder, epoch, floor, state, reader, phase, updated_at"
_SUMMARY = "head, floor, state, reader, phase, updated_at"
_INSERT = f"""INSERT INTO sessions (id, tenant, route, root, binding, retention, idle_from,
    created_at, holder, epoch, {_SUMMARY}, wake_at)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_UNMOVED = f"id = ? AND head = ? AND epoch = ? AND reader <= {READER}"
_SWAP = f"""UPDATE sessions SET ({_SUMMARY}, wake_at, holder, epoch) = (?, ?, ?, ?, ?, ?, ?, ?, ?)
    WHERE {_UNMOVED}"""
# To set `wake_at`, even to what it is, writes a page of its index.
_SWAP_STILL_DUE = f"UPDATE sessions SET ({_SUMMARY}) = (?, ?, ?, ?, ?, ?) WHERE {_UNMOVED}"
_TOMBSTONE = f"""UPDATE sessions SET phase = 'deleted', binding = ?, state = ?, wake_at = NULL,
    holder = NULL, epoch = epoch + 1, key_digest = NULL, retention = NULL, idle_from = NULL
    WHERE id = ? AND phase != 'deleted' AND reader <= {READER}"""
_LABEL = f"INSERT INTO labels (session, name, digest) VALUES ({SESSION_KEY}, ?, ?)"

_encode = msgspec.msgpack.Encoder().encode
_decode_binding = msgspec.msgpack.Decoder(Binding).decode
_decode_checkpoint = msgspec.msgpack.Decoder(State).decode


class SessionRecord(Struct, frozen=True):
    """`checkpoint` is the state less its unfinished turns, whose facts all lie past `floor`."""

    key: int
    tenant: str
    binding: Binding
    lease: Lease
    floor: int
    checkpoint: State
    phase: SessionPhase
    updated_at: float
    version: Version

    @property
    def is_too_new(self) -> bool:
        """If so, it can be listed and no more."""
        return self.version.reader > READER


class Subset(Struct, frozen=True):
    """Some of a tenant's sessions: those with all of `metadata` and, if one is given, that id."""

    metadata: Mapping[str, Any] = {}
    session_id: str | None = None

    def holds(self, session_id: str, metadata: Mapping[str, Any]) -> bool:
        return self.session_id in (None, session_id) and all(
            name in metadata and label_digest(metadata[name]) == label_digest(value)
            for name, value in self.metadata.items()
        )

    def condition(self) -> tuple[str, list[object]]:
        """The same as SQL, and its parameters, for a query that reads `sessions`."""
        terms, parameters = ["TRUE"], list[object]()
        for name, value in self.metadata.items():
            terms += ["sessions.key IN (SELECT session FROM labels WHERE name = ? AND digest = ?)"]
            parameters += [name, label_digest(value)]
        if self.session_id is not None:
            terms += ["sessions.id = ?"]
            parameters += [self.session_id]
        return " AND ".join(terms), parameters


ALL = Subset()


class Due(Struct, frozen=True):
    session_id: str
    route: str
    holder: str | None
    tenant: str


def insertion(
    tenant: str, binding: Binding, state: State, version: Version, lease: Lease
) -> list[Statement]:
    id, now = state.session_id, binding.created_at
    fixed = id, tenant, binding.route, state.root.id, _encode(binding), binding.retention
    moving = *_summary(state, version, now), _wake_at(state, lease)
    return [
        Statement(_INSERT, (*fixed, now, now, lease.holder, lease.epoch, *moving)),
        *labelling(id, binding.metadata),
    ]


def labelling(session_id: str, metadata: Mapping[str, Any]) -> list[Statement]:
    return [Statement(_LABEL, (session_id, name, label_digest(v))) for name, v in metadata.items()]


def swap(
    head: int, held: Lease, state: State, version: Version, lease: Lease, now: float, was_due: bool
) -> Statement:
    """Moves the row on, unless its head or its epoch is no longer the one that was decided on."""
    summary, wake_at = _summary(state, version, now), _wake_at(state, lease)
    unmoved = state.session_id, head, held.epoch
    if was_due and wake_at == 0 and lease == held:
        return Statement(_SWAP_STILL_DUE, (*summary, *unmoved), guard=True)
    parameters = (*summary, wake_at, lease.holder, lease.epoch, *unmoved)
    return Statement(_SWAP, parameters, guard=True, makes_room=state.closed)


def touch(session_id: str) -> Statement:
    return Statement("UPDATE sessions SET epoch = epoch WHERE id = ?", (session_id,))


def tombstone(session_id: str, condition: str = "TRUE", *parameters: object) -> Statement:
    """It empties the row, whose raised epoch fences every later commit."""
    sql = f"{_TOMBSTONE} AND {condition}"
    return Statement(sql, (b"", b"", session_id, *parameters), guard=True, makes_room=True)


def not_found(session_id: str) -> SessionNotFound:
    return SessionNotFound(
        f"There is no session {session_id!r:.220}. List the sessions to find it."
    )


def _summary(state: State, version: Version, now: float) -> Row:
    floor = turn.root.cursor - 1 if (turn := state.turn) else state.head
    phase = session_phase(state)
    checkpoint = encode_with(replace(state, turns={}), version.unknown)
    return state.head, floor, checkpoint, version.reader, phase, now


def _wake_at(state: State, lease: Lease) -> float | None:
    """One that is held is due even with no work: its holder may die before it lets go."""
    return 0.0 if lease.holder is not None or needs_driver(state) else next_deadline(state)


def label_digest(value: object) -> bytes:
    return sha256(msgspec.json.encode(value, order="sorted")).digest()[:16]


def record_of(row: Row) -> SessionRecord:
    key, tenant, binding, holder, epoch, floor, checkpoint, reader, phase, updated_at = row
    bound, state = _decode_binding(binding), _decode_checkpoint(checkpoint)
    lease, version = Lease(holder, epoch), Version(reader, unknown_in(checkpoint, state))
    return SessionRecord(key, tenant, bound, lease, floor, state, phase, updated_at, version)


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def get(self, session_id: str) -> SessionRecord:
        sql = f"SELECT {RECORD_COLUMNS} FROM sessions WHERE id = ? AND phase != 'deleted'"
        if not is_name(session_id) or not (rows := await self._db.read(sql, session_id)):
            raise not_found(session_id)
        *_, reader, _, _ = rows[0]
        if reader > READER:
            raise too_new(session_id, reader)
        return record_of(rows[0])

    async def let_go(self, session_id: str, epoch: int) -> None:
        """End a lease without a commit, for a driver that can no longer read the session."""
        sql = """UPDATE sessions SET holder = NULL, epoch = epoch + 1,
            wake_at = CASE WHEN phase IN ('idle', 'closed') THEN NULL ELSE wake_at END
            WHERE id = ? AND epoch = ?"""
        await self._db.write([Statement(sql, (session_id, epoch))])

    async def count(self, phases: Collection[SessionPhase]) -> dict[SessionPhase, int]:
        """Of every tenant."""
        sql = f"""SELECT phase, count(*) FROM sessions WHERE phase IN ({_marks(phases)})
            GROUP BY phase"""
        found = {row[0]: row[1] for row in await self._db.read(sql, *phases)}
        return {phase: found.get(phase, 0) for phase in phases}

    async def is_taken(self, session_id: str) -> bool:
        return bool(await self._db.read("SELECT 1 FROM sessions WHERE id = ?", session_id))

    async def is_deleted(self, session_id: str) -> bool:
        sql = f"SELECT 1 FROM sessions WHERE id = ? AND phase = 'deleted' AND reader <= {READER}"
        return is_name(session_id) and bool(await self._db.read(sql, session_id))

    async def every(self) -> AsyncIterator[tuple[str, bool]]:
        """Each id that there has been, and whether its session is deleted."""
        sql, after = "SELECT key, id, phase FROM sessions WHERE key > ? ORDER BY key LIMIT 1000", 0
        while rows := await self._db.read(sql, after):
            after = rows[-1][0]
            for _, id, phase in rows:
                yield id, phase == "deleted"

    async def versions(self, session_ids: list[str]) -> dict[str, tuple[int, int]]:
        """The head and the epoch of each session."""
        found: dict[str, tuple[int, int]] = {}
        for start in range(0, len(session_ids), 500):
            ids = session_ids[start : start + 500]
            sql = f"SELECT id, head, epoch FROM sessions WHERE id IN ({_marks(ids)})"
            found |= {id: (head, epoch) for id, head, epoch in await self._db.read(sql, *ids)}
        return found

    async def due(self, now: float) -> list[Due]:
        """Sessions that need a driver, or have one."""
        sql = """SELECT id, route, holder, tenant FROM sessions WHERE wake_at <= ?
            ORDER BY wake_at, updated_at"""
        return [Due(*row) for row in await self._db.read(sql, now)]

    async def next_wake(self, now: float) -> float | None:
        # Not min(), which PostgreSQL plans afresh on every call once most sessions are idle.
        sql = "SELECT wake_at FROM sessions WHERE wake_at > ? ORDER BY wake_at LIMIT 1"
        rows = await self._db.read(sql, now)
        return float(rows[0][0]) if rows else None

    async def page(
        self,
        tenant: str,
        phase: SessionPhase | None,
        metadata: Mapping[str, Any],
        before: int | None,
        limit: int,
        among: Subset = ALL,
    ) -> list[SessionRecord]:
        """Newest first."""
        conditions = ["tenant = ?", "key < ?", "phase = ?" if phase else "phase != ?"]
        parameters: list[object] = [tenant, before or maxsize, phase or "deleted"]
        for condition, values in Subset(metadata).condition(), among.condition():
            conditions.append(condition)
            parameters += values
        where = " AND ".join(conditions)
        sql = f"SELECT {RECORD_COLUMNS} FROM sessions WHERE {where} ORDER BY key DESC LIMIT ?"
        return [record_of(row) for row in await self._db.read(sql, *parameters, limit)]
