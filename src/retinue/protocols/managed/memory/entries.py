"""`/v1/memory_stores/{id}/memories`: the present content of a store."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import Query
from pydantic import AfterValidator, StringConstraints

from retinue.catalog.entries import Entries, LostUpdate, MemoryEntry, PathTaken, clean_path
from retinue.core.errors import InvalidInput
from retinue.protocols.managed.memory.models import (
    DeletedMemory,
    Memory,
    MemoryPrefix,
    View,
    author_of,
    page_size,
    shown_memory,
)
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.errors import ApiError
from retinue.server.paging import Limit, Page
from retinue.server.wire import Wire, released_in

router = keyed_router("/v1/memory_stores/{memory_store_id}/memories", "memory stores")


def _exact(path: str) -> str:
    if (clean := clean_path(path)) != path:
        raise ValueError(f"Write it as {clean!r:.200}: in normal form C, with no slash at the end")
    return path


_Path = Annotated[str, AfterValidator(_exact)]
_Sha256 = Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]


class NewMemory(Wire):
    __module__ = released_in("managed.memories")

    path: _Path
    content: str


class Precondition(Wire):
    type: Literal["content_sha256"]
    content_sha256: _Sha256


class MemoryChange(Wire):
    path: _Path | None = None
    content: str | None = None
    precondition: Precondition | None = None


@router.post("")
async def create_memory(
    call: Caller, memory_store_id: str, body: NewMemory, view: View = "basic"
) -> Memory:
    entries = await call.catalog.memories.entries(memory_store_id)
    show = partial(shown_memory, view=view)
    author, also = author_of(call.key.id), call.also(show)
    try:
        return show(await entries.create(body.path, body.content, author=author, also=also))
    except PathTaken as error:
        raise _path_conflict(error.holder) from None


@router.get("")
async def list_memories(
    call: Caller,
    memory_store_id: str,
    path_prefix: str = "/",
    depth: Annotated[int, Query(ge=0, le=1)] = 0,
    view: View = "basic",
    limit: Limit = 20,
    page: str | None = None,
) -> Page[Memory | MemoryPrefix]:
    """By path. With a `depth` of 1, each folder below the prefix is one `memory_prefix`."""
    entries = await call.catalog.memories.entries(memory_store_id)
    if not path_prefix.endswith("/"):
        raise InvalidInput("path_prefix: it must end with /, as in /notes/.")
    size, full = page_size(limit, view), view == "full"
    found = await entries.page(
        path_prefix, shallow=depth == 1, content=full, cursor=page, limit=size
    )
    data = [
        MemoryPrefix(path=item) if isinstance(item, str) else shown_memory(item, view)
        for item in found.items
    ]
    return Page(data=data, next_page=found.next)


@router.get("/{memory_id}")
async def get_memory(
    call: Caller, memory_store_id: str, memory_id: str, view: View = "full"
) -> Memory:
    entries = await call.catalog.memories.entries(memory_store_id)
    return shown_memory(await entries.get(memory_id), view)


@router.post("/{memory_id}")
async def update_memory(
    call: Caller, memory_store_id: str, memory_id: str, body: MemoryChange, view: View = "basic"
) -> Memory:
    """An update that changes nothing adds no version."""
    entries = await call.catalog.memories.entries(memory_store_id)
    show = partial(shown_memory, view=view)

    async def update(read: MemoryEntry) -> MemoryEntry:
        if body.path in (None, read.path) and body.content in (None, read.content):
            return read
        author, also = author_of(call.key.id), call.also(show)
        return await entries.update(
            read, content=body.content, path=body.path, author=author, also=also
        )

    expected = body.precondition.content_sha256 if body.precondition else None
    return show(await _on_latest(entries, memory_id, expected, update))


@router.delete("/{memory_id}")
async def delete_memory(
    call: Caller,
    memory_store_id: str,
    memory_id: str,
    expected_content_sha256: _Sha256 | None = None,
) -> DeletedMemory:
    """Its versions stay."""
    entries = await call.catalog.memories.entries(memory_store_id)
    delete = partial(entries.delete, author=author_of(call.key.id))
    await _on_latest(entries, memory_id, expected_content_sha256, delete)
    return DeletedMemory(id=memory_id)


async def _on_latest(
    entries: Entries,
    id: str,
    expected: str | None,
    write: Callable[[MemoryEntry], Awaitable[MemoryEntry]],
) -> MemoryEntry:
    """If another write comes between, the precondition is put to what that one left."""
    while True:
        read = await entries.get(id)
        if expected not in (None, read.sha256):
            message = f"{read.path} no longer has that content_sha256. Read it again."
            raise ApiError(409, message, type="memory_precondition_failed_error")
        try:
            return await write(read)
        except PathTaken as error:
            raise _path_conflict(error.holder) from None
        except LostUpdate:
            continue


def _path_conflict(holder: MemoryEntry) -> ApiError:
    return ApiError(
        409,
        f"The memory {holder.id}, at {holder.path}, is in the way. Update it, or use another path.",
        type="memory_path_conflict_error",
        conflicting_memory_id=holder.id,
        conflicting_path=holder.path,
    )
