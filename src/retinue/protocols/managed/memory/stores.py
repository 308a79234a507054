"""`/v1/memory_stores`. What is in a store is served by `entries.py` and `versions.py`."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field

from retinue.catalog import memories as stored
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.errors import ApiError
from retinue.server.notices import announced
from retinue.server.paging import Created, Limit, Page, page_of
from retinue.server.wire import Label, Metadata, MetadataPatch, Wire, as_text, moment, patched

router = keyed_router("/v1/memory_stores", "memory stores")

_Description = Annotated[str, Field(max_length=1024)]


class NewMemoryStore(Wire):
    name: Label
    description: _Description = ""
    metadata: Metadata = Field(default_factory=dict)


class MemoryStoreChange(Wire):
    name: Label | None = None
    description: _Description | None = None
    metadata: MetadataPatch | None = None


class MemoryStore(Wire):
    type: Literal["memory_store"] = "memory_store"
    id: str
    name: str
    description: str
    metadata: dict[str, str]
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class DeletedMemoryStore(Wire):
    type: Literal["memory_store_deleted"] = "memory_store_deleted"
    id: str


@router.post("")
async def create_memory_store(call: Caller, body: NewMemoryStore) -> MemoryStore:
    also = announced(call, "memory_store.created", _show)
    store = await call.catalog.memories.create(
        body.name, description=body.description, metadata=body.metadata, also=also
    )
    return _show(store)


@router.get("")
async def list_memory_stores(
    call: Caller,
    created: Created,
    include_archived: bool = False,
    limit: Limit = 20,
    page: str | None = None,
) -> Page[MemoryStore]:
    found = await call.catalog.memories.records.matching(
        lambda store: store.expires_at is None,  # One that expires is a copy for a dream to come.
        archived=include_archived,
        since=created.start,
        until=created.end,
        cursor=page or None,
        limit=limit,
    )
    return page_of(found, _show)


@router.get("/{memory_store_id}")
async def get_memory_store(call: Caller, memory_store_id: str) -> MemoryStore:
    return _show(await call.catalog.memories.records.get(memory_store_id))


@router.post("/{memory_store_id}")
async def update_memory_store(
    call: Caller, memory_store_id: str, body: MemoryStoreChange
) -> MemoryStore:
    def edit(old: stored.MemoryStore) -> stored.MemoryStore:
        if old.archived_at is not None:
            raise ApiError(400, f"The memory store {old.id} is archived.", code="archived")
        return replace(
            old,
            name=body.name or old.name,
            description=old.description if body.description is None else body.description,
            metadata=patched(old.metadata, body.metadata),
        )

    records = call.catalog.memories.records
    return _show(await records.change(memory_store_id, edit, also=call.also(_show)))


@router.post("/{memory_store_id}/archive")
async def archive_memory_store(call: Caller, memory_store_id: str) -> MemoryStore:
    records = call.catalog.memories.records
    also = announced(call, "memory_store.archived", _show)
    if (store := await records.get(memory_store_id)).archived_at is None:
        store = await records.archive(store.id, also=also)
    return _show(store)


@router.delete("/{memory_store_id}")
async def delete_memory_store(call: Caller, memory_store_id: str) -> DeletedMemoryStore:
    """With its memories, and all their versions."""
    await call.catalog.memories.delete(
        memory_store_id, also=announced(call, "memory_store.deleted")
    )
    return DeletedMemoryStore(id=memory_store_id)


def _show(store: stored.MemoryStore) -> MemoryStore:
    return MemoryStore(
        id=store.id,
        name=store.name,
        description=store.description,
        metadata=as_text(store.metadata),
        created_at=moment(store.created_at),
        updated_at=moment(store.updated_at),
        archived_at=moment(store.archived_at),
    )
