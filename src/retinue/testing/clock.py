"""A clock that moves only when a test moves it."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from retinue.core.errors import InvalidInput
from retinue.engine.clock import Cancel


@dataclass(eq=False)
class _Timer:
    when: float
    callback: Callable[[], None]
    loop: asyncio.AbstractEventLoop
    cancelled: bool = False

    def fire(self) -> None:
        with suppress(RuntimeError):  # The clock may outlive the loop.
            self.loop.call_soon_threadsafe(self._run)

    def _run(self) -> None:
        if not self.cancelled:
            self.callback()


class ManualClock:
    """Pass it as `App(clock=...)`: deadlines, timeouts and retries then wait for `advance`.

    Apps may share one, and any thread may advance it. It begins at `start`, in seconds since the
    Unix epoch.
    """

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self._now = start
        self._timers: dict[_Timer, None] = {}
        self._lock = threading.Lock()

    def now(self) -> float:
        """Seconds since the Unix epoch."""
        return self._now

    def advance(self, seconds: float) -> None:
        """Move on. What falls due starts, earliest first, when its event loop next runs."""
        if not (isinstance(seconds, int | float) and 0 <= seconds < inf):
            raise InvalidInput(f"A clock advances by 0 or more seconds, not {seconds!r:.80}.")
        self._move(lambda now: now + seconds)

    def advance_to(self, when: float) -> None:
        """As `advance`, to a time in seconds since the Unix epoch. It never goes back."""
        self._move(lambda now: max(now, when))

    def next_timer(self) -> float:
        """The earliest time that anything is waiting for, or infinity."""
        with self._lock:
            return min((timer.when for timer in self._timers), default=inf)

    def _move(self, to: Callable[[float], float]) -> None:
        with self._lock:
            self._now = to(self._now)
            due = [timer for timer in self._timers if timer.when <= self._now]
            for timer in sorted(due, key=lambda timer: timer.when):
                del self._timers[timer]
                timer.fire()

    def call_at(self, when: float, callback: Callable[[], None]) -> Cancel:
        """Call back on the running event loop once the clock has reached `when`."""
        timer = _Timer(when, callback, asyncio.get_running_loop())
        with self._lock:
            if when <= self._now:
                timer.fire()
            else:
                self._timers[timer] = None

        def cancel() -> None:
            with self._lock:
                timer.cancelled = True
                self._timers.pop(timer, None)

        return cancel
