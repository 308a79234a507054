"""`Turn`: one prompt, and all the work that it led to."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from math import isnan
from typing import TYPE_CHECKING, Any, Generic, Literal, cast

from retinue.core.commands import Interrupt
from retinue.core.errors import InvalidInput, TurnFailed, TurnInterrupted
from retinue.core.facts import Evaluated, RunEnded
from retinue.core.output import OutputItem
from retinue.core.rules.scheduling import has_work
from retinue.core.run_tree import RunNode, turn_usage
from retinue.core.scope import Scope
from retinue.core.serialisable import Serialisable
from retinue.core.state import State, TurnState
from retinue.core.status import Delivery, Status
from retinue.core.usage import Usage
from retinue.definitions.expert import Output
from retinue.engine.following import wait_until
from retinue.engine.live import LiveSession
from retinue.service import commands
from retinue.service.history import accept_scope
from retinue.service.session import SessionService
from retinue.service.tenancy import Tenancy
from retinue.store.index import RunEntry
from retinue.views.requests import SentRequest

if TYPE_CHECKING:
    from retinue.engine.experts.structure import Structure


class Turn(Serialisable, Generic[Output]):
    """A handle on a turn. The turn goes on whether or not anyone holds one."""

    def __init__(
        self, tenancy: Tenancy, session_id: str, entry: RunEntry, structure: "Structure | None"
    ) -> None:
        self._structure = structure
        self._tenancy = tenancy
        self._opened = entry.opened
        self.id = entry.id
        self.request_id = entry.request_id or ""
        self.session_id = session_id

    def __repr__(self) -> str:
        return f"<Turn {self.id} in {self.session_id}>"

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((name, getattr(self, name)) for name in ("id", "request_id", "session_id"))

    async def get_status(self) -> Status:
        """Its root run's status, but `awaiting` whenever only a ticket can move it."""
        return await (await self._current()).turn_status(self.id)

    async def subscribe_output(self, scope: Scope | None = None) -> AsyncGenerator[OutputItem]:
        """What the turn produces, from its start to its end: by default, on the root thread.

        What is already committed comes as values, with only the tickets that are still open. Every
        thread's tickets appear in every scope. A slow reader loses deltas, and nothing else.
        """
        scope, session = accept_scope(scope), await self._open()
        async with aclosing(session.output(self.id, self._opened, scope)) as items:
            async for item in items:
                yield item

    async def result(self, *, timeout: float | None = None) -> Output:
        """Wait for the end, and return the answer: text, or an instance of the `output_type`.

        Raises `TurnFailed` or `TurnInterrupted` if there is none, and `TimeoutError` after
        `timeout` seconds, which cancels nothing. An old answer that no longer fits the type comes
        as plain JSON values.
        """
        root = (await self._ended(timeout)).root
        if root.error is None:
            parse = self._structure.parse if self._structure else json.loads
            return cast(Output, parse(root.answer) if root.structured else root.answer)
        kind = TurnFailed if root.status is Status.FAILED else TurnInterrupted
        raise kind(root.error.message, code=root.error.code)

    async def settled(self, *, timeout: float | None = None) -> Status:
        """Wait until it has ended or is awaiting, and return its status.

        Raises `TimeoutError` after `timeout` seconds, which cancels nothing.
        """
        session = await self._open()
        state = await self._wait(
            session.live, lambda s: self.id not in s.turns or not has_work(s), timeout
        )
        return await session.turn_status(self.id, state)

    async def usage(self) -> Usage:
        """Wait for the end, whichever end, and return what all of its runs used."""
        return turn_usage(await self._ended(None))

    async def get_usage(self) -> Usage:
        """What its runs have used so far."""
        return turn_usage(await (await self._current()).turn_state(self.id))

    async def get_run_tree(self) -> RunNode:
        """Its root run, with what that delegated nested inside."""
        return await (await self._current()).run_tree(self.id)

    async def steer(self, instruction: str, *, delivery: Delivery) -> None:
        """Correct the root run: at its `next_boundary`, or `after_current` answer.

        An accepted instruction is durable, and is delivered at most once. Raises `Refused` if the
        turn has not begun or has ended.
        """
        steer = commands.steer(self.id, instruction, delivery, self._tenancy.wiring.options.limits)
        await (await self._open()).submit([steer])

    async def retry(self, *, request_id: str | None = None) -> "Turn[Output]":
        """A new turn that goes on from where this one failed or was interrupted.

        The prompt is not sent twice, and no finished call runs again. Raises `Refused` unless this
        is the session's last turn. The same `request_id` gives the same new turn.
        """
        entry = await (await self._current()).retry(self.id, commands.prompt((), request_id))
        return Turn(self._tenancy, self.session_id, entry, self._structure)

    async def list_requests(self) -> list[SentRequest]:
        """What each of its attempts sent to a model, and what came back, in order."""
        return await (await self._current()).requests(self.id)

    async def list_evaluations(self) -> list[Evaluated]:
        """The verdicts so far, in order, if its prompt had an `Outcome`."""
        return await (await self._current()).evaluations(self.id)

    async def interrupt(self) -> Literal["interrupted", "cancelled", "already_terminal"]:
        """Stop all of its runs, and revoke its tickets. A turn that had not begun is cancelled."""
        for fact in await (await self._open()).submit([Interrupt(self.id)]):
            if isinstance(fact, RunEnded) and fact.run_id == self.id:
                return "cancelled" if fact.status is Status.CANCELLED else "interrupted"
        return "already_terminal"

    async def _open(self) -> SessionService:
        """The session, in a state that knows of this turn."""
        live = await self._tenancy.open(self.session_id)
        if live.state.head < self._opened:
            await live.refresh()
        return self._tenancy.service(live)

    async def _current(self) -> SessionService:
        return await self._tenancy.session(self.session_id)

    async def _wait(
        self, live: LiveSession, holds: Callable[[State], bool], timeout: float | None
    ) -> State:
        if timeout is not None and (not isinstance(timeout, int | float) or isnan(timeout)):
            raise InvalidInput(f"The timeout must be seconds, not {timeout!r:.80}.")
        if timeout is not None and timeout <= 0:  # No time to wait, but it must still look.
            await live.refresh()
            if holds(live.state):
                return live.state
        if self.id not in live.state.turns:
            return live.state
        try:
            async with asyncio.timeout(timeout):
                return await wait_until(live, holds)
        except TimeoutError:
            why = ""
            if not has_work(live.state) and any(live.state.tickets()):
                why = " It awaits the answer to a ticket: see `session.list_tickets()`."
            raise TimeoutError(f"Turn {self.id} is still going after {timeout:g} s.{why}") from None

    async def _ended(self, timeout: float | None) -> TurnState:
        session = await self._open()
        state = await self._wait(session.live, lambda state: self.id not in state.turns, timeout)
        return await session.turn_state(self.id, state)
