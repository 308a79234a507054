"""What a process does in the background when files are in storage: it keeps its cache small and
free of what was deleted, and takes its turn at collecting garbage."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from retinue.engine.clock import SystemClock
from retinue.engine.engine import Engine
from retinue.engine.reconciler import Reconciler
from retinue.store.garbage import Collector
from retinue.store.snapshots.working_copy import WorkingCopy
from retinue.store.storage.cache import Cache

log = logging.getLogger(__name__)

TRIM_INTERVAL = 30.0
COLLECT_INTERVAL = 600.0
KEEP_UNUSED = 3600.0
MOST_COPIES = 200  # besides those of sessions that are being driven


class Upkeep:
    """`claim_collection` says whether a collection is due, and says so to one process only."""

    def __init__(
        self, engine: Engine, cache: Cache, claim_collection: Callable[[], Awaitable[bool]]
    ) -> None:
        self._engine, self._store = engine, engine.store
        self._cache = cache
        self._claim_collection = claim_collection

    def start(self) -> None:
        trimming = Reconciler(SystemClock(), self.trim, "trim the cache", TRIM_INTERVAL)
        collecting = Reconciler(SystemClock(), self.collect, "collect garbage", COLLECT_INTERVAL)
        self._engine.keep_running("trimmer of the cache", trimming.run)
        if self._engine.drives:
            self._engine.keep_running("garbage collector", collecting.run)

    async def trim(self) -> None:
        await self._cache.tend()
        stale = time.monotonic() - KEEP_UNUSED
        await self._trim_copies(stale)
        for key, used_at in list(self._store.contents.fetched.items()):
            if used_at < stale or not await self._store.contents.named([key]):
                self._store.contents.forget(key)

    async def collect(self) -> None:
        if await self._claim_collection():
            collected = await Collector(self._store).run()
            log.info("Collected %d objects, of %d bytes", collected.objects, collected.bytes)

    async def _trim_copies(self, stale: float) -> None:
        copies = self._store.copies
        assert copies is not None
        found = [(copy, copy.used_at) for copy in copies.by_idleness()]
        for place, (copy, used_at) in enumerate(found):
            if await self._store.sessions.is_deleted(copy.session_id):
                await copies.drop(copy)
            elif place >= MOST_COPIES or used_at < stale:
                await copies.drop(copy, unless=partial(self._is_wanted, copy, used_at))

    def _is_wanted(self, copy: WorkingCopy, used_at: float) -> bool:
        return self._engine.is_holding(copy.session_id) or copy.used_at != used_at
