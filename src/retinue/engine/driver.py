"""This process's lease on one session, for one epoch."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from typing import TypeVar

from retinue.core.commands import Command, Fail, Observe
from retinue.core.errors import AppClosed, RetinueError, SessionNotFound, StorageError, is_damage
from retinue.core.facts import Failure, Observation
from retinue.core.limits import Limits
from retinue.core.output import Delta
from retinue.core.state import Run
from retinue.core.step import Workplace
from retinue.definitions.tools import ToolContext
from retinue.engine.clock import sleep_until
from retinue.engine.experts.loaded import LoadedExpert
from retinue.engine.experts.registry import ExpertRegistry, missing
from retinue.engine.live import Fenced, LiveSession
from retinue.engine.tracing.traces import traces_for
from retinue.tools.bound import RunContext

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0


class Driver:
    def __init__(self, session: LiveSession, registry: ExpertRegistry, limits: Limits) -> None:
        self.session = session
        self.limits = limits
        self.traces = traces_for(session)
        self._registry = registry
        self._epoch = session.lease.epoch
        self._loop = asyncio.get_running_loop()
        self._admitted: set[tuple[str, int]] = set()

    @property
    def holds(self) -> bool:
        return self.session.holding and self.session.epoch == self._epoch

    def running(self, run_id: str) -> Run | None:
        return self.session.state.running(run_id) if self.holds else None

    async def commit(self, command: Command) -> None:
        """Commit an outcome, however long storage is out, or drop it if the session is lost."""
        with suppress(Fenced, SessionNotFound, AppClosed):
            await self.persist(lambda: self.session.commit(command, epoch=self._epoch))

    async def admit(
        self, run: Run, call_id: str | None = None
    ) -> tuple[LoadedExpert, RunContext] | None:
        """Who does a piece of a run's work, and where. None if the run may not go on."""
        try:
            admitted = await self.persist(lambda: self._admit(run, call_id))
        except RetinueError as refusal:
            await self.commit(Fail(run.id, Failure(refusal.code, str(refusal)), call_id))
            return None
        return admitted if self.running(run.id) else None

    async def _admit(self, run: Run, call_id: str | None) -> tuple[LoadedExpert, RunContext]:
        session = self.session
        team = await self._registry.team_of(session, run.id, for_call=call_id is not None)
        expert = team.members.get(run.expert_id) if run.parent_id else team.root
        if expert is None:  # A deploy has taken it out of the team.
            raise missing(run.expert_id)
        context = RunContext(
            public=self._public(run, call_id),
            tenant=session.tenant,
            revision=run.revision,
            brief=session.state.brief_of(run.id),
            transcript=await session.transcript(run.thread_id),
            store=session.store,
            new_thread=team.member_thread,
            record=lambda fact: self._record(run, fact),
            driven=lambda: session.holding,
        )
        if (run.id, run.woken) not in self._admitted:
            for admission in self._registry.admissions:
                await admission(context, expert.expert)
            self._admitted.add((run.id, run.woken))
        return expert, context

    async def workplace(self, context: RunContext) -> Workplace:
        return await self.persist(lambda: self._registry.workplace(context))

    def _public(self, run: Run, call_id: str | None) -> ToolContext:
        def show(text: str) -> None:
            if (now := self.running(run.id)) and call_id in now.calls:
                delta = Delta("progress", text, run.turn_id, run.thread_id, run.id, call_id)
                self.session.show(delta)

        def report(text: str) -> None:
            with suppress(RuntimeError):  # A thread may outlive the loop.
                self._loop.call_soon_threadsafe(show, text)

        return ToolContext(
            session_id=self.session.id,
            thread_id=run.thread_id,
            run_id=run.id,
            call_id=call_id or "",
            metadata=deepcopy(self.session.binding.metadata_at(self.session.state)),
            deps=self._registry.deps,
            _report=report,
        )

    async def _record(self, run: Run, fact: Observation) -> None:
        """Not fenced: what was observed is so, whoever drives the session by now."""
        observe = Observe(run.turn_id, run.thread_id, run.id, fact)
        with suppress(SessionNotFound, AppClosed, StorageError):
            await self.session.commit(observe)

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until storage is back."""
        clock, pause = self.session.clock, FIRST_PAUSE
        while True:
            try:
                return await attempt()
            except StorageError as error:
                if is_damage(error):
                    raise
                if pause == FIRST_PAUSE:
                    log.error("Session %s is waiting for storage: %s", self.session.id, error)
                await sleep_until(clock, clock.now() + pause)
                pause = min(pause * 2, LONGEST_PAUSE)
