"""One session's folder on this machine, and which snapshot it began from."""

import asyncio
import stat
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from retinue.core.errors import StorageError
from retinue.core.facts import Snapshot
from retinue.store.snapshots import format
from retinue.store.snapshots.disk import CLOCK, Disk, Stamp, to_the_end
from retinue.store.snapshots.fetching import Fetcher, together
from retinue.store.snapshots.format import Index, Piece
from retinue.store.snapshots.restoring import Restoring
from retinue.store.snapshots.saving import Saving
from retinue.store.sqlite_file import explain
from retinue.store.storage.objects import Storage

UPLOADS_AT_ONCE = 4


class WorkingCopy:
    """Use it under its `lock`. It is `trusted` while all that was written to it may be saved."""

    def __init__(self, storage: Storage, session_id: str, folder: Path) -> None:
        self.session_id = session_id
        self.folder = folder
        self.lock = asyncio.Lock()
        self.trusted = False
        self.restores = 0
        self.epoch: int | None = None  # of the driver that last used it
        self.used_at = time.monotonic()
        self._storage = storage
        self._base: Snapshot | None
        self._start(None, Index(), {})

    @property
    def is_on_disk(self) -> bool:
        return (self.folder / CLOCK).exists()

    def follows(self, committed: Snapshot | None) -> bool:
        """Whether the files are those of the session's last snapshot, and what was done since."""
        if committed is not None and (saved := self._offered.get(committed)):
            self._base, self._index, self._stamps = committed, saved.index, saved.stamps
            self._known |= saved.added
            self._offered.clear()
        return self.trusted and self._base == committed

    async def restore(
        self, snapshot: Snapshot | None, only: Callable[[bytes], bool] = lambda path: True
    ) -> None:
        """Nothing may be running in the folder."""
        self.trusted = False
        self.restores += 1
        fetcher = Fetcher(self._storage, self.session_id)
        index = await fetcher.index(snapshot, self._index)
        async with self._disk(stat.S_IRWXU) as disk:
            restoring = Restoring(disk, {path: e for path, e in index.entries() if only(path)})
            await to_the_end(lambda: restoring.plan(self._index, self._stamps))
            await fetcher.pieces(restoring.pieces, restoring.write)
            self._start(snapshot, index, await to_the_end(restoring.finish))
        self.trusted = True

    async def save(self) -> Snapshot | None:
        """A durable snapshot to commit, or None if nothing has changed."""
        number = self._base.number + 1 if self._base else 1
        async with self._disk(stat.S_IRUSR | stat.S_IXUSR) as disk:
            saving = Saving(disk, number, self._index, self._stamps, self._known)
            await self._upload(saving)
        if saving.snapshot is None:
            self._stamps = saving.stamps
        else:
            self._offered[saving.snapshot] = saving
        return saving.snapshot

    def start_afresh(self, after: Snapshot | None = None) -> None:
        """The next snapshot is of whatever is in the folder, and shares nothing with another."""
        (self.folder / CLOCK).touch()
        self._start(after, Index(), {})
        self.trusted = True

    def _start(
        self, base: Snapshot | None, index: Index, stamps: Mapping[bytes, Stamp | None]
    ) -> None:
        self._base, self._index, self._stamps = base, index, stamps
        self._known: dict[bytes, Piece] = {
            piece.sha256: piece for _, entry in index.entries() for _, piece in entry.pieces
        }
        self._offered: dict[Snapshot, Saving] = {}  # Any one of these may yet be committed.

    async def _upload(self, saving: Saving) -> None:
        folder, reading, sent = format.folder_of(self.session_id), asyncio.Lock(), list[str]()

        async def work() -> None:
            while True:
                async with reading:
                    if (found := await to_the_end(lambda: next(objects, None))) is None:
                        return
                await self._storage.put(key := f"{folder}/{found[0]}", found[1])
                sent.append(key)

        # An earlier offer may yet land, so being the same as the base is not enough.
        with closing(saving.objects(even_if_same=bool(self._offered))) as objects:
            try:
                await together(work, UPLOADS_AT_ONCE)
            except (StorageError, OSError):
                with suppress(StorageError):  # Or each attempt would leave a full storage fuller.
                    await self._storage.delete(sent)
                raise

    @asynccontextmanager
    async def _disk(self, needs: int) -> AsyncIterator[Disk]:
        disk = Disk(self.folder, needs)
        try:
            try:
                yield disk
            finally:
                await to_the_end(disk.close)
        except OSError as error:
            raise explain(self.folder, error) from error
