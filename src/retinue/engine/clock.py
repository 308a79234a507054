"""Time, so that tests can replace it, and the ways of waiting that are built on it."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

Cancel = Callable[[], object]


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the Unix epoch."""

    def call_at(self, when: float, callback: Callable[[], None]) -> Cancel:
        """Call back on the running event loop, at or after `when`."""


class SystemClock:
    def now(self) -> float:
        return time.time()

    def call_at(self, when: float, callback: Callable[[], None]) -> Cancel:
        return asyncio.get_running_loop().call_later(when - time.time(), callback).cancel


class Signal:
    """Wakes whoever is waiting now. It remembers nothing: check your condition, then wait."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], Callable[[], object] | None] = {}

    def fire(self) -> None:
        for waiter, only_if in self._waiters.items():
            if only_if is None or only_if():
                _wake(waiter)

    async def wait(
        self, clock: Clock, until: float | None = None, only_if: Callable[[], object] | None = None
    ) -> None:
        """`only_if` is asked by whoever fires, which costs less than waking to ask."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = only_if
        cancel = None if until is None else clock.call_at(until, lambda: _wake(waiter))
        try:
            await waiter
        finally:
            del self._waiters[waiter]
            if cancel is not None:
                cancel()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


async def sleep_until(clock: Clock, when: float) -> None:
    while clock.now() < when:
        await Signal().wait(clock, when)


async def back_off(clock: Clock, failures: int, first: float, longest: float) -> None:
    """Pause after so many failures in a row: twice as long for each, up to `longest`."""
    await sleep_until(clock, clock.now() + min(first * 2 ** min(failures - 1, 16), longest))


class Expired(Exception):
    """The time ran out. Not a `TimeoutError`, which the code being timed may raise by itself."""


class Expiry:
    """Cancels its block and raises `Expired` at a deadline, which may keep moving away."""

    def __init__(self, clock: Clock, deadline: Callable[[], float]) -> None:
        self._clock = clock
        self._deadline = deadline
        self._timeout = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._cancel = self._clock.call_at(self._deadline(), self._check)

    async def __aexit__(self, *exception: Any) -> None:
        self._cancel()
        try:
            await self._timeout.__aexit__(*exception)
        except TimeoutError:
            raise Expired from None

    def _check(self) -> None:
        if self._clock.now() < (deadline := self._deadline()):
            self._cancel = self._clock.call_at(deadline, self._check)
        else:
            self._timeout.reschedule(0)
