"""The lasting sandboxes of this process: one for a session, which all of its threads share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from retinue.store.database import app_closed
from retinue.store.ids import new_id

if TYPE_CHECKING:
    from retinue.workspace.supervised import Supervised


@dataclass(eq=False)
class Lasting:
    """`is_announced` once the log says that the session's shells are here."""

    session_id: str
    revision: int
    used_at: float
    id: str = field(default_factory=lambda: new_id("sbx", 16))
    users: int = 0
    is_announced: bool = False
    is_watched: bool = False
    is_over: bool = False
    running: "Supervised | None" = None
    on_end: Callable[[], object] = lambda: None
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def end(self) -> None:
        self.is_over = True
        self.on_end()
        if self.running is not None:
            await self.running.close()


Watch = Callable[[Lasting], Awaitable[None]]
"""Begins to watch a sandbox's session, and to `end` the sandbox when its time has come."""


class Sandboxes:
    def __init__(self, most_idle: int, now: Callable[[], float]) -> None:
        self.watch: Watch | None = None
        self._most_idle, self._now = most_idle, now
        self._by_session: dict[str, Lasting] = {}

    @asynccontextmanager
    async def using(
        self, session_id: str, revision: int, start: Callable[[], Awaitable["Supervised"]]
    ) -> AsyncIterator[tuple[Lasting, "Supervised"]]:
        """A sandbox that has ended is replaced, and so is one that lacks a revision's mounts."""
        while (entry := self._by_session.get(session_id)) and self._is_spent(entry, revision):
            await self.end(entry)
        if entry is None:
            entry = self._by_session[session_id] = Lasting(session_id, revision, self._now())
        entry.users += 1
        try:
            async with entry.starting:
                running = entry.running or await self._start(entry, start)
            yield entry, running
        finally:
            entry.users -= 1
            entry.used_at = self._now()

    def has(self, session_id: str) -> bool:
        return (entry := self._by_session.get(session_id)) is not None and bool(entry.running)

    def ended_by(self, session_id: str) -> "Supervised | None":
        """The session's last sandbox, if a quota ended it while no command was there to be told."""
        running = entry.running if (entry := self._by_session.get(session_id)) else None
        return running if running and running.exceeded else None

    async def end(self, entry: Lasting) -> None:
        await entry.end()
        if self._by_session.get(entry.session_id) is entry:
            del self._by_session[entry.session_id]

    async def end_of(self, session_id: str) -> None:
        if entry := self._by_session.get(session_id):
            await self.end(entry)

    async def end_if_spent(self, session_id: str) -> None:
        if (entry := self._by_session.get(session_id)) and self._is_spent(entry, entry.revision):
            await self.end(entry)

    async def aclose(self) -> None:
        self.watch = None
        await asyncio.gather(*map(self.end, list(self._by_session.values())))

    def _is_spent(self, entry: Lasting, revision: int) -> bool:
        has_ended = entry.running is not None and entry.running.is_ending
        return entry.is_over or has_ended or entry.revision < revision

    async def _start(
        self, entry: Lasting, start: Callable[[], Awaitable["Supervised"]]
    ) -> "Supervised":
        if self.watch is None:
            raise app_closed()
        if not entry.is_watched:
            await self.watch(entry)
            entry.is_watched = True
        idle = sorted(
            (e for e in self._by_session.values() if not e.users), key=lambda e: e.used_at
        )
        for oldest in idle[: max(0, len(idle) + 1 - self._most_idle)]:
            if not oldest.users:
                await self.end(oldest)
        entry.running = await start()
        if entry.is_over:
            await entry.running.close()
        return entry.running
