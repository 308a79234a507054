"""An event loop on a thread of its own, which other threads call into."""

import asyncio
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import TypeVar
from weakref import WeakSet

from retinue.core.errors import AppClosed, Refused
from retinue.engine.tasks import Tasks
from retinue.store.forks import Origin
from retinue.threads import new_event_loop

R = TypeVar("R")

LONGEST_WAIT_TO_FORK = 2.0  # seconds, for a loop that a tool is blocking


class Loop:
    def __init__(self) -> None:
        self.origin = Origin()
        self._loop = new_event_loop()
        self._calls = Tasks()
        self._stopping = asyncio.Event()
        self._admitting = threading.Lock()
        self._stopped = False
        # A daemon, so that an app that nobody closed cannot keep the process from exiting.
        self._thread = threading.Thread(target=self._run, name="retinue-loop", daemon=True)
        self._thread.start()
        _loops.add(self)

    def call(self, work: Callable[[], Awaitable[R]]) -> R:
        """Wait for the work. Whatever ends the wait, such as Ctrl-C, cancels it."""
        self.check_caller()

        async def owned() -> R:
            return await work()

        async def awaited() -> R:
            return await self._calls.start(owned())

        with self._admitting:
            if self._stopped:
                raise not_open()
            outcome: Future[R] = asyncio.run_coroutine_threadsafe(awaited(), self._loop)
        try:
            return outcome.result()
        except CancelledError:
            raise not_open() from None
        finally:
            outcome.cancel()

    def check_caller(self) -> None:
        self.origin.check()
        if threading.current_thread() is self._thread:
            raise Refused(
                "An async tool cannot call the blocking app that runs it: each would wait for the "
                "other. Make the tool a plain function.",
                code="would_deadlock",
            )

    def stop(self) -> None:
        """Take no more calls, and let those that were cancelled finish cleaning up."""
        with self._admitting:
            if not self._stopped:
                self._stopped = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def pause(self) -> Callable[[], None]:
        """Hold its thread between two callbacks, until the function that this returns is called."""
        paused, resumed = threading.Event(), threading.Event()

        def wait() -> None:
            paused.set()
            resumed.wait()

        if self.origin.is_here and threading.current_thread() is not self._thread:
            with suppress(RuntimeError):  # It has closed.
                self._loop.call_soon_threadsafe(wait)
                paused.wait(LONGEST_WAIT_TO_FORK)
        return resumed.set

    def _run(self) -> None:
        async def serve() -> None:
            await self._stopping.wait()
            await self._calls.finish()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())


def not_open() -> AppClosed:
    return AppClosed("The app is not open. Use `with App(...) as app`.")


_loops: WeakSet[Loop] = WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """A lock that a loop held at that moment, in any library, would stay held in the child."""
    _forking.paused = [loop.pause() for loop in list(_loops)]


def _after_fork() -> None:
    for resume in getattr(_forking, "paused", ()):
        resume()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)
