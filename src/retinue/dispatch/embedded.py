"""On one machine, whoever makes a session runnable drives it if it can, and otherwise whoever
looks next."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from retinue.core.binding import Lease
from retinue.dispatch.dispatcher import DispatchHost
from retinue.dispatch.notices import Notice
from retinue.dispatch.presence import Presence
from retinue.dispatch.slots import Slots
from retinue.dispatch.supervision import supervise
from retinue.dispatch.sweeping import sweep
from retinue.store.database import Statement
from retinue.store.store import Store

TIMING_INTERVAL = 1.0

Watch = Callable[[Callable[[], None]], Awaitable[None]]
"""Until cancelled, calls back soon after another process has written."""


class Embedded:
    def __init__(self, store: Store, watch: Watch, concurrency: int) -> None:
        self._store = store
        self._watch = watch
        self._presence = Presence(store.folder)
        self._slots = Slots(concurrency)
        self._admitted: set[str] = set()  # given a slot, and on their way to being taken
        self._queue_moved = asyncio.Event()

    async def start(self, host: DispatchHost, *, drives: bool) -> None:
        self._host = host
        if drives:
            await self._presence.enter()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(supervise("file watcher", partial(self._watch, self._host.nudge)))
            tasks.create_task(supervise("queue of sessions", self._serve_queue))

    async def close(self) -> None:
        await self._presence.leave()

    def holder_for(self, held: Lease) -> str | None:
        return self._presence.holder

    def reserve(self, session_id: str, tenant: str, *, at_once: bool) -> bool:
        if not (reserved := self._slots.take(session_id, tenant, at_once=at_once)):
            self._queue_moved.set()
        return reserved

    def release(self, session_id: str) -> None:
        if session_id not in self._admitted and not self._host.is_using_slot(session_id):
            self._slots.release(session_id)
            if self._slots.waiting:
                self._queue_moved.set()

    def is_full(self) -> bool:
        return bool(self._slots.waiting)

    async def is_crowded(self) -> bool:
        return bool(self._slots.waiting)

    def hand_on(
        self, session_id: str, tenant: str, route: str, reader: int, held: Lease, *, runnable: bool
    ) -> tuple[str | None, Sequence[Statement]]:
        return None, ()

    async def is_alive(self, session_id: str, holder: str) -> bool:
        return await self._is_another_live_process(holder)

    async def dispatch(self, session_id: str) -> None:
        lease = await self._host.lease_of(session_id)
        if self._host.is_holding(session_id) or await self._is_another_live_process(lease.holder):
            return
        await self._host.claim(session_id, "take", lease)

    def look_for_work(self) -> None:
        self._host.nudge()

    def expect_work(self, session_id: str, tenant: str) -> None:
        if self._slots.waiting:
            self._slots.enqueue(session_id, tenant)
        else:
            self._host.nudge()

    async def reconcile(self, now: float) -> None:
        due = [
            entry
            for entry in await self._store.sessions.due(now)
            if self._host.may_drive(entry.session_id, entry.route)
            if not self._host.is_holding(entry.session_id)
            if not self._host.is_damaged(entry.session_id)
        ]
        holders = dict.fromkeys(entry.holder for entry in due)
        alive = {holder: await self._is_another_live_process(holder) for holder in holders}
        await sweep(
            self._admit(entry.session_id)
            for entry in due
            if not alive[entry.holder]
            if self.reserve(entry.session_id, entry.tenant, at_once=False)
        )

    def tell(self, notice: Notice) -> None:
        """Other processes learn of facts by watching the file, and get no deltas."""

    async def _serve_queue(self) -> None:
        loop, time_calls_at = asyncio.get_running_loop(), 0.0
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._queue_moved.clear()
                if loop.time() >= time_calls_at:
                    self._slots.time_calls(self._host.calls_of, loop.time())
                    time_calls_at = loop.time() + TIMING_INTERVAL
                for session_id in self._slots.fill():
                    tasks.create_task(sweep([self._admit(session_id)]))
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(time_calls_at if self._slots.waiting else None):
                        await self._queue_moved.wait()

    async def _admit(self, session_id: str) -> None:
        """Take a session that has been given a slot, or else pass the slot on."""
        self._admitted.add(session_id)
        try:
            await self.dispatch(session_id)
        finally:
            self._admitted.discard(session_id)
            self.release(session_id)

    async def _is_another_live_process(self, holder: str | None) -> bool:
        if holder is None or holder == self._presence.holder:
            return False
        return await self._presence.is_alive(holder)
