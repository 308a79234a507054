"""The entries of one memory store. Every write adds a version, and none is silently lost."""

import unicodedata
from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.catalog.contents import too_large
from retinue.catalog.records import (
    Also,
    RecordStore,
    Slice,
    TenantScope,
    check_page_size,
    extras,
    key_before,
)
from retinue.core.acceptance import is_name
from retinue.core.content import storable
from retinue.core.errors import InvalidInput, NotFound, Refused
from retinue.store.database import Conflict, Row, Statement
from retinue.store.ids import new_id

Operation = Literal["created", "modified", "deleted"]

_PAST_ALL_TEXT = b"\xff"


class MemoryEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One version of an entry. `version` counts from 1, and `id` is the same in all of them.

    `content` is None where it was not asked for, and in a deleted or redacted version.
    `author` is the id of the session or key that wrote it.
    """

    id: str
    store_id: str
    version: int
    version_id: str
    operation: Operation
    path: str | None
    content: str | None = None
    sha256: str | None = None
    size: int | None = None
    author: str | None = None
    created_at: float
    updated_at: float
    redacted_at: float | None = None
    redacted_by: str | None = None


class LostUpdate(Refused):
    """The entry is no longer as the writer last saw it. Nothing was written."""

    code = "memory_conflict"


class PathTaken(LostUpdate):
    """Another entry, `holder`, has that path, or one above or below it."""

    def __init__(self, holder: MemoryEntry) -> None:
        super().__init__(
            f"{holder.path} already exists, at version {holder.version}. "
            "Read it and name that version, or choose another path."
        )
        self.holder = holder


_decode = msgspec.msgpack.Decoder(MemoryEntry).decode


class Entries:
    def __init__(self, scope: TenantScope, stores: RecordStore[Any], store_id: str) -> None:
        self._scope, self._stores, self._store = scope, stores, store_id

    async def get(self, id: str) -> MemoryEntry:
        return await self._one("entry = ? AND latest = 1", id, "entry")

    async def version(self, version_id: str) -> MemoryEntry:
        return await self._one("id = ?", version_id, "version")

    async def at(self, path: str) -> MemoryEntry | None:
        rows = await self._select("path = ? AND latest = 1", clean_path(path).encode())
        return _entry(rows[0]) if rows else None

    async def page(
        self,
        prefix: str = "/",
        *,
        shallow: bool = False,
        content: bool = False,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Slice[MemoryEntry | str]:
        """By path. If `shallow`, a folder below the prefix stands, as text, for all it holds."""
        check_page_size(limit)
        prefix = clean_path(prefix) + "/" if prefix.strip("/") else "/"
        try:
            after = bytes.fromhex(cursor or "")
        except ValueError:
            raise InvalidInput(f"{cursor!r:.80} is not a cursor of this list.") from None
        found: list[tuple[bytes, MemoryEntry | str]] = []
        while len(found) <= limit:
            if not (entries := await self._below(prefix, after, limit + 1, content)):
                break
            for entry in entries:
                path = entry.path or ""
                if path.encode() <= after:
                    continue
                folder = path[: path.find("/", len(prefix)) + 1] if shallow else ""
                after = folder.encode() + _PAST_ALL_TEXT if folder else path.encode()
                found.append((after, folder or entry))
        more = found[limit - 1][0].hex() if len(found) > limit else None
        return Slice([item for _, item in found[:limit]], more)

    async def history(
        self,
        *,
        entry_id: str | None = None,
        operation: Operation | None = None,
        author: str | None = None,
        since: float | None = None,
        until: float | None = None,
        content: bool = False,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Slice[MemoryEntry]:
        """Versions, newest first."""
        check_page_size(limit)
        if not all(name is None or is_name(name) for name in (entry_id, operation, author)):
            return Slice([], None)
        filters = {
            "key < ?": key_before(cursor),
            "entry = ?": entry_id,
            "operation = ?": operation,
            "author = ?": author,
            "created_at >= ?": since,
            "created_at <= ?": until,
        }
        given = {sql: value for sql, value in filters.items() if value is not None}
        where = f"{' AND '.join(given)} ORDER BY key DESC LIMIT ?"
        rows = await self._select(where, *given.values(), limit + 1, content=content)
        more = str(rows[limit - 1][2]) if len(rows) > limit else None
        return Slice([_entry(row) for row in rows[:limit]], more)

    async def write(
        self, path: str, content: str, *, version: int | None, author: str | None = None
    ) -> MemoryEntry:
        """`version` is the one that the writer read, or None to make a new entry."""
        if version is None:
            return await self.create(path, content, author=author)
        return await self.update(await self.as_read(path, version), content=content, author=author)

    async def as_read(self, path: str, version: int) -> MemoryEntry:
        """The entry at `path`, provided that it is still at `version`."""
        if (entry := await self.at(path)) is None or entry.version != version:
            raise _lost(path, entry)
        return entry

    async def create(
        self, path: str, content: str, *, author: str | None = None, also: Also[MemoryEntry] = ()
    ) -> MemoryEntry:
        now = self._scope.now()
        entry = MemoryEntry(
            id=new_id("mem", 24),
            store_id=self._store,
            version=1,
            version_id=new_id("memver", 24),
            operation="created",
            path=clean_path(path),
            author=author,
            created_at=now,
            updated_at=now,
        )
        # Numbers go on from an entry that had this path, or a stale writer's could match anew.
        sql = "SELECT max(number) FROM memory_versions WHERE store = ? AND path = ?"
        [(last,)] = await self._scope.db.read(sql, self._store, clean_path(path).encode())
        entry = replace(entry, version=(last or 0) + 1)
        return await self._append(None, self._holding(entry, content), also)

    async def update(
        self,
        read: MemoryEntry,
        *,
        content: str | None = None,
        path: str | None = None,
        author: str | None = None,
        also: Also[MemoryEntry] = (),
    ) -> MemoryEntry:
        """`read` came from `get` or `at`. Raises `LostUpdate` if it is no longer the latest."""
        new = self._after(read, "modified", author)
        new = new if path is None else replace(new, path=clean_path(path))
        new = new if content is None else self._holding(new, content)
        return await self._append(read, new, also)

    async def delete(
        self, read: MemoryEntry, *, author: str | None = None, also: Also[MemoryEntry] = ()
    ) -> MemoryEntry:
        new = replace(self._after(read, "deleted", author), content=None, sha256=None, size=None)
        return await self._append(read, new, also)

    async def redact(
        self, version_id: str, *, by: str | None = None, also: Also[MemoryEntry] = ()
    ) -> MemoryEntry:
        """Erase the content and path of a past version. Who wrote it, and when, remain."""
        old = await self.version(version_id)
        if await self._select("id = ? AND latest = 1", version_id, content=False):
            raise Refused(
                "That version is the entry's present content. Change or delete the entry first.",
                code="latest_version",
            )
        new = replace(old, path=None, content=None, sha256=None, size=None)
        if old.redacted_at is None:
            new = replace(new, redacted_at=self._scope.now(), redacted_by=by)
        sql = "UPDATE memory_versions SET path = NULL, content = NULL, body = ? WHERE id = ?"
        erasure = Statement(sql, (msgspec.msgpack.encode(new), version_id))
        await self._scope.db.write([erasure, *extras(also, new)])
        return new

    def _after(self, old: MemoryEntry, operation: Operation, author: str | None) -> MemoryEntry:
        return replace(
            old,
            version=old.version + 1,
            version_id=new_id("memver", 24),
            operation=operation,
            author=author,
            updated_at=self._scope.now(),
        )

    def _holding(self, entry: MemoryEntry, content: str) -> MemoryEntry:
        if not isinstance(content, str):
            raise InvalidInput(f"A memory entry holds text, not {type(content).__name__}.")
        content, limit = storable(content), self._scope.limits.memory_entry_bytes
        if len(data := content.encode()) > limit:
            raise too_large(f"The entry {entry.path}", limit, "memory_entry_bytes")
        return replace(entry, content=content, sha256=sha256(data).hexdigest(), size=len(data))

    async def _append(
        self, old: MemoryEntry | None, new: MemoryEntry, also: Also[MemoryEntry]
    ) -> MemoryEntry:
        # The first statement locks the store's row, so its writers take turns.
        lock = self._stores.present if new.operation == "deleted" else self._stores.unarchived
        statements = [lock(self._store)]
        if old is not None:
            sql = "UPDATE memory_versions SET latest = 0 WHERE id = ? AND latest = 1"
            statements.append(Statement(sql, (old.version_id,), guard=True))
        statements.append(self._insertion(new))
        for clash, parameters in _clashes(new):
            sql = f"""UPDATE memory_versions SET number = number WHERE id = ?
                AND NOT EXISTS (SELECT 1 FROM memory_versions WHERE store = ? AND {clash})"""
            statements.append(
                Statement(sql, (new.version_id, self._store, *parameters), guard=True)
            )
        try:
            await self._scope.db.write([*statements, *extras(also, new)])
        except Conflict:
            await self._explain(old, new)
            raise
        return new

    def _insertion(self, entry: MemoryEntry) -> Statement:
        row = {
            "id": entry.version_id,
            "tenant": self._scope.tenant,
            "store": self._store,
            "entry": entry.id,
            "number": entry.version,
            "latest": int(entry.operation != "deleted"),
            "operation": entry.operation,
            "author": entry.author,
            "created_at": entry.updated_at,
            "path": (entry.path or "").encode(),
            "body": msgspec.msgpack.encode(replace(entry, content=None)),
            "content": None if entry.content is None else entry.content.encode(),
        }
        sql = f"INSERT INTO memory_versions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return Statement(sql, tuple(row.values()))

    async def _explain(self, old: MemoryEntry | None, new: MemoryEntry) -> None:
        store = await self._stores.get(self._store)
        if store.archived_at is not None and new.operation != "deleted":
            raise Refused(f"The memory store {store.name} is archived.", code="archived")
        if old is not None:
            rows = await self._select("entry = ? AND latest = 1", old.id)
            if not rows or _entry(rows[0]).version != old.version:
                raise _lost(old.path, _entry(rows[0]) if rows else None)
        for clash, parameters in _clashes(new):
            if rows := await self._select(f"{clash} LIMIT 1", *parameters):
                raise PathTaken(_entry(rows[0]))

    async def _below(self, prefix: str, after: bytes, n: int, content: bool) -> list[MemoryEntry]:
        start = prefix.encode()
        where = "latest = 1 AND path > ? AND path < ? ORDER BY path LIMIT ?"
        bounds = max(start, after), start + _PAST_ALL_TEXT
        return [_entry(row) for row in await self._select(where, *bounds, n, content=content)]

    async def _one(self, where: str, id: str, what: str) -> MemoryEntry:
        if not is_name(id) or not (rows := await self._select(where, id)):
            raise NotFound(f"The memory store {self._store} has no {what} {id!r:.220}.")
        return _entry(rows[0])

    async def _select(self, where: str, *parameters: object, content: bool = True) -> list[Row]:
        columns = f"body, {'content' if content else 'NULL'}, key"
        sql = f"SELECT {columns} FROM memory_versions WHERE store = ? AND {where}"
        return await self._scope.db.read(sql, self._store, *parameters)


def clean_path(given: str) -> str:
    """The path as it is stored: in normal form C, with a slash before it and none after."""
    text = given if isinstance(given, str) and len(given) <= 4096 else ""
    parts = unicodedata.normalize("NFC", text).removeprefix("/").removesuffix("/").split("/")
    path = "/" + "/".join(parts)
    unseen = any(unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") for c in path)
    if unseen or {"", ".", ".."} & {*parts} or len(parts) > 20 or len(path.encode()) > 1024:
        raise InvalidInput(
            f"{given!r:.200} is not a memory path. Use 1 to 20 names joined by /, such as "
            "/people/notes.md, in at most 1,024 bytes and with no . or .. among them."
        )
    return path


def _clashes(entry: MemoryEntry) -> list[tuple[str, list[object]]]:
    """SQL for the other entries at or above an entry's path, and for those below it.

    Joined by OR, the two would be answered by reading the whole store.
    """
    path = (entry.path or "").encode()
    above = [path[:end] for end, byte in enumerate(path + b"/") if byte == ord("/") and end]
    others, below = "latest = 1 AND entry != ?", path + b"/"
    return [
        (f"{others} AND path IN ({', '.join('?' * len(above))})", [entry.id, *above]),
        (f"{others} AND path > ? AND path < ?", [entry.id, below, below + _PAST_ALL_TEXT]),
    ]


def _entry(row: Row) -> MemoryEntry:
    return replace(_decode(row[0]), content=None if row[1] is None else bytes(row[1]).decode())


def _lost(path: str | None, now: MemoryEntry | None) -> LostUpdate:
    if now is None:
        return LostUpdate(f"{path} does not exist now. To make it, write it with no version.")
    return LostUpdate(
        f"{path} has changed since it was read, and is now at version {now.version}. "
        "Nothing was written. Read it again, and make your change to that."
    )
