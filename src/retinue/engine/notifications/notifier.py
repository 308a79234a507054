"""One process's listeners: taking each one's lease, and keeping its due backlogs moving."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.catalog import listeners
from retinue.catalog.listeners import ListenerCatalog, StoredListener
from retinue.catalog.records import TenantScope
from retinue.core.errors import NotFound, RetinueError
from retinue.definitions.listeners import Listener, Webhook
from retinue.engine.engine import Engine
from retinue.engine.notifications.delivery import Sender
from retinue.engine.notifications.notices import Translate, notice_listener
from retinue.engine.reconciler import Reconciler
from retinue.engine.tasks import Tasks
from retinue.store import deliveries
from retinue.store.database import Conflict
from retinue.store.deliveries import Backlog
from retinue.store.ids import new_id
from retinue.store.sessions import DEFAULT_TENANT
from retinue.threads import to_thread

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard

log = logging.getLogger(__name__)

AT_ONCE = 32  # sessions, for each listener
INTERVAL = 1.0  # at which it looks for other processes' commits
BATCH_PAUSE = 0.02  # real seconds between passes, so that each takes several commits


@dataclass
class _Leased:
    """A listener that this process has taken the lease of."""

    tenant: str
    listener: Listener
    closing: AsyncExitStack
    until: float = 0
    busy: set[str] = field(default_factory=set)  # sessions


class Notifier:
    """It does nothing until it is given a listener, or is told to serve the stored webhooks.

    A lease is renewed only while there is work, so an idle listener writes nothing.
    """

    def __init__(self, engine: Engine, lease_time: float) -> None:
        self._engine, self._lease_time = engine, lease_time
        self._db, self._clock = engine.store.db, engine.clock
        self._sender = Sender(engine.store, engine.clock, engine.limits.listener_time)
        self._name = new_id("ntf", 16)
        self._own: dict[str, Listener | Webhook] = {}  # by name
        self._shared: dict[str, Callable[[str], Listener]] = {}  # likewise
        self._guard: Callable[[], AddressGuard] | None = None
        self.translator: Callable[[str], Translate] | None = None  # for a tenant's notices
        self._leased: dict[str, _Leased] = {}
        self._tasks = Tasks()
        self._passes = Reconciler(engine.clock, self._pass, "notify listeners", INTERVAL)
        self._started = self._stopping = False

    async def add(self, given: Sequence[Listener | Webhook]) -> None:
        for each in given:
            await self._catalog(DEFAULT_TENANT).named(each.name)
            self._own[each.name] = each
            self._start()

    def serve_stored(self, guard: Callable[[], "AddressGuard"]) -> None:
        """Post to every tenant's registered webhooks too, through the guard."""
        self._guard = guard
        self._start()

    def serve_shared(self, name: str, make: Callable[[str], Listener]) -> None:
        """Deliver to the listener of that name of every tenant that has one, made for each."""
        self._shared[name] = make
        self._start()

    @property
    def attempts(self) -> int:
        return self._tasks.started

    def nudge(self) -> None:
        self._passes.nudge()

    async def next_delivery(self) -> float | None:
        """It has passed, if one is due or under way."""
        return min(
            (self._available(stored, at) for _, stored, at in await self._behind()), default=None
        )

    async def drain(self, timeout: float) -> None:
        """Deliver what is due, for so long, and then hand the listeners on."""
        with suppress(TimeoutError, RetinueError):
            async with asyncio.timeout(timeout):
                while self._is_running() and await self._has_work():
                    await asyncio.sleep(BATCH_PAUSE)
        released, self._stopping = self._is_running(), True
        await self._tasks.finish(min(timeout, 1))
        self._tasks.cancel()
        for id, leased in list(self._leased.items()) if released else ():
            with suppress(RetinueError):
                await self._catalog(leased.tenant).records.change(id, self._released)

    async def close(self) -> None:
        self._stopping = True
        self._tasks.cancel()
        await self._tasks.finish(1)
        for leased in list(self._leased.values()):
            await leased.closing.aclose()

    def _start(self) -> None:
        if not self._started:
            self._started, self._engine.on_commit = True, self.nudge
            self._engine.keep_running("notifier", self._run)

    async def _run(self) -> None:
        try:
            await self._passes.run()
        finally:
            self._tasks.cancel()

    def _is_running(self) -> bool:
        return self._started and not self._engine.halted

    async def _has_work(self) -> bool:
        return (at := await self.next_delivery()) is not None and at <= self._clock.now()

    async def _behind(self) -> list[tuple[str, StoredListener, float]]:
        found = await listeners.behind(self._db) if self._started else []
        return [each for each in found if self._serves(*each[:2])]

    def _serves(self, tenant: str, stored: StoredListener) -> bool:
        if stored.endpoint:
            able = self.translator is not None or not stored.endpoint.managed
            return able and self._guard is not None
        is_own = tenant == DEFAULT_TENANT and stored.name in self._own
        return is_own or stored.name in self._shared

    def _available(self, stored: StoredListener, due_at: float) -> float:
        return due_at if stored.holder == self._name else max(due_at, stored.expires_at or 0)

    async def _pass(self) -> float:
        await asyncio.sleep(BATCH_PAUSE)
        soonest, behind = inf, await self._behind()
        for tenant, stored, due_at in behind:
            if (at := self._available(stored, due_at)) <= self._clock.now():
                try:
                    at = await self._serve(tenant, stored)
                except (RetinueError, Conflict) as error:
                    at = inf
                    if not isinstance(error, Conflict | NotFound):
                        log.warning("Could not notify %s: %s", stored.name, error)
            soonest = min(soonest, at)
        for id, leased in list(self._leased.items()):
            if not leased.busy and leased.until + self._lease_time < self._clock.now():
                await self._leased.pop(id).closing.aclose()
        return soonest

    async def _serve(self, tenant: str, stored: StoredListener) -> float:
        """Start its due backlogs, and return when it next needs a pass."""
        if self._stopping:
            return inf
        leased = await self._take_lease(tenant, stored)
        busy = set(leased.busy)  # Before the read: a row of one that ends during it would be stale.
        now, renewal = self._clock.now(), leased.until - self._lease_time / 2
        for backlog in await deliveries.earliest(self._db, stored.id, 2 * AT_ONCE):
            assert backlog.due_at is not None
            if backlog.due_at > now:
                return min(backlog.due_at, renewal)
            if backlog.session_id not in busy and len(leased.busy) < AT_ONCE and not self._stopping:
                busy.add(backlog.session_id)
                leased.busy.add(backlog.session_id)
                self._tasks.start(self._deliver(leased, backlog))
        return renewal

    async def _take_lease(self, tenant: str, stored: StoredListener) -> _Leased:
        """Raises `Conflict` if another process has just taken it."""
        if (leased := self._leased.get(stored.id)) is None:
            closing = AsyncExitStack()
            listener = await self._listener(tenant, stored, closing)
            leased = self._leased[stored.id] = _Leased(tenant, listener, closing)
        now = self._clock.now()
        if stored.holder != self._name or now >= leased.until - self._lease_time / 2:
            until, revision = now + self._lease_time, stored.revision + 1
            new = replace(stored, holder=self._name, expires_at=until, revision=revision)
            await self._db.write([await self._catalog(tenant).records.swap(stored, new)])
            leased.until = until
        return leased

    async def _listener(
        self, tenant: str, stored: StoredListener, closing: AsyncExitStack
    ) -> Listener:
        """Each webhook has its own connections, so that one that hangs takes no other's."""
        if make_shared := self._shared.get(stored.name):
            return make_shared(tenant)
        catalog = self._catalog(tenant)
        given = await catalog.webhook_of(stored) if stored.endpoint else self._own[stored.name]
        if isinstance(given, Listener):
            return given
        import httpx2

        from retinue.engine.notifications.posting import listener_for, post

        make = self._guard().client if self._guard and stored.endpoint else httpx2.AsyncClient
        client = await to_thread(lambda: make(timeout=None))  # It reads certificates.
        await closing.enter_async_context(client)
        if (to := stored.endpoint) and to.managed and self.translator:
            translate, send = self.translator(tenant), partial(post, given, client)
            return notice_listener(given.name, tenant, to.types or (), translate, send)
        return listener_for(given, client)

    async def _deliver(self, leased: _Leased, backlog: Backlog) -> None:
        def go_on() -> bool:
            return not self._stopping and self._clock.now() < leased.until

        try:
            await self._sender.deliver(leased.listener, backlog, go_on)
            self.nudge()
        except RetinueError as error:
            log.warning("Could not notify %s: %s", leased.listener.name, error)
        finally:
            leased.busy.discard(backlog.session_id)

    def _released(self, stored: StoredListener) -> StoredListener:
        mine = stored.holder == self._name
        return replace(stored, holder=None, expires_at=0.0) if mine else stored

    def _catalog(self, tenant: str) -> ListenerCatalog:
        engine = self._engine
        scope = TenantScope(self._db, engine.store.folder, engine.limits, self._clock.now, tenant)
        return ListenerCatalog(scope)
