"""The bytes of files and skills: written once, and used from a path on this machine."""

import tempfile
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from retinue.core.errors import NotFound
from retinue.store.database import Database
from retinue.store.ids import new_id
from retinue.store.sqlite_file import explain
from retinue.store.storage.folder import remove
from retinue.store.storage.objects import Missing, Storage
from retinue.threads import to_thread

PART = 8 * 2**20


class Contents:
    """With a `storage` they last there, and the folder holds copies of those that are in use."""

    def __init__(self, db: Database, folder: Path, storage: Storage | None) -> None:
        self.fetched: dict[str, float] = {}  # the keys of the copies, and when each was last used
        self._db = db
        self._folder = folder
        self._storage = storage

    def path(self, key: str) -> Path:
        """Where to write it before `share`, and to read it after `fetch`."""
        return self._folder / key

    async def share(self, key: str) -> None:
        if self._storage is not None:
            try:
                await self._storage.put(key, self.path(key))
            finally:
                await remove([self.path(key)])

    async def fetch(self, keys: Iterable[str]) -> None:
        """One that the storage lacks is left for its reader to miss."""
        if self._storage is None or not (keys := list(keys)):
            return
        self.fetched |= dict.fromkeys(keys, time.monotonic())
        absent = await to_thread(lambda: [key for key in keys if not self.path(key).exists()])
        for key in absent:
            path = self.path(key)
            draft = path.with_name(new_id("draft"))
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with suppress(Missing), draft.open("xb") as file:
                    await _download(self._storage, key, file)
                    draft.replace(path)
            except OSError as error:
                raise explain(path, error) from error
            finally:
                with suppress(OSError):
                    draft.unlink()

    async def open(self, key: str, name: str) -> IO[bytes]:
        """For one reading, which leaves no copy."""
        try:
            if self._storage is None:
                return await to_thread(lambda: self.path(key).open("rb"))
            self._folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as on_failure:
                file = on_failure.enter_context(tempfile.TemporaryFile(dir=self._folder))
                await _download(self._storage, key, file)
                file.seek(0)
                on_failure.pop_all()
            return file
        except (FileNotFoundError, Missing):
            raise NotFound(f"The content of {name!r:.200} has been deleted.") from None
        except OSError as error:
            raise explain(self._folder, error) from error

    async def discard(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        await remove(map(self.path, keys))
        if self._storage is not None and keys:
            await self._storage.delete(keys)

    def forget(self, key: str) -> None:
        """Remove this machine's copy."""
        self.fetched.pop(key, None)
        self.path(key).unlink(missing_ok=True)

    async def named(self, keys: Collection[str]) -> set[str]:
        """Those that a record of the catalog stands for."""
        by_id = {key.partition("/")[2].removesuffix(".zip"): key for key in keys}
        sql = f"SELECT id FROM records WHERE id IN ({', '.join('?' * len(by_id))})"
        return {by_id[id] for (id,) in await self._db.read(sql, *by_id)} if by_id else set()


async def _download(storage: Storage, key: str, file: IO[bytes]) -> None:
    start, part = 0, None
    while part is None or len(part) == PART:
        part = await storage.get(key, start, start + PART)
        await to_thread(file.write, part)
        start += PART
    await to_thread(file.flush)
