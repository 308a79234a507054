"""A folder as storage. obstore has one too, but it does not wait for the disk."""

import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from retinue.store.ids import new_id
from retinue.store.sqlite_file import explain
from retinue.store.storage.objects import Listed, Missing
from retinue.threads import to_thread

T = TypeVar("T")

PAGE = 1000


class Folder:
    def __init__(self, root: Path) -> None:
        self.url = str(root)
        self.mark: str | None = None
        self._root = root

    async def put(self, key: str, content: bytes | Path) -> None:
        await self._at(key, lambda path: self._put(path, content))

    async def get(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        return await self._at(key, lambda path: self._get(path, start, end))

    async def list(self, folder: str) -> AsyncIterator[Listed]:
        found = self._walk(self._root / folder)
        while page := await self._at(folder, lambda _: tuple(islice(found, PAGE))):
            for listed in page:
                yield listed

    async def delete(self, keys: Sequence[str]) -> None:
        await self._at("", lambda _: self._check_present())
        await remove(self._root / key for key in keys)

    async def delete_folder(self, folder: str) -> None:
        await self.delete([folder])

    async def _at(self, key: str, work: Callable[[Path], T]) -> T:
        try:
            return await to_thread(work, self._root / key)
        except OSError as error:
            raise explain(self._root / key, error) from error

    def _check_present(self) -> None:
        if self.mark is not None:
            (self._root / self.mark).stat()

    def _get(self, path: Path, start: int, end: int | None) -> bytes:
        try:
            with path.open("rb") as file:
                file.seek(start)
                return file.read(-1 if end is None else end - start)
        except FileNotFoundError:
            self._check_present()
            if not any(self._root.iterdir()):  # A volume that is not mounted may come back.
                raise
            raise Missing from None

    def _put(self, path: Path, content: bytes | Path) -> None:
        self._check_present()
        draft = path.with_name(new_id("draft"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                if isinstance(content, Path):
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, file)
                else:
                    file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()
            raise
        for parent in path.relative_to(self._root).parents:
            sync_folder(self._root / parent)

    def _walk(self, folder: Path) -> Iterator[Listed]:
        for parent, _, names in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    info = path.stat()
                    yield Listed(
                        path.relative_to(self._root).as_posix(), info.st_size, info.st_mtime
                    )


async def remove(paths: Iterable[Path]) -> None:
    """Files and whole folders, which another process may be removing too."""
    for path in paths:
        try:
            await to_thread(remove_now, path)
        except OSError as error:
            raise explain(path, error) from error


def remove_now(path: Path) -> None:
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


def sync_folder(folder: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder as a file.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
