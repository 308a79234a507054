"""A folder that is one process's alone, and that goes when the process does."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from retinue.store.forks import Origin
from retinue.store.ids import new_id
from retinue.store.sqlite_file import explain
from retinue.store.storage.folder import remove_now
from retinue.threads import to_thread


class Cache:
    """Processes may be given the same `parent`, and must not see each other's writes."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / new_id("cache", 16)
        self._origin = Origin()
        self._own = _lock_of(self.folder)

    async def open(self) -> None:
        try:
            await to_thread(self._open)
        except OSError as error:
            raise explain(self.folder.parent, error) from error

    async def close(self) -> None:
        if not self._origin.is_here:
            return
        try:
            await to_thread(_clear, self.folder, self._own)
        except RuntimeError:  # At exit, the pools take no more work.
            _clear(self.folder, self._own)

    async def tend(self) -> None:
        """Make it again if it was removed, and clear those of processes that were killed."""
        await self.open()
        for folder in await to_thread(self._siblings):
            if folder != self.folder:
                with suppress(Timeout, OSError):
                    (lock := _lock_of(folder)).acquire(blocking=False)
                    await to_thread(_clear, folder, lock)

    def _siblings(self) -> list[Path]:
        return [path for path in self.folder.parent.glob("cache_*") if path.is_dir()]

    def _open(self) -> None:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not Path(self._own.lock_file).exists():  # A folder is made only once its lock is held.
            self._own.release()
            self._own.acquire()
        self.folder.mkdir(exist_ok=True)
        self.folder.chmod(0o700)


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), thread_local=False)


def _clear(folder: Path, lock: FileLock) -> None:
    try:
        with suppress(OSError):
            remove_now(folder)
            remove_now(Path(lock.lock_file))
    finally:
        lock.release()
