"""Files: immutable, and streamed in and out."""

import io
import mimetypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from retinue.catalog.contents import keep, too_large
from retinue.catalog.records import Also, Record, RecordStore, TenantScope
from retinue.core.acceptance import accept_name
from retinue.core.content import storable
from retinue.core.errors import InvalidInput, NotFound, StorageError
from retinue.store.database import Conflict
from retinue.store.ids import new_id
from retinue.store.storage.contents import Contents
from retinue.store.storage.folder import remove_now
from retinue.store.storage.objects import FILES
from retinue.threads import to_thread

Source = str | os.PathLike[str] | bytes | IO[bytes]


class StoredFile(Record, frozen=True, kw_only=True):
    """A file in the catalog. `parent` is the session whose output it is, if it is one."""

    name: str
    media_type: str
    size: int
    sha256: str

    kind = "file"


class FileCatalog:
    def __init__(self, scope: TenantScope, contents: Contents) -> None:
        self._contents = contents
        self._scope = scope
        self.records = RecordStore(scope, StoredFile)

    async def add(
        self,
        source: Source,
        *,
        name: str | None = None,
        media_type: str | None = None,
        expires_in: float | None = None,
        session_id: str = "",
        reuse: bool = False,
        also: Also[StoredFile] = (),
    ) -> StoredFile:
        """`source` is a path, bytes, or a binary stream, which is read on a thread.

        With `reuse`, it gives the file that was added that way with the same name and bytes.
        """
        id, name = new_id("file", 24), _name(source, name)
        media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        accept_name(media_type, "media type")
        size, digest = await to_thread(self._keep, source, id, name)
        await self._contents.share(_key(id))
        now = self._scope.now()
        file = StoredFile(
            id=id,
            created_at=now,
            updated_at=now,
            expires_at=None if expires_in is None else now + expires_in,
            parent=session_id,
            name=name,
            media_type=media_type,
            size=size,
            sha256=digest,
        )
        handle = f"{digest}/{name}" if reuse else None
        try:
            return await self.records.add(file, handle=handle, also=also)
        except Conflict:
            await self._contents.discard([_key(id)])
            if handle and (same := await self.records.by_handle(handle)):
                return same
            raise

    async def get(self, id: str) -> StoredFile:
        file = await self.records.get(id)
        if file.archived_at is not None:  # It is deleted, and kept only for `mounted_files`.
            raise self.records.not_found(id)
        if not self.is_live(file):
            raise NotFound(f"The file {file.name} ({id}) has expired. Add it again.")
        return file

    def is_live(self, file: StoredFile) -> bool:
        return file.expires_at is None or file.expires_at > self._scope.now()

    def path(self, id: str) -> Path:
        """Where the bytes are after `fetch`, for the id of a file that `get` has returned."""
        return self._contents.path(_key(id))

    async def fetch(self, ids: Iterable[str]) -> None:
        await self._contents.fetch(map(_key, ids))

    async def open(self, file: StoredFile) -> IO[bytes]:
        return await self._contents.open(_key(file.id), file.name)

    async def read(self, file: StoredFile) -> bytes:
        with await self.open(file) as content:
            return await to_thread(content.read)

    async def delete(self, id: str, *, also: Also[StoredFile] = ()) -> StoredFile:
        file = await self.records.delete(id, also=also)
        with suppress(StorageError):  # It is deleted, and its bytes are garbage to collect.
            await self._contents.discard([_key(id)])
        return file

    async def delete_expired(self) -> None:
        for file in await self.records.expired():
            with suppress(NotFound):
                await self.delete(file.id)

    def _keep(self, source: Source, id: str, name: str) -> tuple[int, str]:
        limit = self._scope.limits.file_bytes
        with opened(source) as stream:
            if _known_size(stream) <= limit:
                size, digest = keep(stream, self.path(id), limit)
                if size <= limit:
                    return size, digest
        remove_now(self.path(id))
        raise too_large(f"The file {name}", limit, "file_bytes")


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """A caller's own stream is left open."""
    if isinstance(source, str | os.PathLike):
        try:
            stream = Path(source).expanduser().open("rb")
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            raise InvalidInput(f"Cannot read {os.fspath(source)!r:.300}: {why}.") from None
        with stream:
            yield stream
    elif isinstance(source, bytes):
        yield io.BytesIO(source)
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        yield source
    else:
        raise InvalidInput(f"Expected a path, bytes or a binary file, not {type(source).__name__}.")


def _key(id: str) -> str:
    return f"{FILES}/{id}"


def _known_size(stream: IO[bytes]) -> int:
    if not (hasattr(stream, "seekable") and stream.seekable()):
        return 0
    start, end = stream.tell(), stream.seek(0, os.SEEK_END)
    stream.seek(start)
    return end - start


def _name(source: Source, given: str | None) -> str:
    if given is None:
        path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
        given = Path(path).name if isinstance(path, str | os.PathLike) else "unnamed"
    if not isinstance(given, str) or not 0 < len(given) <= 1024:
        raise InvalidInput(f"A file's name is 1 to 1,024 characters, not {given!r:.80}.")
    return storable(given)
