"""The engine, as a runtime sees it once it has opened its step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from retinue.core import commands as c
from retinue.core.content import CallOutcome, Text, Thinking, ToolCall, ToolResult
from retinue.core.errors import AppClosed, SessionNotFound
from retinue.core.rules.hooks import veto
from retinue.core.state import Run, Started
from retinue.core.status import Status
from retinue.engine.driver import Driver
from retinue.engine.experts.loaded import LoadedExpert
from retinue.engine.hooks.calls import Returned, after_tool, plan_call
from retinue.engine.hooks.requests import after_model
from retinue.store.ids import new_id
from retinue.tools.bound import RunContext
from retinue.tools.toolbox import Toolbox


class OpenedStep:
    """It only commits and waits. Our tools run where they always do: in the run loop."""

    def __init__(
        self, driver: Driver, run: Run, expert: LoadedExpert, toolbox: Toolbox, context: RunContext
    ) -> None:
        self._driver, self.expert, self._toolbox, self.context = driver, expert, toolbox, context
        self._at = run.id, run.step
        self._waits = 0
        self._waited_until = 0.0

    @property
    def kept_waiting_until(self) -> float:
        """A runtime that is waiting for us is not stalled."""
        return self._driver.session.clock.now() if self._waits else self._waited_until

    @property
    def stopped(self) -> bool:
        return self._driver.session.state.at_step(*self._at) is None

    async def open(self) -> None:
        await self._commit(c.RecordOpening(*self._at))
        await self._until(lambda run: run.in_step)

    async def call(self, said: Sequence[Text | Thinking], call: ToolCall, opaque: str) -> str:
        call, expert, driver = replace(call, id=new_id("call", 16)), self.expert, self._driver
        context, plan = self.context.of_call(call.id), None
        with self._waiting():
            parts, rulings = await after_model(expert.hooks, self.context.public, (*said, call))
            if not call.observed and not veto(rulings):
                plan = await driver.persist(
                    partial(plan_call, expert.hooks, self._toolbox, call, context, driver.limits)
                )
        kept = tuple(part for part in parts if isinstance(part, Text | Thinking))
        model = expert.runtime.name
        await self._commit(
            c.RecordCall(*self._at, kept, call, plan, expert.role, model, opaque, rulings)
        )
        return call.id

    async def result(self, call_id: str) -> ToolResult:
        await self._until(lambda run: call_id not in run.calls and run.status is not Status.READY)
        parts = (part for m in reversed(self.context.transcript.messages) for part in m.parts)
        return next(p for p in parts if isinstance(p, ToolResult) and p.call_id == call_id)

    async def ask(self, call: ToolCall) -> None:
        await self._commit(c.AskApproval(*self._at, call))

    async def allowed(self, call_id: str) -> bool:
        run = await self._until(
            lambda run: call_id not in run.calls or isinstance(run.calls[call_id], Started)
        )
        with self._waiting():
            return call_id in run.calls and await self._driver.admit(run, call_id) is not None

    async def finish(self, call_id: str, text: str, outcome: CallOutcome) -> None:
        run = self._driver.session.state.at_step(*self._at)
        result = Returned((Text(text),), outcome)
        rulings: c.Rulings = ()
        if run and (held := run.calls.get(call_id)):
            context = self.context.of_call(call_id).public
            with self._waiting():
                result, rulings = await after_tool(
                    self.expert.hooks, self._toolbox, held.call, context, result
                )
        await self._commit(c.EndCall(*self._at, call_id, result.content, result.outcome, rulings))

    async def abandon(self, call_id: str) -> None:
        await self._commit(c.EndCall(*self._at, call_id))

    async def close(self) -> None:
        """Leave the run as a reply expects to find it: running, with a result for every call."""
        with self._waiting(), suppress(SessionNotFound, AppClosed):
            # A call that was cancelled in mid-commit may still land.
            await self._driver.persist(self._driver.session.refresh)
        for call_id in (await self._until(lambda run: True)).calls:
            await self.abandon(call_id)
        await self._until(lambda run: not run.calls and run.status is Status.RUNNING)

    async def _commit(self, command: c.OpenStepCommand) -> None:
        with self._waiting():
            await self._driver.commit(command)

    async def _until(self, ready: Callable[[Run], bool]) -> Run:
        """Once the step is over this never returns: the run loop is about to cancel it."""
        session = self._driver.session
        with self._waiting():
            while True:
                run = session.state.at_step(*self._at) if self._driver.holds else None
                if run is not None and ready(run):
                    return run
                await session.feed.committed.wait(session.clock)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            self._waited_until = self._driver.session.clock.now()
