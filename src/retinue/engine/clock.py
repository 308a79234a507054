"""Time, so that tests can replace it, and the ways of waiting that are built on it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Protocol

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
        self._waiters: dict[asyncio.Future[None], None] = {}

    def fire(self) -> None:
        for waiter in self._waiters:
            _wake(waiter)

    async def wait(self, clock: Clock, until: float | None = None) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = None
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


class Expired(Exception):
    """The time ran out. Not a `TimeoutError`, which the code being timed may raise by itself."""


@asynccontextmanager
async def expire_at(clock: Clock, deadline: Callable[[], float]) -> AsyncIterator[None]:
    """Cancel the block and raise `Expired` at a deadline, which may keep moving away."""

    cancel: Cancel

    def check() -> None:
        nonlocal cancel
        if clock.now() < deadline():
            cancel = clock.call_at(deadline(), check)
        else:
            timeout.reschedule(0)

    timeout = asyncio.timeout(None)
    cancel = clock.call_at(deadline(), check)
    try:
        async with timeout:
            yield
    except TimeoutError:
        if timeout.expired():
            raise Expired from None
        raise
    finally:
        cancel()
