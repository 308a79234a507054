"""Memory stores. What is in them is the business of `entries.py`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import field

from retinue.catalog.entries import Entries
from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.core.acceptance import accept_metadata, accept_text
from retinue.core.content import storable
from retinue.core.errors import InvalidInput
from retinue.store.database import Conflict, Statement
from retinue.store.ids import new_id


class MemoryStore(Record, frozen=True, kw_only=True):
    """Text entries that sessions share. `revision` is the version of this configuration."""

    name: str
    description: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)

    kind = "memory store"


class MemoryCatalog:
    def __init__(self, scope: TenantScope) -> None:
        self._scope = scope
        self.records = RecordStore(scope, MemoryStore)

    async def create(
        self,
        name: str,
        *,
        description: str = "",
        metadata: Mapping[str, Any] | None = None,
        handle: str | None = None,
        also: Also[MemoryStore] = (),
    ) -> MemoryStore:
        if not isinstance(name, str) or not name.strip() or len(name) > 255:
            raise InvalidInput(f"A memory store's name is 1 to 255 characters, not {name!r:.80}.")
        now, limits = self._scope.now(), self._scope.limits
        store = MemoryStore(
            id=new_id("memstore", 24),
            created_at=now,
            updated_at=now,
            name=storable(name),
            description=accept_text(description, limits, "description"),
            metadata=accept_metadata(metadata, limits),
        )
        return await self.records.add(store, handle=handle, also=also)

    async def named(
        self, name: str, *, description: str = "", metadata: Mapping[str, Any] | None = None
    ) -> MemoryStore:
        """The store that an earlier call made under this name, or else a new one."""
        while (store := await self.records.by_handle(str(name))) is None:
            with suppress(Conflict):
                return await self.create(
                    name, description=description, metadata=metadata, handle=name
                )
        return store

    async def entries(self, id: str) -> Entries:
        await self.records.get(id)
        return Entries(self._scope, self.records, id)

    async def delete(self, id: str, *, also: Also[MemoryStore] = ()) -> MemoryStore:
        """With every version of every entry."""
        removal = Statement("DELETE FROM memory_versions WHERE store = ?", (id,))
        return await self.records.delete(id, also=lambda store: [removal, *extras(also, store)])
