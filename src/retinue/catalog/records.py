"""One tenant's records of one kind. Another tenant's record is simply not found."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from sys import maxsize
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.core.acceptance import is_name
from retinue.core.errors import InvalidInput, NotFound
from retinue.core.limits import Limits
from retinue.store.database import Conflict, Database, Statement
from retinue.store.versions import Unknown, encode_with, unknown_in

T = TypeVar("T")

Also = Sequence[Statement] | Callable[[T], Sequence[Statement]]
"""Statements for the transaction of a write, or a function of its result that gives them.

If one of them conflicts, the write raises `Conflict`, and nothing is stored.
"""


@dataclass(frozen=True)
class TenantScope:
    """Where a catalog is kept, and whose part of it this is."""

    db: Database
    folder: Path
    limits: Limits
    now: Callable[[], float]
    tenant: str


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`revision` counts changes from 1. `parent` is the id of what the record belongs to."""

    id: str
    created_at: float
    updated_at: float
    revision: int = 1
    parent: str = ""
    archived_at: float | None = None
    expires_at: float | None = None

    kind: ClassVar[str]


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Slice(Generic[T]):
    """One page of a list. `next` is the cursor of the page after it, if there is one."""

    items: list[T]
    next: str | None


def extras(also: Also[T], result: T) -> Sequence[Statement]:
    return also(result) if callable(also) else also


