"""The sweep: it deletes the sessions that have expired, and finishes deletions that were cut short.

Any number of processes may sweep at once, since each step is guarded or can be repeated.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from math import inf

from retinue.core.errors import StorageError
from retinue.engine.clock import Clock
from retinue.engine.reconciler import Reconciler
from retinue.store import expiry
from retinue.store.store import Store

log = logging.getLogger(__name__)

LONGEST_PAUSE = 30.0  # Nothing announces another process's new sessions, or its crash.
SHORTEST_PAUSE = 1.0
BATCH = 100
AT_ONCE = 4  # so that commits still find a connection


class Retention:
    """`default` is for sessions without a retention of their own. `deleted` hears of each."""

    def __init__(
        self, store: Store, clock: Clock, default: float | None, deleted: Callable[[str], None]
    ) -> None:
        self.default = default
        self._store = store
        self._clock = clock
        self._deleted = deleted
        self._stopping = self._has_deleted = False
        self._sweeping = asyncio.Lock()
        self._passes = Reconciler(clock, self.sweep, "sweep for expired sessions", LONGEST_PAUSE)

    async def run(self) -> None:
        await self._passes.run()

    async def finish(self, timeout: float) -> None:
        """A last, short sweep, so that a process that is leaving erases what it has deleted."""
        self._stopping = True
        if self._has_deleted or self.default is not None:
            try:
                async with asyncio.timeout(timeout):
                    await self.sweep()
            except (StorageError, TimeoutError) as error:
                log.warning("The last sweep was cut short, and the next will finish it: %r", error)

    def expect(self, retention: float | None) -> None:
        """A session has been created."""
        if (seconds := retention or self.default) is not None:
            self._passes.nudge(self._clock.now() + seconds)

    async def delete(self, session_id: str) -> None:
        """Delete a session now. If a retention applies to it, the next sweep scrubs the file."""
        await self._store.delete(session_id, scrub=self.default is not None)
        self._note(session_id)
        self.nudge()

    def nudge(self) -> None:
        self._passes.nudge()

    async def expire(self, session_id: str) -> None:
        """Delete a session if it has expired."""
        store, now = self._store, self._clock.now()
        tombstone = expiry.tombstone_if_expired(session_id, self.default, now)
        if await store.begin_deletion(session_id, tombstone, scrub=True):
            self._note(session_id)
            await store.deletions.erase(session_id)
        else:
            await store.db.write([expiry.postponement(session_id, now)])

    async def sweep(self) -> float:
        """Returns the time at which a session may next expire."""
        async with self._sweeping:
            now, deletions = self._clock.now(), self._store.deletions
            next_expiry = await self._expire_all(now)
            under_way = await deletions.under_way()
            if cut_short := [id for id, erased in under_way.items() if not erased]:
                await _for_each(cut_short, deletions.erase)
                under_way = await deletions.under_way()
            is_purged = await self._store.text_index.purge()
            if is_purged and (erased := [id for id, erased in under_way.items() if erased]):
                await deletions.scrub(erased, now)
            return max(next_expiry, now + SHORTEST_PAUSE)

    def _note(self, session_id: str) -> None:
        self._has_deleted = True
        self._deleted(session_id)

    async def _expire_all(self, now: float) -> float:
        while True:
            earliest = await expiry.earliest(self._store.db, self.default, BATCH)
            if not (due := [id for at, id in earliest if at <= now]):
                return earliest[0][0] if earliest else inf
            if not await _for_each(due, self.expire) or self._stopping:
                return inf


async def _for_each(ids: Sequence[str], step: Callable[[str], Awaitable[None]]) -> bool:
    """Says whether it worked for any. One session's trouble does not hold up the others."""
    waiting, faults = iter(ids), dict[str, StorageError]()

    async def work() -> None:
        for id in waiting:
            try:
                await step(id)
            except StorageError as error:
                faults[id] = error

    async with asyncio.TaskGroup() as workers:
        for _ in range(AT_ONCE):
            workers.create_task(work())
    if faults:
        first = next(iter(faults.items()))
        log.warning("Could not yet delete %d sessions, such as %s: %s", len(faults), *first)
    return len(faults) < len(ids)
