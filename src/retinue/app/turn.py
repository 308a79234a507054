"""`Turn`: one prompt, and all the work that it led to."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from copy import deepcopy
from math import isnan
from typing import TYPE_CHECKING, Any, Generic, Literal, cast, get_args

from retinue.app.history import accept_scope
from retinue.core.acceptance import accept_text
from retinue.core.apply import apply_to_turn
from retinue.core.commands import Interrupt, Steer
from retinue.core.errors import InvalidInput, TurnFailed, TurnInterrupted
from retinue.core.facts import RunEnded, TicketOpened
from retinue.core.output import OutputItem, OutputProjection
from retinue.core.rules.scheduling import has_work, turn_status
from retinue.core.run_tree import RunNode, run_tree, turn_usage
from retinue.core.scope import Scope
from retinue.core.serialisable import Serialisable
from retinue.core.state import State, TurnState
from retinue.core.status import Delivery, Status
from retinue.core.usage import Usage
from retinue.definitions.expert import Output
from retinue.engine.following import follow, wait_until
from retinue.engine.live import LiveSession
from retinue.service.tenancy import Tenancy
from retinue.store.index import RunEntry
from retinue.store.sessions import not_found

if TYPE_CHECKING:
    from retinue.engine.experts.structure import Structure


class Turn(Serialisable, Generic[Output]):
    """A handle on a turn. The turn goes on whether or not anyone holds one."""

    def __init__(
        self, tenancy: Tenancy, session_id: str, entry: RunEntry, structure: "Structure | None"
    ) -> None:
        self._parse = structure.parse if structure else json.loads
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
        live = await self._current()
        return await self._status(live, live.state)

    async def subscribe_output(self, scope: Scope | None = None) -> AsyncGenerator[OutputItem]:
        """What the turn produces, from its start to its end: by default, on the root thread.

        What is already committed comes as values, with only the tickets that are still open. Every
        thread's tickets appear in every scope. A slow reader loses deltas, and nothing else.
        """
        projection, live = OutputProjection(accept_scope(scope)), await self._open()
        async with aclosing(follow(live, self._opened - 1, deltas=True)) as sources:
            async for source in sources:
                if source.turn_id != self.id:
                    continue
                if isinstance(source, TicketOpened):
                    if all(ticket.id != source.ticket.id for ticket in live.state.tickets()):
                        continue
                    source = deepcopy(source)
                for item in projection.items(source):
                    yield item
                if isinstance(source, RunEnded) and source.run_id == self.id:
                    return

    async def result(self, *, timeout: float | None = None) -> Output:
        """Wait for the end, and return the answer: text, or an instance of the `output_type`.

        Raises `TurnFailed` or `TurnInterrupted` if there is none, and `TimeoutError` after
        `timeout` seconds, which cancels nothing. An old answer that no longer fits the type comes
        as plain JSON values.
        """
        root = (await self._ended(timeout)).root
        if root.error is None:
            return cast(Output, self._parse(root.answer) if root.structured else root.answer)
        kind = TurnFailed if root.status is Status.FAILED else TurnInterrupted
        raise kind(root.error.message, code=root.error.code)

    async def settled(self, *, timeout: float | None = None) -> Status:
        """Wait until it has ended or is awaiting, and return its status.

        Raises `TimeoutError` after `timeout` seconds, which cancels nothing.
        """
        live = await self._open()
        state = await self._wait(live, lambda s: self.id not in s.turns or not has_work(s), timeout)
        return await self._status(live, state)

    async def usage(self) -> Usage:
        """Wait for the end, whichever end, and return what all of its runs used."""
        return turn_usage(await self._ended(None))

    async def get_usage(self) -> Usage:
        """What its runs have used so far."""
        live = await self._current()
        return turn_usage(await self._state(live, live.state))

    async def get_run_tree(self) -> RunNode:
        """Its root run, with what that delegated nested inside."""
        live = await self._current()
        return run_tree(await self._state(live, live.state))

    async def steer(self, instruction: str, *, delivery: Delivery) -> None:
        """Correct the root run: at its `next_boundary`, or `after_current` answer.

        An accepted instruction is durable, and is delivered at most once. Raises `Refused` if the
        turn has not begun or has ended.
        """
        if delivery not in get_args(Delivery):
            raise InvalidInput(
                f'delivery must be "next_boundary" or "after_current", not {delivery!r:.80}.'
            )
        instruction = accept_text(instruction, self._tenancy.wiring.options.limits, "instruction")
        if not instruction.strip():
            raise InvalidInput("The instruction is blank.")
        await (await self._open()).commit(Steer(self.id, instruction, delivery))

    async def interrupt(self) -> Literal["interrupted", "cancelled", "already_terminal"]:
        """Stop all of its runs, and revoke its tickets. A turn that had not begun is cancelled."""
        for fact in await (await self._open()).commit(Interrupt(self.id)):
            if isinstance(fact, RunEnded) and fact.run_id == self.id:
                return "cancelled" if fact.status is Status.CANCELLED else "interrupted"
        return "already_terminal"

    async def _open(self) -> LiveSession:
        """The session, in a state that knows of this turn."""
        live = await self._tenancy.open(self.session_id)
        if live.state.head < self._opened:
            await live.refresh()
        return live

    async def _current(self) -> LiveSession:
        return await self._tenancy.current(self.session_id)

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
        live = await self._open()
        state = await self._wait(live, lambda state: self.id not in state.turns, timeout)
        return await self._state(live, state)

    async def _status(self, live: LiveSession, state: State) -> Status:
        turn = await self._state(live, state)
        return turn.root.status if turn.root.status.ended else turn_status(state, turn)

    async def _state(self, live: LiveSession, state: State) -> TurnState:
        """The turn as of a state: from memory if it is there, or else from its facts."""
        turn = state.turns.get(self.id) or live.last_ended
        if turn is not None and turn.id == self.id:
            return turn
        turn = None
        if entry := await live.store.index.run(live.id, self.id):
            async for fact in live.store.facts.scan(live.id, entry.opened - 1, entry.ended):
                if fact.turn_id == self.id:
                    turn = apply_to_turn(turn, fact)
        if turn is None:
            raise not_found(live.id)
        return turn
