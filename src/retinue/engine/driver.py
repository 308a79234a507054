"""This process's hold on one session, for one epoch."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from retinue.core.commands import Command
from retinue.core.errors import AppClosed, SessionNotFound, StorageError
from retinue.core.limits import Limits
from retinue.core.state import Run
from retinue.core.transcript import Transcript
from retinue.definitions.tools import ToolContext
from retinue.engine.clock import sleep_until
from retinue.engine.lineup import Lineup, ReadyExpert
from retinue.engine.live import Fenced, LiveSession
from retinue.tools.offer import Site

log = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0


class Driver:
    def __init__(self, session: LiveSession, lineup: Lineup, limits: Limits, deps: Any) -> None:
        self.session = session
        self.limits = limits
        self._lineup = lineup
        self._deps = deps
        self._epoch = session.hold.epoch

    @property
    def holds(self) -> bool:
        return self.session.holding and self.session.epoch == self._epoch

    def running(self, run_id: str) -> Run | None:
        return self.session.state.running(run_id) if self.holds else None

    def expert_of(self, run: Run) -> ReadyExpert | None:
        """None if a deploy has taken the run's expert out of the team."""
        return self._lineup.members.get(run.expert_id) if run.parent_id else self._lineup.root

    async def commit(self, command: Command) -> None:
        """Commit an outcome, however long storage is out, or drop it if the session is lost."""
        with suppress(Fenced, SessionNotFound, AppClosed):
            await self._persist(lambda: self.session.commit(command, epoch=self._epoch))

    async def transcript(self, run: Run) -> Transcript:
        return await self._persist(lambda: self.session.transcript(run.thread_id))

    def site(
        self,
        run: Run,
        transcript: Transcript,
        call_id: str = "",
        report: Callable[[str], None] | None = None,
    ) -> Site:
        context = ToolContext(
            session_id=self.session.id,
            thread_id=run.thread_id,
            run_id=run.id,
            call_id=call_id,
            metadata=self.session.binding.metadata,
            deps=self._deps,
            _report=report,
        )
        return Site(context, transcript, self.session.store, self._lineup.member_thread)

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        clock, pause = self.session.clock, FIRST_PAUSE
        while True:
            try:
                return await attempt()
            except StorageError as error:
                if pause == FIRST_PAUSE:
                    log.error("Session %s is waiting for storage: %s", self.session.id, error)
                await sleep_until(clock, clock.now() + pause)
                pause = min(pause * 2, LONGEST_PAUSE)
