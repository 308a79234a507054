"""A thread that does one job at a time for an event loop.

Handing a job over and back takes a third less time than with a `ThreadPoolExecutor`, and a turn
waits for that at each of its commits.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_Job = tuple[asyncio.Future[Any], Callable[..., Any], tuple[object, ...]]


class JobThread:
    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        # A daemon, so that an app that nobody closed cannot keep the process from exiting.
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def run(self, job: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        outcome = asyncio.get_running_loop().create_future()
        self._jobs.put((outcome, job, arguments))
        return outcome

    def stop(self) -> None:
        """Blocks until the jobs so far are done."""
        self._jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            _do(*job)
            del job  # Its arguments may be large, and the next may be long in coming.


def _do(outcome: asyncio.Future[T], job: Callable[..., T], arguments: tuple[object, ...]) -> None:
    try:
        report: tuple[Callable[[Any], None], object] = outcome.set_result, job(*arguments)
    except Exception as error:
        report = outcome.set_exception, error
    with suppress(RuntimeError):  # The loop has closed.
        outcome.get_loop().call_soon_threadsafe(_settle, outcome, *report)


def _settle(outcome: asyncio.Future[Any], settle: Callable[[Any], None], value: object) -> None:
    if not outcome.cancelled():
        settle(value)
