"""The owner of an app's tasks. A `TaskGroup` would tie the app to the task that opened it."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Tasks:
    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], None] = {}
        # One caller's context variables must not leak into work that goes on for all callers.
        self._context = contextvars.copy_context()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, context=self._context.copy())
        self._running[task] = None
        task.add_done_callback(self._running.pop)
        return task

    async def finish(self, timeout: float | None = None) -> None:
        """Wait for the tasks that are running now."""
        if self._running:
            await asyncio.wait(list(self._running), timeout=timeout)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()
