"""A session's facts that are too large for a row, and its folder on this machine."""

from hashlib import sha256
from pathlib import Path

from retinue.store.storage.folder import Folder, remove
from retinue.store.storage.objects import Missing, Storage, lost, session_folder
from retinue.threads import to_thread


class Blobs:
    """Without a `storage` they are in the folder."""

    def __init__(self, folder: Path, storage: Storage | None = None) -> None:
        self._folder = folder
        self._storage = storage or Folder(folder)

    def folder_of(self, session_id: str) -> Path:
        return self._folder / session_folder(session_id)

    async def put(self, session_id: str, data: bytes) -> str:
        """Returns the blob's name once it is durable."""
        name = await to_thread(_name_of, data)
        await self._storage.put(_key(session_id, name), data)
        return name

    async def get(self, session_id: str, name: str) -> bytes:
        """Raises `blob_lost` if waiting would not help, and another code if it might."""
        key = _key(session_id, name)
        try:
            data = await self._storage.get(key)
        except Missing:
            raise lost(self._storage, session_id, key, "missing") from None
        if await to_thread(_name_of, data) != name:
            raise lost(self._storage, session_id, key, "damaged")
        return data

    async def erase(self, session_id: str) -> None:
        """With all else that the session has in its folder, here and in the storage."""
        await remove([self.folder_of(session_id)])
        await self._storage.delete_folder(session_folder(session_id))


def _name_of(data: bytes) -> str:
    return sha256(data).hexdigest()


def _key(session_id: str, name: str) -> str:
    return f"{session_folder(session_id)}/blobs/{name}"
