"""Makes sure that what is due gets driven, whoever committed it and whoever has died since."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from math import inf

from retinue.core.errors import RetinueError
from retinue.engine.clock import Clock, Signal

log = logging.getLogger(__name__)

INTERVAL = 2.0


class Reconciler:
    """Runs `reconcile` at once, when nudged, at the time that it returns, and every few seconds."""

    def __init__(
        self,
        clock: Clock,
        reconcile: Callable[[], Awaitable[float | None]],
        purpose: str = "look for work",
        interval: float = INTERVAL,
    ) -> None:
        self._purpose = purpose
        self._interval = interval
        self._clock = clock
        self._reconcile = reconcile
        self._next_pass = -inf
        self._nudged = Signal()

    def nudge(self, at: float = -inf) -> None:
        if at < self._next_pass:
            self._next_pass = at
            self._nudged.fire()

    async def run(self) -> None:
        while True:
            while self._clock.now() < self._next_pass:
                await self._nudged.wait(self._clock, until=self._next_pass)
            self._next_pass = self._clock.now() + self._interval
            try:
                if (wake_at := await self._reconcile()) is not None:
                    self.nudge(wake_at)
            except RetinueError as error:
                log.warning("Could not %s: %s", self._purpose, error)
            except Exception:
                log.exception("Could not %s", self._purpose)
            await asyncio.sleep(0)
