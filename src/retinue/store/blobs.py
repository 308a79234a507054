"""Files that belong to a session, in the folder beside the database."""

import asyncio
import os
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from retinue.store.ids import new_id
from retinue.store.sqlite_file import explain


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def folder_of(self, session_id: str) -> Path:
        """Named by a hash, since an id may hold anything and a file system may ignore case."""
        return self._folder / "sessions" / sha256(session_id.encode()).hexdigest()[:32]

    async def put(self, session_id: str, data: bytes) -> str:
        """Returns the blob's name once it is durable."""
        return await asyncio.to_thread(self._put, self.folder_of(session_id) / "blobs", data)

    async def get(self, session_id: str, name: str) -> bytes:
        path = self.folder_of(session_id) / "blobs" / name
        try:
            return await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise explain(path, error) from error

    async def remove_all(self, session_id: str) -> None:
        folder = self.folder_of(session_id)
        try:
            with suppress(FileNotFoundError):
                await asyncio.to_thread(shutil.rmtree, folder)
        except OSError as error:
            raise explain(folder, error) from error

    def _put(self, folder: Path, data: bytes) -> str:
        name = sha256(data).hexdigest()
        draft = folder / new_id("draft")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / name)
            for entry in (folder, *folder.parents[:3]):
                sync_folder(entry)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise explain(folder, error) from error
        return name


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
