"""The sessions' folders that one process has, of a database whose files are in storage."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from retinue.core.facts import Snapshot
from retinue.core.resolver import OUTPUTS
from retinue.store.snapshots.working_copy import WorkingCopy
from retinue.store.storage.folder import remove
from retinue.store.storage.objects import Storage, session_folder

_OUTPUTS = f"workspace/{OUTPUTS}".encode()


class WorkingCopies:
    """`vacate` ends whatever is running in a session's folder."""

    def __init__(self, storage: Storage, folder: Path) -> None:
        self.vacate: Callable[[str], Awaitable[None]] = _nothing_runs
        self._storage = storage
        self._folder = folder
        self._copies: dict[Path, WorkingCopy] = {}
        self._whole: dict[str, WorkingCopy] = {}

    def find(self, session_id: str) -> WorkingCopy | None:
        return self._whole.get(session_id)

    def distrust(self, session_id: str) -> None:
        """What was written since its last snapshot is undone before it is next used."""
        if copy := self.find(session_id):
            copy.trusted = False

    @asynccontextmanager
    async def locked(self, session_id: str) -> AsyncIterator[WorkingCopy]:
        async with self._locked(session_id, self._folder) as copy:
            self._whole[session_id] = copy
            yield copy

    async def outputs(self, session_id: str, snapshot: Snapshot | None) -> Path:
        """A folder like the session's own, with no more of the workspace than its outputs."""
        async with self._locked(session_id, self._folder / OUTPUTS) as copy:
            if not (copy.follows(snapshot) and copy.is_on_disk):
                await copy.restore(snapshot, _is_for_outputs)
            return copy.folder

    def by_idleness(self) -> list[WorkingCopy]:
        """The last to be used comes first."""
        return sorted(self._copies.values(), key=lambda copy: -copy.used_at)

    async def drop(self, copy: WorkingCopy, unless: Callable[[], bool] = lambda: False) -> None:
        async with copy.lock:
            if self._copies.get(copy.folder) is not copy or unless():
                return
            copy.trusted = False
            if is_whole := self.find(copy.session_id) is copy:
                await self.vacate(copy.session_id)
            await remove([copy.folder])
            del self._copies[copy.folder]
            if is_whole:
                del self._whole[copy.session_id]

    @asynccontextmanager
    async def _locked(self, session_id: str, under: Path) -> AsyncIterator[WorkingCopy]:
        folder = under / session_folder(session_id)
        while True:
            if (copy := self._copies.get(folder)) is None:
                copy = self._copies[folder] = WorkingCopy(self._storage, session_id, folder)
            async with copy.lock:
                if self._copies.get(folder) is copy:  # It was not dropped meanwhile.
                    copy.used_at = time.monotonic()
                    yield copy
                    return


def _is_for_outputs(path: bytes) -> bool:
    return path in (b"mounted.json", b"workspace", _OUTPUTS) or path.startswith(_OUTPUTS + b"/")


async def _nothing_runs(session_id: str) -> None:
    pass
