"""What the store needs of the place that keeps its files."""

from collections.abc import AsyncIterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from retinue.core.errors import StorageError

SESSIONS, FILES, SKILLS = "sessions", "files", "skills"


class Missing(Exception):
    """The storage is there, and the object is not."""


class Listed(NamedTuple):
    key: str
    size: int
    modified_at: float


class Storage(Protocol):
    """Objects, by keys that read as paths. Waiting may cure any `StorageError` that it raises.

    Once `mark` names an object, a storage without that object is taken to be away, not emptied.
    """

    url: str
    mark: str | None

    async def put(self, key: str, content: bytes | Path) -> None:
        """Returns once all of it is durable. Nobody sees a part."""

    async def get(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        """Raises `Missing`. An object that ends before `end` gives fewer bytes."""

    def list(self, folder: str) -> AsyncIterator[Listed]:
        """At any depth, in no order."""

    async def delete(self, keys: Sequence[str]) -> None: ...

    async def delete_folder(self, folder: str) -> None: ...


def session_folder(session_id: str) -> str:
    """Named by a hash, since an id may hold anything and a file system may ignore case."""
    return f"{SESSIONS}/{sha256(session_id.encode()).hexdigest()[:32]}"


def lost(storage: Storage, session_id: str, key: str, state: str) -> StorageError:
    return StorageError(
        f"Part of session {session_id} was kept in {storage.url}/{key}, which is {state}. "
        "Restore that file from a backup, or delete the session.",
        code="blob_lost",
    )
