"""One run of a flow in this process: its function, kept in step with its journal."""

import asyncio
import heapq
import logging
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from inspect import Signature
from itertools import islice
from typing import Any

from retinue.core.commands import Answered, RecordResult
from retinue.core.content import ToolResult, storable, text_of
from retinue.core.errors import OperationFailed
from retinue.core.facts import CallFinished, Fact, Failure
from retinue.core.limits import Limits
from retinue.definitions.flows import Flow, FlowRuntime, Request
from retinue.definitions.hooks import Parts
from retinue.definitions.tools import ToolContext
from retinue.engine.experts.loaded import LoadedExpert, LoadedTeam
from retinue.engine.flows import values
from retinue.engine.flows.coroutines import Coroutines, Task
from retinue.engine.flows.journal import Entry, Journal, digest_of
from retinue.engine.flows.operations import Described, describe
from retinue.engine.flows.values import Mistake
from retinue.tools.user_code import describe as describe_error

log = logging.getLogger(__name__)

RESULTS_AT_A_TIME = 200  # between which a replay lets other work run


class Execution:
    """Results reach the function one at a time, in the log's order, so a replay repeats the run."""

    def __init__(
        self,
        journal: Journal,
        expert: LoadedExpert,
        team: LoadedTeam,
        context: ToolContext,
        limits: Limits,
    ) -> None:
        assert isinstance(expert.runtime, FlowRuntime)
        self.journal, self.expert = journal, expert
        self.most_steps = expert.runtime.most_steps
        self.closed = False
        self.end: Answered | Failure | None = None
        self.unconfirmed: str | None = None  # a call whose result it has read ahead of the log
        self._runtime, self._team, self._limits = expert.runtime, team, limits
        self._used: set[str] = set()
        self._wanted: dict[str, tuple[Task, Described]] = {}
        self._readable: list[tuple[int, str]] = []  # a heap of the wanted that have results
        self._unbegun: dict[str, deque[str]] = {}  # by kind. Some may have been begun since.
        self._unwanted: set[str] = set()  # the ids of open calls that the function has stopped
        self._coroutines = Coroutines(journal.began_at or 0, self._want, self._drop)
        self._root = self._coroutines.start(self._call(Flow(self._coroutines, context)))

    def add(self, fact: Fact) -> None:
        self.journal.add(fact)
        if type(fact) is CallFinished and fact.result.call_id == self.unconfirmed:
            self.unconfirmed = None

    def close(self) -> None:
        """It has been replaced, or its run has ended. Whoever still has it must ask it nothing."""
        self.closed = True
        self._coroutines.close()

    async def catch_up(self) -> None:
        """Afterwards the function has read every result that it can, or has ended."""
        while self._is_behind():
            _outside_any_task(self._read_some)
            if self._is_behind():
                await asyncio.sleep(0)

    def read_ahead(self, record: RecordResult, at: float) -> bool:
        """Take a result that is about to be committed. Says whether it could."""
        if self.closed or (entry := self.journal.open.get(record.call_id)) is None:
            return False
        self.unconfirmed = record.call_id
        result = ToolResult(entry.call_id, entry.target, record.content, record.outcome)
        self.journal.finish(entry, result, at)
        return True

    def wanted(self, call_id: str) -> Described | None:
        entry = self.journal.open.get(call_id)
        return pair[1] if entry and (pair := self._wanted.get(entry.key)) else None

    def earlier_attempt(self, run: Described) -> str | None:
        """The run of the same key, expert and task that failed or was stopped."""
        old = self.journal.abandoned.get(run.key)
        same = old and (old.target, old.arguments) == (run.target, digest_of(run.arguments_json))
        return old.run_id if old and same else None

    def to_stop(self) -> tuple[str, ...]:
        if not self._unwanted:
            return ()
        self._unwanted &= self.journal.open.keys()
        return tuple(sorted(self._unwanted))

    def to_begin(self, kind: str, most: int) -> list[Described]:
        """They stay until the journal has them, since a commit may come to nothing."""
        if not (queue := self._unbegun.get(kind)):
            return []
        while queue and not self._is_unbegun(queue[0]):
            queue.popleft()
        keys = islice(filter(self._is_unbegun, queue), max(most, 0))
        return [self._wanted[key][1] for key in keys]

    def _is_behind(self) -> bool:
        pending = self._readable or self.journal.moved or self._coroutines.ready
        return bool(pending) and self.end is None and not self.closed

    def _is_unbegun(self, key: str) -> bool:
        return key in self._wanted and key not in self.journal.entries

    def _read_some(self) -> None:
        try:
            self._note_moves()
            for _ in range(RESULTS_AT_A_TIME):
                if self.end is None:
                    self._coroutines.run()
                    self.end = self._ending() if self._root.done else None
                if self.end is not None or not self._readable:
                    return
                self._read(heapq.heappop(self._readable)[1])
        except Mistake as mistake:
            self.end = mistake.failure

    def _note_moves(self) -> None:
        moved, self.journal.moved = self.journal.moved, []
        for entry in moved:
            if pair := self._wanted.get(entry.key):
                self._match(pair[1])

    def _read(self, key: str) -> None:
        if (pair := self._wanted.pop(key, None)) is None:
            return
        (task, described), entry = pair, self.journal.entries[key]
        result, entry.result = entry.result, None
        assert result is not None
        self._coroutines.now = max(self._coroutines.now, entry.at)
        try:
            self._coroutines.resume(task, described.value_of(result))
        except OperationFailed as failure:
            self._coroutines.resume(task, error=failure)

    def _want(self, task: Task, key: str, request: Request) -> None:
        described = describe(key, request, self.expert, self._team, self._limits)
        if key in self._used:
            raise Mistake(
                f"The key {key!r} is used twice. Give each operation its own, such as "
                'f"judge {attempt}" in a loop.'
            )
        self._used.add(key)
        self._wanted[key] = task, described
        self._match(described)

    def _match(self, new: Described) -> None:
        """Hold what the function wants against what the journal has under its key."""
        if (entry := self.journal.entries.get(new.key)) is None:
            self._unbegun.setdefault(new.kind, deque()).append(new.key)
            return
        _check_same(entry, new)
        if entry.order is not None:
            heapq.heappush(self._readable, (entry.order, entry.key))

    def _drop(self, key: str) -> None:
        del self._wanted[key]
        if (entry := self.journal.entries.get(key)) and entry.order is None:
            self._unwanted.add(entry.call_id)

    async def _call(self, flow: Flow[Any]) -> Any:
        kind, prompt = self._runtime.prompt_type, self.journal.prompt
        if kind is Signature.empty:
            return await self._runtime.function(flow)
        if kind is Parts or kind is str:
            given = Parts(prompt) if kind is Parts else text_of(prompt)
            return await self._runtime.function(flow, given)
        try:
            given = values.load(text_of(prompt), kind)
        except ValueError as error:
            why = f"The prompt is not what the flow {self.expert.expert.id} takes. {error}."
            raise Mistake(why, "invalid_input") from None
        return await self._runtime.function(flow, given)

    def _ending(self) -> Answered | Failure:
        id, value, kind = self.expert.expert.id, self._root.value, self._runtime.answer_type
        match error := self._root.error:
            case Mistake():
                return error.failure
            case OperationFailed():
                return Failure(error.code, storable(str(error)))
            case BaseException():
                log.info("The flow %s failed", id, exc_info=error)
                return Failure("flow_failed", f"The flow {id} raised {describe_error(error)}")
        if isinstance(value, str) and (kind is str or (kind is Any and values.is_prose(value))):
            return Answered(storable(value), structured=False)
        try:
            text = values.dump(value)
            values.check_kept(value, text, values.load(text, kind))
        except (ValueError, RecursionError) as problem:
            why = f"The flow {id} must return JSON of its annotated type ({problem})."
            return Failure("flow_invalid", storable(why))
        return Answered(text, structured=True)


def _outside_any_task(work: Callable[[], None]) -> None:
    """So that a flow's `asyncio.timeout` or task group fails, and cancels no task of the engine.

    Despite their names, asyncio documents these two functions, under "Extending".
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    asyncio._leave_task(loop, task)
    try:
        copy_context().run(work)
    finally:
        asyncio._enter_task(loop, task)


def _check_same(stored: Entry, new: Described) -> None:
    if stored.kind != new.kind:
        raise values.changed(new.key, f"was a {stored.kind}, and is now a {new.kind}")
    if stored.target != new.target:
        raise values.changed(new.key, f"was {stored.target}, and is now {new.target}")
    if stored.arguments != digest_of(new.arguments_json):
        raise values.changed(new.key, "now has other arguments")
