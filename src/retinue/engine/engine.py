"""One process's part in a database: the sessions that it has open, and those that it drives."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from retinue.core.binding import Binding, Lease
from retinue.core.commands import Command
from retinue.core.decide import go_on
from retinue.core.decision import Decision, Moment
from retinue.core.facts import FLOW, Fact, Thread, ThreadOpened
from retinue.core.limits import Limits
from retinue.core.rules.scheduling import needs_driver, next_deadline
from retinue.core.state import State
from retinue.definitions.model_limit import ModelLimit
from retinue.dispatch.dispatcher import Claim, Dispatcher
from retinue.dispatch.notices import Moved, Notice
from retinue.dispatch.supervision import supervise
from retinue.dispatch.sweeping import sweep
from retinue.engine.clock import Clock
from retinue.engine.crowding import Crowding, calls_under_way
from retinue.engine.damage import Damage
from retinue.engine.driver import Driver
from retinue.engine.experts.loaded import LoadedTeam
from retinue.engine.experts.registry import ExpertRegistry, TeamSource
from retinue.engine.inbox import Inbox
from retinue.engine.limiter.limiter import ModelLimiter
from retinue.engine.live import WITHIN_RUN, LiveSession
from retinue.engine.reconciler import Reconciler
from retinue.engine.retention import Retention
from retinue.engine.run_loop import run_loop
from retinue.engine.tasks import Tasks
from retinue.store.database import Statement, app_closed
from retinue.store.sessions import not_found
from retinue.store.store import LogCommit, Store
from retinue.store.versions import Version

log = logging.getLogger(__name__)

CANCELLATION_GRACE = 5.0


class Engine:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        clock: Clock,
        limits: Limits,
        registry: ExpertRegistry,
        *,
        drive: bool,
        retention: float | None,
        model_limits: Mapping[str, ModelLimit],
        heartbeat_timeout: float,
    ) -> None:
        self.store = store
        self.dispatcher = dispatcher
        self.clock = clock
        self.limits = limits
        self.commits = Tasks()
        self.draining = False
        self.registry = registry
        self.drives = drive
        self.on_commit: Callable[[], None] = lambda: None
        self.halted = False
        self._routes_met: set[str] = set()
        self._open: WeakValueDictionary[str, LiveSession] = WeakValueDictionary()
        self._warm: OrderedDict[str, LiveSession] = OrderedDict()
        self._drivers = Tasks()
        self._watchers = Tasks()
        self._inbox = Inbox(self._watchers)
        self._crowding = Crowding(clock, limits.driven_sessions)
        self._damage = Damage()
        self._reconciler = Reconciler(clock, self._reconcile)
        self.retention = Retention(store, clock, retention, self._forget)
        self._limiter = ModelLimiter(model_limits, store.db, clock, heartbeat_timeout, self)

    async def start(self) -> None:
        await self.dispatcher.start(self, drives=self.drives)
        self._watchers.start(supervise("reconciler", self._reconciler.run))
        self._watchers.start(supervise("dispatcher", self.dispatcher.run))
        if self.drives:
            self._watchers.start(self._limiter.run())
        if self.drives or self.retention.default is not None:
            self._watchers.start(supervise("sweep of expired sessions", self.retention.run))

    async def drain(self, timeout: float) -> None:
        """Start nothing more, and give started calls and streaming replies some time to finish."""
        for session in list(self._open.values()):
            session.begin_draining()
        self.draining = True
        await self.commits.finish()  # One of these may be taking a session.
        for session in list(self._open.values()):
            session.feed.wake()
        await self._drivers.finish(timeout)
        if not self.halted:
            await self.retention.finish(max(timeout, CANCELLATION_GRACE))

    def halt(self) -> None:
        """Stop at once, as a crash would."""
        self.halted = self.draining = True
        for session in list(self._open.values()):
            session.end(app_closed())
        self._drivers.cancel()
        self._watchers.cancel()

    async def close(self) -> None:
        halted = self.halted
        self.halt()
        await self._watchers.finish()
        await self._drivers.finish(CANCELLATION_GRACE)
        await self.commits.finish()
        if not halted:
            await self._limiter.close()
        await self.dispatcher.close()
        await self.store.db.close()

    async def create(
        self,
        session_id: str,
        tenant: str,
        binding: Binding,
        root: Thread,
        opening: Sequence[Fact] = (),
        also: Sequence[Statement] = (),
        command: Command | None = None,
    ) -> LiveSession:
        """`opening` is what the root thread begins with, such as the messages that it inherits.

        A `command` is decided in the same commit, and leaves its work for a driver to take.
        """
        self._check()
        d = Decision(State(session_id, root), Moment(binding.created_at, False, self.limits))
        for fact in (ThreadOpened(root), *opening):
            d.emit_at("", root.id, "", fact)
        runnable = command is not None and needs_driver(go_on(d, command).state)
        version, lease = Version().after(d.facts), Lease()
        if runnable:
            holder, dispatching = self.dispatcher.hand_on(
                session_id, tenant, binding.route, version.reader, lease, runnable=True
            )
            lease, also = Lease(holder, 1) if holder else lease, [*also, *dispatching]
        commit = LogCommit(d.facts, d.state, Lease(), lease, d.now, also, version)
        await self.store.create(tenant, binding, commit)
        session = LiveSession(self, tenant, binding, lease, d.state, version)
        self.retention.expect(binding.retention)
        self.on_commit()
        if self.drives and root.runtime != FLOW:
            session.begin_transcript(d.facts)
        if runnable:
            self._schedule(session)
        return self._keep(session)

    async def session(self, session_id: str) -> LiveSession:
        """The one live object for a session. Its state may be behind other processes' commits."""
        self._check()
        if (session := self._open.get(session_id)) is None:
            with self._damage.reading(session_id):
                record, state = await self.store.load(session_id)
            session = LiveSession(
                self, record.tenant, record.binding, record.lease, state, record.version
            )
        session = self._keep(session)
        if session.gone:
            with self._damage.reading(session_id):
                session.check()
        return session

    def retire(self, session_id: str) -> None:
        """Nobody has a handle on the session, so it need not keep its definition alive if idle."""
        if (session := self._open.get(session_id)) is None or not session.state.turns:
            self.registry.retire(session_id)
            if session is not None:
                session.forget_transcripts()  # Each refers to the model that last read it.

    def take_route(self, route: str, source: TeamSource) -> None:
        """From now on, drive every session on a route."""
        self.registry.by_route[route] = source
        self._reconciler.nudge()
        self.dispatcher.look_for_work()

    def take_expert(self, team: LoadedTeam) -> None:
        """From now on, drive every session of an expert."""
        self.registry.assign_route(team)
        self.take_route(team.definition.id, self.registry.by_route[team.definition.id])

    def keep_running(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """A background loop, which stops when the engine does."""
        self._watchers.start(supervise(name, run))

    def in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The same, for work that comes to an end."""
        return self._watchers.start(work)

    async def next_work(self) -> float | None:
        """When a session next needs a driver. It is now, if one that it may drive does."""
        now, sessions = self.clock.now(), self.store.sessions
        if any(self.may_drive(due.session_id, due.route) for due in await sessions.due(now)):
            return now
        return await sessions.next_wake(now)

    async def is_driven(self, session: LiveSession) -> bool:
        if session.holding or (holder := session.lease.holder) is None:
            return session.holding
        return await self.dispatcher.is_alive(session.id, holder)

    async def waiting_for(self, session: LiveSession) -> str | None:
        """What a session that has work lacks, unless some process is driving it."""
        if await self.is_driven(session):
            return None
        if self.may_drive(session.id, session.binding.route) and await self.dispatcher.is_crowded():
            return self._crowding.awaited
        return f"a process that drives {session.binding.expert_id}"

    async def drive(self, session_id: str) -> None:
        """Take a session that needs a driver, unless it has one."""
        await self.dispatcher.dispatch(session_id)
        self._schedule(await self.session(session_id))

    # What its sessions ask of it (`Process`).

    def holder_for(self, session: LiveSession) -> str | None:
        able = self.may_drive(session.id, session.binding.route)
        return self.dispatcher.holder_for(session.lease) if able else None

    def reserve(self, session: LiveSession) -> bool:
        self.registry.retain(session.id)
        return self.dispatcher.reserve(session.id, session.tenant, at_once=session.dependents > 0)

    def release(self, session: LiveSession) -> None:
        if not session.holding:
            self.dispatcher.release(session.id)

    def expedite(self, session: LiveSession) -> None:
        """Take a session ahead of the queue if a run here waits for it: that run holds a slot."""
        waiting = session.dependents and not session.holding and needs_driver(session.state)
        if waiting and self.may_drive(session.id, session.binding.route):
            self._watchers.start(sweep([self.dispatcher.dispatch(session.id)]))

    def committed(self, session: LiveSession, *, taken: bool) -> None:
        self.dispatcher.tell(Moved(session.id))
        self.on_commit()
        if not session.state.turns:
            self.registry.end_turns(session.id)
        if taken and not self.halted:
            self.dispatcher.reserve(session.id, session.tenant, at_once=True)
            driver = Driver(session, self.registry, self._limiter, self.limits)
            self._drivers.start(self._drive(driver))
        self._schedule(session)

    # What its dispatcher asks of it (`Host`).

    def may_drive(self, session_id: str, route: str) -> bool:
        return self.drives and not self.draining and self.registry.serves(session_id, route)

    def routes(self) -> tuple[Collection[str], Collection[str]]:
        if self.draining:
            return (), ()
        wholly = self.registry.by_route.keys()
        return list(wholly), self._routes_met - wholly if self.registry.has_own_sessions else ()

    def is_holding(self, session_id: str) -> bool:
        return (session := self._open.get(session_id)) is not None and session.holding

    def is_damaged(self, session_id: str) -> bool:
        return session_id in self._damage.sessions

    def is_using_slot(self, session_id: str) -> bool:
        session = self._open.get(session_id)
        return session is not None and (session.holding or session.committing)

    def is_needed(self, session_id: str) -> bool:
        return (session := self._open.get(session_id)) is not None and session.dependents > 0

    def calls_of(self, session_id: str) -> Collection[str]:
        session = self._open.get(session_id)
        return [call.id for call in calls_under_way(session.state)] if session else ()

    async def lease_of(self, session_id: str) -> Lease:
        cached = session_id in self._open
        session = await self.session(session_id)
        if cached:
            await self._refresh(session)
        return session.lease

    async def claim(self, session_id: str, claim: Claim, abandoned: Lease) -> None:
        session = await self.session(session_id)
        await session.claim(claim, abandoned)
        self._schedule(session)

    async def driven(self, session_id: str) -> Lease:
        session = await self.session(session_id)
        while session.holding:
            await session.feed.committed.wait(self.clock)
        session.check()
        return session.lease

    def hear(self, notice: Notice) -> None:
        if (session := self._open.get(notice.session_id)) and session.watched:
            self._inbox.add(session, notice)

    def nudge(self) -> None:
        self._reconciler.nudge()

    def _schedule(self, session: LiveSession) -> None:
        if not session.holding and self.may_drive(session.id, session.binding.route):
            if needs_driver(session.state):
                self.dispatcher.expect_work(session.id, session.tenant)
                self.expedite(session)
            elif (deadline := next_deadline(session.state)) is not None:
                self._reconciler.nudge(deadline)

    async def _drive(self, driver: Driver) -> None:
        WITHIN_RUN.set(True)
        try:
            await run_loop(driver)
        except Exception:
            log.exception("Driving session %s failed; it will be recovered", driver.session.id)
            if driver.holds:
                driver.session.abandon()
        finally:
            self.release(driver.session)

    async def _reconcile(self) -> float | None:
        """Bring watched sessions up to date, and dispatch those that are due."""
        watched = [s for s in self._open.values() if s.watched]
        versions = await self.store.sessions.versions([session.id for session in watched])
        behind = [s for s in watched if versions.get(s.id) != (s.state.head, s.lease.epoch)]
        await sweep(map(self._refresh, behind))
        if not self.drives or not (self.registry.by_route or self.registry.has_own_sessions):
            return None
        for session in watched:
            self.expedite(session)
        now = self.clock.now()
        await self.dispatcher.reconcile(now)
        if self._crowding.warning_is_due and await self.dispatcher.is_crowded():
            self._crowding.warn([s.state for s in self._open.values() if s.holding])
        return await self.store.sessions.next_wake(now)

    async def _refresh(self, session: LiveSession) -> None:
        with self._damage.reading(session.id):
            await session.refresh()

    def _forget(self, session_id: str) -> None:
        """The session has been deleted."""
        self.dispatcher.tell(Moved(session_id))
        self.registry.forget(session_id)
        self._damage.sessions.discard(session_id)
        self._warm.pop(session_id, None)
        if session := self._open.pop(session_id, None):
            session.end(not_found(session_id))

    def _keep(self, session: LiveSession) -> LiveSession:
        """Two callers may have loaded it at once; both get the same one."""
        self._check()
        session = self._warm[session.id] = self._open.setdefault(session.id, session)
        self._warm.move_to_end(session.id)
        self._routes_met.add(session.binding.route)
        if len(self._warm) > self.limits.warm_sessions:
            self._warm.popitem(last=False)
        return session

    def _check(self) -> None:
        if self.halted:
            raise app_closed()
