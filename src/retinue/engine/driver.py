"""This process's lease on one session, for one epoch."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from retinue.core.commands import Command, Fail, RequireHooks
from retinue.core.errors import AppClosed, RetinueError, SessionNotFound, StorageError, is_damage
from retinue.core.facts import Failure
from retinue.core.limits import Limits
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.step import Workplace
from retinue.core.work import Work
from retinue.engine.clock import back_off
from retinue.engine.contexts import run_context, tool_context
from retinue.engine.experts.loaded import LoadedExpert
from retinue.engine.experts.registry import ExpertRegistry
from retinue.engine.limiter.limiter import ModelLimiter
from retinue.engine.live import Fenced, LiveSession
from retinue.engine.snapshots import commit_with_snapshot, needs_snapshot
from retinue.engine.tracing.traces import traces_for
from retinue.tools.bound import RunContext

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0


class Driver:
    def __init__(
        self, session: LiveSession, registry: ExpertRegistry, limiter: ModelLimiter, limits: Limits
    ) -> None:
        self.session = session
        self.limiter = limiter
        self.limits = limits
        self.traces = traces_for(session)
        self.registry = registry
        self.under_way: dict[Work, asyncio.Task[None]] = {}
        self.concluding: set[asyncio.Task[None] | None] = set()  # They end by themselves.
        self._epoch = session.lease.epoch
        self._loop = asyncio.get_running_loop()
        self._admitted: set[tuple[str, str, int]] = set()

    @property
    def holds(self) -> bool:
        return self.session.holding and self.session.epoch == self._epoch

    def running(self, run_id: str) -> Run | None:
        return self.session.state.running(run_id) if self.holds else None

    async def commit(self, command: Command) -> None:
        """Commit a command, however long storage is out, or drop it if the session is lost."""
        with suppress(Fenced, SessionNotFound, AppClosed):
            session = self.session
            if needs_snapshot(session, command):
                await commit_with_snapshot(session, command, self._epoch, self.persist)
            else:
                await self.persist(lambda: session.commit(command, epoch=self._epoch))

    async def conclude(self, outcome: Command) -> None:
        """As `commit`, for the last thing that a piece of work does. Quicker, if it is the only
        one: otherwise those that became due with it are to begin before it commits."""
        if len(self.under_way) > 1 or needs_snapshot(self.session, outcome):
            return await self.commit(outcome)
        self.concluding.add(task := asyncio.current_task())
        try:
            with suppress(Fenced, SessionNotFound, AppClosed):
                await self.persist(partial(self.session.conclude, outcome, self._epoch))
        finally:
            self.concluding.discard(task)

    async def admit(
        self, run: Run, call_id: str | None = None
    ) -> tuple[LoadedExpert, RunContext] | None:
        """Who does a piece of a run's work, and where. None if the run may not go on."""
        try:
            admitted = await self.persist(lambda: self._admit(run, call_id))
        except RetinueError as refusal:
            await self.commit(Fail(run.id, Failure(refusal.code, str(refusal)), call_id))
            return None
        return admitted if self.holds and self.session.state.going_on(run.id) else None

    async def _admit(self, run: Run, call_id: str | None) -> tuple[LoadedExpert, RunContext]:
        session = self.session
        as_offered = call_id is not None and run.flow is None  # A flow's steps run its latest code.
        team = await self.registry.team_of(session, run.id, for_call=as_offered)
        expert, deps = team.expert_of(run), self.registry.deps
        report = partial(self._report, run, call_id) if call_id else None
        public = tool_context(session, deps, run, call_id, report)
        context = await run_context(session, team, run, public)
        if (key := (run.id, run.expert_id, run.woken)) not in self._admitted:
            if "on_input" in team.input_hooks.at:  # A deploy may have added one.
                await self._require(team.input_hooks.names("on_input"))
            for admission in self.registry.admissions:
                await admission(context, expert.expert)
            self._admitted.add(key)
        return expert, context

    async def _require(self, hooks: tuple[str, ...]) -> None:
        if not set(hooks) <= set(self.session.state.input_hooks):
            await self.commit(RequireHooks(hooks))

    async def workplace(self, context: RunContext) -> Workplace:
        return await self.persist(lambda: self.registry.workplace(context))

    def _report(self, run: Run, call_id: str, text: str) -> None:
        def show() -> None:
            if (now := self.running(run.id)) and call_id in now.calls:
                delta = Delta("progress", text, run.turn_id, run.thread_id, run.id, call_id)
                self.session.show(delta)

        with suppress(RuntimeError):  # A thread may outlive the loop.
            self._loop.call_soon_threadsafe(show)

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until storage is back."""
        failures = 0
        while True:
            try:
                return await attempt()
            except StorageError as error:
                if is_damage(error):
                    raise
                if (failures := failures + 1) == 1:
                    log.error("Session %s is waiting for storage: %s", self.session.id, error)
                await back_off(self.session.clock, failures, FIRST_PAUSE, LONGEST_PAUSE)