def key_before(cursor: str | None) -> int:
    if cursor is None:
        return maxsize
    if not (isinstance(cursor, str) and cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise InvalidInput(f"{cursor!r:.80} is not a cursor of this list.")
    return int(cursor)


def check_page_size(limit: int) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= 1000:
        raise InvalidInput(f"A page holds 1 to 1,000 items, not {limit!r:.80}.")


class RecordStore(Generic[R]):
    """A `handle` is a name that at most one record of the kind has.

    With a `group`, it holds those of that group alone, as if they were a kind of their own.
    """

    def __init__(self, scope: TenantScope, type: type[R], group: str = "") -> None:
        self._db, self._now = scope.db, scope.now
        self._place = (scope.tenant, f"{type.kind} {group}".rstrip())
        self._kind = type.kind
        self._type = type

    async def get(self, id: str) -> R:
        if (found := await self.find(id)) is None:
            raise self.not_found(id)
        return found

    async def find(self, id: str) -> R | None:
        return next(iter(await self._select("id = ?", id)), None) if is_name(id) else None

    async def get_many(self, ids: Iterable[str]) -> dict[str, R]:
        """Those that exist."""
        wanted = [id for id in dict.fromkeys(ids) if is_name(id)]
        found: list[R] = []
        for start in range(0, len(wanted), 500):
            some = wanted[start : start + 500]
            found += await self._select(f"id IN ({', '.join('?' * len(some))})", *some)
        return {record.id: record for record in found}

    async def by_handle(self, handle: str) -> R | None:
        return next(iter(await self._select("handle = ?", _digest(handle))), None)

    async def by_name(self, name: str) -> R:
        """For a kind whose handle is a name that a user gave it."""
        if not (is_name(name) and (found := await self.by_handle(name))):
            raise NotFound(f"There is no {self._kind} {name!r:.220}. List the {self._kind}s.")
        return found

    async def children(self, parent: str) -> list[R]:
        """Oldest first."""
        return await self._select("parent = ? ORDER BY key", parent) if is_name(parent) else []

    async def expired(self) -> list[R]:
        return await self._select("expires_at <= ?", self._now())

    async def page(
        self,
        *,
        parent: str | None = None,
        archived: bool = False,
        since: float | None = None,
        until: float | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Slice[R]:
        """Newest first. `archived` includes those; `since` and `until` bound `created_at`."""
        check_page_size(limit)
        if parent and not is_name(parent):
            return Slice([], None)
        filters = {
            "key < ?": key_before(cursor),
            "parent = ?": parent,
            "created_at >= ?": since,
            "created_at <= ?": until,
        }
        given = {sql: value for sql, value in filters.items() if value is not None}
        where = " AND ".join([*given, *([] if archived else ["archived_at IS NULL"])])
        rows = await self._db.read(
            f"SELECT key, body FROM records WHERE tenant = ? AND kind = ? AND {where} "
            "ORDER BY key DESC LIMIT ?",
            *self._place,
            *given.values(),
            limit + 1,
        )
        more = str(rows[limit - 1][0]) if len(rows) > limit else None
        return Slice([self._decode(body) for _, body in rows[:limit]], more)

    async def matching(
        self, wanted: Callable[[R], bool], *, cursor: str | None, limit: int, **filters: Any
    ) -> Slice[R]:
        """As `page`, of those that pass a test that SQL cannot make."""
        found: list[R] = []
        while True:
            page = await self.page(cursor=cursor, limit=limit - len(found), **filters)
            found += filter(wanted, page.items)
            if (cursor := page.next) is None or len(found) == limit:
                return Slice(found, cursor)

    async def add(self, record: R, *, handle: str | None = None, also: Also[R] = ()) -> R:
        await self._db.write([self.insertion(record, handle), *extras(also, record)])
        return record

    async def change(self, id: str, edit: Callable[[R], R], *, also: Also[R] = ()) -> R:
        """Store `edit(record)`. If another write comes between, `edit` is called again."""
        while True:
            old = await self.get(id)
            new = replace(edit(old), revision=old.revision + 1, updated_at=self._now())
            try:
                await self._db.write([await self.swap(old, new), *extras(also, new)])
            except Conflict:
                if (await self.get(id)).revision == old.revision:
                    raise
            else:
                return new

    async def archive(self, id: str, *, also: Also[R] = ()) -> R:
        """Safe to repeat: the time of the first call stands."""
        return await self.change(
            id, lambda old: replace(old, archived_at=old.archived_at or self._now()), also=also
        )

    async def delete(self, id: str, *, also: Also[R] = ()) -> R:
        """Removes the records that belong to it too."""
        record = await self.get(id)
        sql = "DELETE FROM records WHERE tenant = ? AND"
        await self._db.write(
            [
                Statement(f"{sql} id = ?", (self._place[0], id), makes_room=True),
                Statement(f"{sql} parent = ?", (self._place[0], id)),
                *extras(also, record),
            ]
        )
        return record

    def insertion(self, record: R, handle: str | None = None) -> Statement:
        return Statement(
            "INSERT INTO records (tenant, kind, id, parent, handle, created_at, revision, "
            "archived_at, expires_at, body) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *self._place,
                record.id,
                record.parent,
                None if handle is None else _digest(handle),
                record.created_at,
                *_changeable(record),
            ),
        )

    async def swap(self, old: R, new: R) -> Statement:
        """It keeps the fields that a newer release has stored."""
        sql = "SELECT body FROM records WHERE id = ? AND revision = ?"
        rows = await self._db.read(sql, old.id, old.revision)
        return self.replacement(old, new, unknown_in(rows[0][0], old) if rows else None)

    def replacement(self, old: R, new: R, unknown: Unknown | None = None) -> Statement:
        return Statement(
            "UPDATE records SET revision = ?, archived_at = ?, expires_at = ?, body = ? "
            "WHERE id = ? AND revision = ?",
            (*_changeable(new, unknown), old.id, old.revision),
            guard=True,
        )

    def freeing_handle(self, id: str) -> Statement:
        return Statement("UPDATE records SET handle = NULL WHERE id = ?", (id,))

    def unarchived(self, id: str) -> Statement:
        """A guard: the transaction stands only while the record exists and is not archived."""
        return Statement(
            "UPDATE records SET revision = revision "
            "WHERE tenant = ? AND kind = ? AND id = ? AND archived_at IS NULL",
            (*self._place, id),
            guard=True,
        )

    def present(self, id: str) -> Statement:
        """A guard: the transaction stands only while the record exists."""
        sql = "UPDATE records SET revision = revision WHERE tenant = ? AND kind = ? AND id = ?"
        return Statement(sql, (*self._place, id), guard=True)

    def not_found(self, id: str) -> NotFound:
        return NotFound(f"There is no {self._kind} {id!r:.220}. It may have been deleted.")

    def _decode(self, body: bytes) -> R:
        return msgspec.msgpack.decode(body, type=self._type)

    async def _select(self, condition: str, *parameters: object) -> list[R]:
        sql = f"SELECT body FROM records WHERE tenant = ? AND kind = ? AND {condition}"
        rows = await self._db.read(sql, *self._place, *parameters)
        return [self._decode(body) for (body,) in rows]


def _changeable(record: Record, unknown: Unknown | None = None) -> tuple[object, ...]:
    return record.revision, record.archived_at, record.expires_at, encode_with(record, unknown)


def _digest(handle: str) -> bytes:
    return sha256(handle.encode(errors="surrogatepass")).digest()
