"""Waking the parked runs whose turn has come, and noting those that do not turn up."""

import asyncio
from collections.abc import Callable, Collection
from typing import Literal, Protocol

from retinue.core.commands import Unpark
from retinue.core.errors import RetinueError, SessionNotFound
from retinue.engine.clock import Clock, sleep_until
from retinue.engine.live import LiveSession
from retinue.store.model_queue import RunKey

WAKE_TIMEOUT = 3.0  # seconds for which a woken run may hold up the others
RETRY = 0.1

NoShow = Literal["ended", "absent"]


class Sessions(Protocol):
    """The engine, as the limiter sees it."""

    async def session(self, session_id: str) -> LiveSession: ...

    def may_drive(self, session_id: str, route: str) -> bool: ...


class Waker:
    def __init__(self, sessions: Sessions, clock: Clock, on_no_show: Callable[[], None]) -> None:
        self.no_shows: dict[RunKey, NoShow] = {}
        self._sessions = sessions
        self._clock = clock
        self._on_no_show = on_no_show
        self._expected: dict[RunKey, asyncio.Task[None]] = {}

    def expect(self, runs: Collection[RunKey], tasks: asyncio.TaskGroup) -> None:
        """Wake these, unless that has been done, and stop expecting any other."""
        for run in self._expected.keys() - runs:
            self._expected.pop(run).cancel()
        for run in runs:
            if run not in self._expected:
                self._expected[run] = tasks.create_task(self._await(run))

    def forget(self, run: RunKey) -> None:
        self.no_shows.pop(run, None)
        if task := self._expected.pop(run, None):
            task.cancel()

    async def _await(self, run: RunKey) -> None:
        try:
            self.no_shows[run] = await self._wake(*run)
        except RetinueError as error:
            self.no_shows[run] = "ended" if isinstance(error, SessionNotFound) else "absent"
        self._on_no_show()

    async def _wake(self, session_id: str, run_id: str) -> NoShow:
        """Cancelled when the run comes, so it returns only if the run does not."""
        clock, session = self._clock, await self._sessions.session(session_id)
        deadline = clock.now() + WAKE_TIMEOUT
        while not await session.commit(Unpark(run_id)) and clock.now() < deadline:
            if all(run.id != run_id for run in session.state.active()):
                return "ended"
            if not self._sessions.may_drive(session_id, session.binding.route):
                break
            await sleep_until(clock, clock.now() + RETRY)  # It may be about to park.
        if self._sessions.may_drive(session_id, session.binding.route):
            await sleep_until(clock, deadline)
        return "absent"
