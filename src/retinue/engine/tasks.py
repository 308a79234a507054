"""The owner of an app's tasks. A `TaskGroup` would tie the app to the task that opened it."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


class Tasks:
    def __init__(self) -> None:
        self.started = 0
        self._running: dict[asyncio.Future[Any], None] = {}
        # One caller's context variables must not leak into work that goes on for all callers.
        self._context = contextvars.copy_context()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, context=self._context.copy())
        self.started += 1
        self._running[task] = None
        task.add_done_callback(self._ended)
        return task

    def start_shielded(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Cancelling the outcome does not cancel the work.

        Unlike `asyncio.shield`, it wakes its caller without another round of the event loop, and
        is silent about an error that nobody waits for.
        """
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.start(_report(work, outcome))
        return outcome

    async def run_here(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do work in the caller's task, which is quicker than in its own, and count it as one of
        these. If the caller is cancelled it begins again in its own, so it must be safe to repeat.
        """
        running = asyncio.get_running_loop().create_future()
        self.started += 1
        self._running[running] = None
        try:
            return await work()
        except asyncio.CancelledError:
            self.start_shielded(work()).cancel()
            raise
        finally:
            del self._running[running]
            running.cancel()

    async def finish(self, timeout: float | None = None) -> None:
        """Wait for the tasks that are running now."""
        if self._running:
            await asyncio.wait(list(self._running), timeout=timeout)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        """Loops are supervised, and the reconciler makes up for any other task that fails."""
        del self._running[task]
        if not task.cancelled() and (fault := task.exception()):
            log.error("A background task failed", exc_info=fault)


async def _report(work: Coroutine[Any, Any, T], outcome: asyncio.Future[T]) -> None:
    try:
        result = await work
        if not outcome.cancelled():
            outcome.set_result(result)
    except Exception as error:
        if not outcome.cancelled():
            outcome.set_exception(error)
    finally:
        outcome.cancel()  # Unless it is done: the work itself was cancelled.
