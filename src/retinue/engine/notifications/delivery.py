"""Delivering one session's backlog to one listener."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from retinue.catalog.listeners import Notice
from retinue.core.errors import StorageError, is_damage
from retinue.core.facts import Fact
from retinue.definitions.listeners import Listener
from retinue.engine.clock import Clock, Expired, Expiry
from retinue.store import deliveries
from retinue.store.database import Statement
from retinue.store.deliveries import Backlog
from retinue.store.store import Store
from retinue.tools.user_code import call_user, describe

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 3600.0
RETRY_FOR = 3 * 86_400.0
TIME_SLICE = 1.0  # real seconds, after which it stores its progress and lets another session go


@dataclass(frozen=True)
class Sender:
    store: Store
    clock: Clock
    timeout: float

    async def deliver(
        self, listener: Listener, backlog: Backlog, go_on: Callable[[], bool]
    ) -> None:
        """As far as it gets in one go. It stops at an event that fails."""
        facts = self._owed(backlog)
        ends, writes = time.monotonic() + TIME_SLICE, list[Statement]()
        backlog = replace(backlog, due_at=self.clock.now())
        try:
            async for fact in facts:
                if listener.types is None or fact.type in listener.types:
                    if error := await self._call(listener, backlog.session_id, fact):
                        backlog, writes = self._failed(listener, backlog, fact.at, error)
                        break
                    backlog = replace(backlog, failing_since=None, error=None)
                backlog = replace(backlog, delivered=fact.cursor)
                if time.monotonic() > ends or not go_on():
                    break
            else:
                backlog = replace(backlog, delivered=backlog.head)
        except StorageError as fault:
            if not is_damage(fault):
                raise
            backlog, writes = self._failed(listener, backlog, 0, str(fault))
        await self.store.db.write([*writes, *deliveries.progress(backlog)])

    async def _owed(self, backlog: Backlog) -> AsyncIterator[Fact | Notice]:
        if backlog.notice is not None:
            yield msgspec.msgpack.decode(backlog.notice, type=Notice)
            return
        async for fact in self.store.facts.scan(
            backlog.session_id, backlog.delivered, backlog.head
        ):
            yield fact

    async def _call(self, listener: Listener, session_id: str, fact: Fact | Notice) -> str | None:
        """What went wrong, if anything did."""
        deadline = self.clock.now() + self.timeout
        try:
            async with Expiry(self.clock, lambda: deadline):
                await call_user(listener.notify, session_id, fact)
        except Expired:
            return f"It took longer than {self.timeout:g} s (Limits.listener_time)."
        except Exception as error:
            return describe(error)[:1000]
        return None

    def _failed(
        self, listener: Listener, old: Backlog, committed_at: float, error: str
    ) -> tuple[Backlog, list[Statement]]:
        """Each pause is as long as it has been failing. An event that has waited behind others for
        its three days gets one attempt, or a long outage would take three days for each."""
        now, cursor = self.clock.now(), old.delivered + 1
        since = now if old.failing_since is None else old.failing_since
        backlog = replace(old, failing_since=since, error=error)
        where = listener.name, cursor, old.session_id, error
        if now < (last := max(since, committed_at) + RETRY_FOR):
            if old.failing_since is None:
                log.warning("Listener %s will be retried with event %d of session %s. %s", *where)
            pause = min(max(now - since, FIRST_PAUSE), LONGEST_PAUSE)
            return replace(backlog, due_at=min(now + pause, last)), []
        log.error("Listener %s has been given up on for event %d of session %s. %s", *where)
        if old.given_up:
            return replace(backlog, due_at=None), []
        return replace(backlog, delivered=cursor), [deliveries.giving_up(backlog, cursor)]
