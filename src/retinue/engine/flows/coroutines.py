"""A flow's coroutines, run by hand. Only a result moves them, so a replay takes the same course."""

from asyncio import CancelledError, isfuture
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import CORO_CREATED, getcoroutinestate, isawaitable
from typing import Any, Literal

from retinue.definitions.flows import Request
from retinue.engine.flows.values import Mistake

_Until = Literal["all", "failure", "first"]


@dataclass(eq=False, slots=True)
class Wait:
    """What a coroutine yields: an operation, or other coroutines to run and join."""

    owner: "Coroutines"
    key: str = ""
    request: Request | None = None
    parts: Sequence[Awaitable[Any]] = ()
    until: _Until = "all"
    tasks: list["Task"] = field(default_factory=list)
    unfinished: int = 0
    decider: "Task | None" = None  # the one whose end has stopped the others
    cancelled: bool = False

    def __await__(self) -> Generator["Wait", Any, Any]:
        if not self.owner.running:
            raise RuntimeError("Only a flow's own function can await its operations.")
        return (yield self)


@dataclass(eq=False, slots=True)
class Task:
    coroutine: Coroutine[Any, Any, Any]
    parent: "Task | None"
    waiting: Wait | None = None
    last_key: str | None = None
    done: bool = False
    value: Any = None
    error: BaseException | None = None
    stopping: bool = False  # It is to be cancelled when it next runs.


class Coroutines:
    """It calls `wanted` when a task awaits an operation, and `unwanted` if that task is stopped."""

    def __init__(
        self,
        now: float,
        wanted: Callable[[Task, str, Request], None],
        unwanted: Callable[[str], None],
    ) -> None:
        self.now = now
        self.running = False
        self._wanted, self._unwanted = wanted, unwanted
        self._ready: deque[tuple[Task, Any, BaseException | None]] = deque()
        self._alive: dict[Task, None] = {}

    @property
    def ready(self) -> bool:
        return bool(self._ready)

    def perform(self, key: str, request: Request) -> Wait:
        return Wait(self, key, request)

    def join(self, parts: Sequence[Awaitable[Any]], until: _Until) -> Wait:
        return Wait(self, parts=parts, until=until)

    def start(self, awaitable: Awaitable[Any], parent: Task | None = None) -> Task:
        task = Task(_awaiting(awaitable), parent)
        self._alive[task] = None
        self.resume(task)
        return task

    def resume(self, task: Task, value: Any = None, error: BaseException | None = None) -> None:
        task.waiting = None
        self._ready.append((task, value, error))

    def run(self) -> None:
        """Until every task waits or has ended. Raises `Mistake`."""
        self.running = True
        try:
            while self._ready:
                self._step(*self._ready.popleft())
        finally:
            self.running = False

    def close(self) -> None:
        """Nothing that a `finally` awaits now is done."""
        for task in reversed(self._alive):
            with suppress(Exception):
                task.coroutine.close()
        self._alive.clear()

    def _step(self, task: Task, value: Any, error: BaseException | None) -> None:
        if task.stopping:
            task.stopping = False
            if getcoroutinestate(task.coroutine) != CORO_CREATED:
                error = CancelledError()
            else:  # Had it run, it might have begun an operation.
                task.coroutine.close()
                return self._ended(task, None, CancelledError())
        try:
            yielded = task.coroutine.throw(error) if error else task.coroutine.send(value)
        except StopIteration as returned:
            return self._ended(task, returned.value, None)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            return self._ended(task, None, raised)
        if not isinstance(yielded, Wait) or yielded.owner is not self:
            raise _foreign(yielded, task)
        task.waiting = yielded
        if yielded.request is None:
            return self._fork(task, yielded)
        task.last_key = yielded.key
        return self._wanted(task, yielded.key, yielded.request)

    def _fork(self, task: Task, join: Wait) -> None:
        if not all(map(isawaitable, join.parts)) or not (join.parts or join.until != "first"):
            raise Mistake(
                f"Give flow.gather and flow.first operations or coroutines{_after(task)}, each as "
                "an argument of its own. Unpack a list with *."
            )
        join.tasks = [self.start(part, task) for part in join.parts]
        join.unfinished = len(join.tasks)
        if not join.tasks:
            self.resume(task, [])

    def _ended(self, task: Task, value: Any, error: BaseException | None) -> None:
        task.done, task.value, task.error = True, value, error
        del self._alive[task]
        if (parent := task.parent) is None:
            return
        join = parent.waiting
        assert join is not None
        join.unfinished -= 1
        decisive = join.until == "first" or (join.until == "failure" and error is not None)
        if decisive and join.decider is None and not join.cancelled:
            join.decider = task
            for other in join.tasks:
                self._cancel(other)
        if join.unfinished:
            return
        if join.cancelled:
            self.resume(parent, error=CancelledError())
        elif join.decider:
            self.resume(parent, join.decider.value, join.decider.error)
        else:
            self.resume(parent, [each.error or each.value for each in join.tasks])

    def _cancel(self, task: Task) -> None:
        if task.done:
            return
        if (wait := task.waiting) is None:
            task.stopping = True
        elif wait.request is not None:
            self._unwanted(wait.key)
            self.resume(task, error=CancelledError())
        else:
            wait.cancelled = True
            for each in wait.tasks if wait.decider is None else ():
                self._cancel(each)


def _awaiting(awaitable: Awaitable[Any]) -> Coroutine[Any, Any, Any]:
    async def awaited() -> Any:
        return await awaitable

    return awaitable if isinstance(awaitable, Coroutine) else awaited()


def _foreign(yielded: object, task: Task) -> Mistake:
    if isfuture(yielded):
        yielded.cancel()
    return Mistake(
        f"The flow awaited something that is not one of its operations{_after(task)}, which a "
        "restart could not repeat. Put that in a function for flow.step, or use flow.sleep, "
        "flow.gather or flow.first."
    )


def _after(task: Task) -> str:
    return f", after {task.last_key!r}" if task.last_key else ""
