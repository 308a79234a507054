"""On one machine, a holder is alive exactly as long as it keeps a file locked."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from retinue.store.forks import Origin
from retinue.store.ids import new_id
from retinue.store.sqlite_file import explain
from retinue.threads import to_thread


class Presence:
    """The operating system drops the lock as the process dies, so there is no heartbeat to miss.

    A fork does not keep it, because filelock closes its descriptors in the child.
    """

    def __init__(self, folder: Path) -> None:
        self.holder = new_id("drv", 16)
        self._folder = folder / "drivers"
        self._origin = Origin()
        self._own = self._lock(self.holder)

    async def enter(self) -> None:
        await to_thread(self._enter)

    async def leave(self) -> None:
        if self._origin.is_here:
            self._remove(self._own)  # Not in a thread: at exit, the pools take no more work.

    async def is_alive(self, holder: str) -> bool:
        return await to_thread(self._is_alive, holder)

    async def is_anyone_alive(self) -> bool:
        return await to_thread(lambda: any(map(self._is_alive, self._holders())))

    def _holders(self) -> list[str]:
        return [path.stem for path in self._folder.glob("drv_*.lock")]

    def _enter(self) -> None:
        try:
            with self._lock("probe"):
                self._own.acquire()
            for holder in self._holders():
                self._is_alive(holder)  # This sweeps up after the dead.
        except OSError as error:
            raise explain(self._folder, error) from error

    def _is_alive(self, holder: str) -> bool:
        lock = self._lock(holder)
        try:
            # One probe at a time: a probe's own hold on the file would look like a sign of life.
            with self._lock("probe"):
                lock.acquire(blocking=False)
                self._remove(lock)
        except Timeout:
            return True
        except OSError as error:
            raise explain(self._folder, error) from error
        return False

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._folder / f"{name}.lock", thread_local=False)

    def _remove(self, lock: FileLock) -> None:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
