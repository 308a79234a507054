"""`/v1/memory_stores/{id}/memory_versions`: every change to a store, and who made it."""

from retinue.catalog.entries import Operation
from retinue.protocols.managed.memory.models import (
    MemoryVersion,
    View,
    author_of,
    page_size,
    shown_version,
)
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.paging import Created, Limit, Page, page_of

router = keyed_router("/v1/memory_stores/{memory_store_id}/memory_versions", "memory stores")


@router.get("")
async def list_memory_versions(
    call: Caller,
    memory_store_id: str,
    created: Created,
    memory_id: str | None = None,
    operation: Operation | None = None,
    api_key_id: str | None = None,
    session_id: str | None = None,
    view: View = "basic",
    limit: Limit = 20,
    page: str | None = None,
) -> Page[MemoryVersion]:
    """Newest first."""
    entries = await call.catalog.memories.entries(memory_store_id)
    if api_key_id is not None and session_id is not None:
        return Page(data=[])  # A version has one author.
    found = await entries.history(
        entry_id=memory_id,
        operation=operation,
        author=session_id if api_key_id is None else author_of(api_key_id),
        since=created.start,
        until=created.end,
        content=view == "full",
        cursor=page or None,
        limit=page_size(limit, view),
    )
    return page_of(found, lambda entry: shown_version(entry, view))


@router.get("/{memory_version_id}")
async def get_memory_version(
    call: Caller, memory_store_id: str, memory_version_id: str, view: View = "full"
) -> MemoryVersion:
    entries = await call.catalog.memories.entries(memory_store_id)
    return shown_version(await entries.version(memory_version_id), view)


@router.post("/{memory_version_id}/redact")
async def redact_memory_version(
    call: Caller, memory_store_id: str, memory_version_id: str
) -> MemoryVersion:
    """Erases the content and the path of a past version."""
    entries = await call.catalog.memories.entries(memory_store_id)
    by, also = author_of(call.key.id), call.also(shown_version)
    return shown_version(await entries.redact(memory_version_id, by=by, also=also))
