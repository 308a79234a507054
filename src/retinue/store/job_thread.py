"""A thread that does one job at a time for an event loop.

Handing a job over and back takes a third less time than with a `ThreadPoolExecutor`, and a turn
waits for that at each of its commits.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

Answer = Callable[[Any, Exception | None], None]
"""Called on the loop with what a job returned, or with what it raised."""

_Job = tuple[asyncio.AbstractEventLoop, Answer, Callable[..., Any], tuple[object, ...]]


class JobThread:
    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        # A daemon, so that an app that nobody closed cannot keep the process from exiting.
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def run(self, job: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        outcome = asyncio.get_running_loop().create_future()
        self._jobs.put((outcome.get_loop(), partial(settle, outcome), job, arguments))
        return outcome

    def submit(self, answer: Answer, job: Callable[..., Any], *arguments: object) -> None:
        """Its answer comes a round of the event loop sooner than a future's would."""
        self._jobs.put((asyncio.get_running_loop(), answer, job, arguments))

    def stop(self) -> None:
        """Blocks until the jobs so far are done."""
        self._jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            _do(*job)
            del job  # Its arguments may be large, and the next may be long in coming.


def _do(
    loop: asyncio.AbstractEventLoop,
    answer: Answer,
    job: Callable[..., Any],
    arguments: tuple[object, ...],
) -> None:
    value, error = None, None
    try:
        value = job(*arguments)
    except Exception as raised:
        error = raised
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(answer, value, error)


def settle(outcome: asyncio.Future[Any], value: object, error: Exception | None) -> None:
    if outcome.cancelled():
        return
    if error is None:
        outcome.set_result(value)
    else:
        outcome.set_exception(error)
