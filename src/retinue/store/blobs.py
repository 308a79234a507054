"""Files that belong to a session, in the folder beside the database."""

import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from retinue.core.errors import StorageError
from retinue.store.ids import new_id
from retinue.store.sqlite_file import explain
from retinue.threads import to_thread


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def folder_of(self, session_id: str) -> Path:
        """Named by a hash, since an id may hold anything and a file system may ignore case."""
        return self._folder / "sessions" / sha256(session_id.encode()).hexdigest()[:32]

    async def put(self, session_id: str, data: bytes) -> str:
        """Returns the blob's name once it is durable."""
        return await to_thread(self._put, self.folder_of(session_id) / "blobs", data)

    async def get(self, session_id: str, name: str) -> bytes:
        """Raises `blob_lost` if waiting would not help, and another code if it might."""
        path = self.folder_of(session_id) / "blobs" / name
        try:
            return await to_thread(self._get, session_id, path)
        except OSError as error:
            raise explain(path, error) from error

    def _get(self, session_id: str, path: Path) -> bytes:
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            if not any(self._folder.iterdir()):  # A volume that is not mounted may come back.
                raise
            raise _lost(session_id, path, "missing") from None
        if sha256(data).hexdigest() != path.name:
            raise _lost(session_id, path, "damaged")
        return data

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


async def remove(paths: Iterable[Path]) -> None:
    """Files and whole folders, which another process may be removing too."""
    for path in paths:
        try:
            await to_thread(_remove, path)
        except OSError as error:
            raise explain(path, error) from error


def _remove(path: Path) -> None:
    unlock(path)
    while os.path.lexists(path):
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def unlock(root: Path) -> None:
    """Make a tree removable: commands leave read-only folders behind, as Go's cache does."""
    if sys.platform == "win32":  # It has no workspaces.
        return
    with suppress(FileNotFoundError, NotADirectoryError, RecursionError):
        for _, names, _, folder in os.fwalk(root):
            for name in names:
                with suppress(OSError, NotImplementedError, ValueError):  # It is a link.
                    os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)


def _lost(session_id: str, path: Path, state: str) -> StorageError:
    return StorageError(
        f"Part of session {session_id} was kept in {path}, which is {state}. "
        "Restore that file from a backup, or delete the session.",
        code="blob_lost",
    )


def sync_folder(folder: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder as a file.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
