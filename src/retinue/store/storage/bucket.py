"""A bucket of S3, Google Cloud Storage or Azure, by obstore."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

from obstore.exceptions import BaseError, NotFoundError
from obstore.store import from_url

from retinue.core.errors import AppClosed, InvalidInput, StorageError
from retinue.store.forks import Origin
from retinue.store.storage.objects import Listed, Missing

_NOT_FOUND = (FileNotFoundError, NotFoundError)
_FULL = re.compile(r"507 Insufficient Storage|<Code>\w*(QuotaExceeded|StorageFull)")

_first_use = cache(Origin)  # obstore starts its threads once, and a fork has none of them.


class Bucket:
    """Its endpoint and credentials come from the provider's usual variables."""

    def __init__(self, url: str) -> None:
        if not _first_use().is_here:
            raise AppClosed(
                "This process was forked from one that had opened a bucket, whose client cannot "
                "work in a fork. Open no app with storage before the fork, or use spawn."
            )
        self.url = url.rstrip("/")
        self.mark: str | None = None
        try:
            self._store = from_url(  # Any `client_options` would hide those in variables.
                self.url,
                # Drivers try again by themselves, and a request should hear of an outage soon.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
            )
        except (BaseError, ValueError) as error:
            raise InvalidInput(f"Cannot use the storage {self.url}: {_cause(error)}.") from None

    async def put(self, key: str, content: bytes | Path) -> None:
        with self._explained():
            parts = None if isinstance(content, Path) else False
            await self._store.put_async(key, content, use_multipart=parts, max_concurrency=4)

    async def get(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        with self._explained():
            with suppress(*_NOT_FOUND):
                return await self._get(key, start, end)
            if self.mark is not None:
                await self._store.head_async(self.mark)
        raise Missing

    async def list(self, folder: str) -> AsyncIterator[Listed]:
        with self._explained():
            async for page in self._store.list_async(folder, chunk_size=1000):
                for each in page:
                    yield Listed(each["path"], each["size"], each["last_modified"].timestamp())

    async def delete(self, keys: Sequence[str]) -> None:
        with self._explained():
            try:
                await self._store.delete_async(keys)
            except _NOT_FOUND:  # S3 passes over a key that is gone, and the others stop at it.
                for key in keys:
                    with suppress(*_NOT_FOUND):
                        await self._store.delete_async(key)

    async def delete_folder(self, folder: str) -> None:
        await self.delete([each.key async for each in self.list(folder)])

    async def _get(self, key: str, start: int, end: int | None) -> bytes:
        if end is None:
            return bytes(await (await self._store.get_async(key)).bytes_async())[start:]
        try:
            return bytes(await self._store.get_range_async(key, start=start, end=end))
        except BaseError:  # HTTP has no empty range.
            if (await self._store.head_async(key))["size"] <= start:
                return b""
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            if "BadScheme" in str(error):
                message = f"The endpoint of {self.url} is not HTTPS. Set AWS_ALLOW_HTTP=true."
                raise StorageError(message) from error
            if _FULL.search(str(error)):
                message = f"The storage {self.url} is full. Make room, and work will go on."
                raise StorageError(message, code="storage_full") from error
            raise StorageError(
                f"Cannot use the storage {self.url}: {_cause(error)}. Check its server, the bucket "
                "and the credentials."
            ) from error


def _cause(error: Exception) -> str:
    """obstore follows its message with a dump of the error."""
    return " ".join(str(error).partition("\n\nDebug source")[0].split())[:500].rstrip(".")
