"""Removing from storage what nothing names. It is safe beside any work, and beside itself.

Snapshot N can be committed only onto snapshot N - 1. So once a session has its Nth, every other
with that number has lost for good, and no snapshot points into a loser's packs. Only what is
written before its row exists at all is judged by its age.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from retinue.core.errors import SessionNotFound, StorageError, is_damage
from retinue.core.facts import WorkspaceSaved
from retinue.store.snapshots import format
from retinue.store.storage.objects import FILES, SESSIONS, SKILLS, Listed, session_folder
from retinue.store.store import Store

GRACE = 24 * 3600.0
PAGE = 1000


@dataclass
class Collected:
    objects: int = 0
    bytes: int = 0


class Collector:
    """One pass over all of the storage."""

    def __init__(self, store: Store) -> None:
        assert store.storage is not None
        self._store, self._storage = store, store.storage
        self._old = time.time() - GRACE
        self._collected = Collected()

    async def run(self) -> Collected:
        for folder in FILES, SKILLS:
            async for page in _pages(self._storage.list(folder)):
                await self._contents([each for each in page if each.modified_at < self._old])
        await self._sessions()
        return self._collected

    async def _contents(self, listed: list[Listed]) -> None:
        named = await self._store.contents.named([each.key for each in listed])
        await self._delete([each for each in listed if each.key not in named])

    async def _sessions(self) -> None:
        newest: dict[str, float] = defaultdict(float)  # by folder
        firsts: dict[str, dict[str, str]] = defaultdict(dict)
        contested: set[str] = set()
        async for each in self._storage.list(SESSIONS):
            folder = "/".join(each.key.split("/")[:2])
            newest[folder] = max(newest[folder], each.modified_at)
            if name := each.key.partition("/snapshots/")[2]:
                number, id = name.partition("-")[0], format.id_of(name)
                if firsts[folder].setdefault(number, id) != id:
                    contested.add(folder)
        async for session_id, is_deleted in self._store.sessions.every():
            if newest.pop(folder := session_folder(session_id), None) is None:
                continue
            if is_deleted:
                await self._delete([each async for each in self._storage.list(folder)])
            elif folder in contested:
                with suppress(SessionNotFound):
                    await self._losers(session_id)
        for folder in (folder for folder, at in newest.items() if at < self._old):
            listed = self._storage.list(folder)
            await self._delete([each async for each in listed if each.modified_at < self._old])

    async def _losers(self, session_id: str) -> None:
        try:
            root = (await self._store.sessions.get(session_id)).checkpoint.root
            facts = self._store.facts.scan(session_id, thread_id=root.id)
            saved = [fact.snapshot async for fact in facts if isinstance(fact, WorkspaceSaved)]
        except StorageError as error:
            if is_damage(error):
                return
            raise
        winners = {str(snapshot.number): snapshot.id for snapshot in saved}
        losers = []
        async for each in self._storage.list(format.folder_of(session_id)):
            id = format.id_of(each.key.rpartition("/")[2])
            if winners.get(id.partition("-")[0], id) != id:
                losers.append(each)
        await self._delete(losers)

    async def _delete(self, listed: list[Listed]) -> None:
        if listed:
            await self._storage.delete([each.key for each in listed])
            self._collected.objects += len(listed)
            self._collected.bytes += sum(each.size for each in listed)


async def _pages(listed: AsyncIterator[Listed]) -> AsyncIterator[list[Listed]]:
    page = []
    async for each in listed:
        page.append(each)
        if len(page) == PAGE:
            yield page
            page = []
    yield page
