"""Memories and their versions, as the API shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from retinue.catalog.entries import MemoryEntry, Operation
from retinue.server.wire import Wire, moment

View = Literal["basic", "full"]

FULL_PAGE = 20
_KEY = "key:"  # Any other author is a session.


class Memory(Wire):
    type: Literal["memory"] = "memory"
    id: str
    memory_store_id: str
    memory_version_id: str
    path: str
    content: str | None
    content_sha256: str
    content_size_bytes: int
    created_at: datetime
    updated_at: datetime


class MemoryPrefix(Wire):
    type: Literal["memory_prefix"] = "memory_prefix"
    path: str


class DeletedMemory(Wire):
    type: Literal["memory_deleted"] = "memory_deleted"
    id: str


class ApiActor(Wire):
    type: Literal["api_actor"] = "api_actor"
    api_key_id: str


class SessionActor(Wire):
    type: Literal["session_actor"] = "session_actor"
    session_id: str


Actor = Annotated[ApiActor | SessionActor, Field(discriminator="type")]


class MemoryVersion(Wire):
    type: Literal["memory_version"] = "memory_version"
    id: str
    memory_id: str
    memory_store_id: str
    operation: Operation
    path: str | None
    content: str | None
    content_sha256: str | None
    content_size_bytes: int | None
    created_at: datetime
    created_by: Actor | None
    redacted_at: datetime | None
    redacted_by: Actor | None


def author_of(key_id: str) -> str:
    return _KEY + key_id


def page_size(limit: int, view: View) -> int:
    return min(limit, FULL_PAGE) if view == "full" else limit


def shown_memory(entry: MemoryEntry, view: View) -> Memory:
    """For the latest version of an entry, which is neither deleted nor redacted."""
    return Memory(
        id=entry.id,
        memory_store_id=entry.store_id,
        memory_version_id=entry.version_id,
        path=entry.path or "",
        content=entry.content if view == "full" else None,
        content_sha256=entry.sha256 or "",
        content_size_bytes=entry.size or 0,
        created_at=moment(entry.created_at),
        updated_at=moment(entry.updated_at),
    )


def shown_version(entry: MemoryEntry, view: View = "basic") -> MemoryVersion:
    return MemoryVersion(
        id=entry.version_id,
        memory_id=entry.id,
        memory_store_id=entry.store_id,
        operation=entry.operation,
        path=entry.path,
        content=entry.content if view == "full" else None,
        content_sha256=entry.sha256,
        content_size_bytes=entry.size,
        created_at=moment(entry.updated_at),
        created_by=_actor(entry.author),
        redacted_at=moment(entry.redacted_at),
        redacted_by=_actor(entry.redacted_by),
    )


def _actor(author: str | None) -> Actor | None:
    if author and author.startswith(_KEY):
        return ApiActor(api_key_id=author.removeprefix(_KEY))
    return SessionActor(session_id=author) if author else None
