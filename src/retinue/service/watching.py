"""A session as a client that sends a prompt and waits sees it: until there is no more to show."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import aclosing
from typing import TypeVar

from retinue.core.facts import Ticket
from retinue.service.reading import SessionReader, Update
from retinue.views.activity import session_activity
from retinue.views.events import Event, RunFinished
from retinue.views.fold import Fold

T = TypeVar("T")


class Watch:
    """Gives each event past a cursor once, over any number of calls.

    `ends` has the last event of each turn that it has seen end.
    """

    def __init__(self, session: SessionReader, after: int) -> None:
        self.ends: dict[str, RunFinished] = {}
        self._session, self._cursor, self._fold = session, after, Fold()

    @property
    def tickets(self) -> list[Ticket]:
        """The open ones, if every event has been given and nothing else can move the session."""
        state = self._session.state
        at_rest = self._cursor == state.head and session_activity(state).phase != "running"
        return self._session.tickets() if at_rest else []

    async def stored(self, until: int | None = None) -> AsyncGenerator[Event]:
        """Those that are in the log already."""
        until = self._session.state.head if until is None else until
        async for update in self._session.read(self._cursor, until, self._fold):
            for event in self._taken(update):
                yield event

    async def until_settled(self, turn_id: str) -> AsyncGenerator[Event]:
        """Those of every turn, until this one has ended or there are `tickets`."""
        async with aclosing(self._session.follow(self._cursor, self._fold)) as updates:
            while turn_id not in self.ends and not self.tickets:
                for event in self._taken(await anext(updates)):
                    yield event

    async def answer_to(self, ticket: Ticket, question: Awaitable[T]) -> T | None:
        """None if the ticket closes first: it is answered elsewhere, expires or is revoked."""
        asking = asyncio.ensure_future(question)
        closing = asyncio.create_task(self._until_closed(ticket))
        try:
            await asyncio.wait([asking, closing], return_when=asyncio.FIRST_COMPLETED)
            return asking.result() if asking.done() else closing.result()
        finally:
            asking.cancel()
            closing.cancel()

    async def _until_closed(self, ticket: Ticket) -> None:
        async with aclosing(self._session.follow_facts(self._cursor)) as facts:
            async for _ in facts:
                if ticket not in self._session.state.tickets():
                    return

    def _taken(self, update: Update) -> Sequence[Event]:
        _, self._cursor, events = update
        for event in events:
            if isinstance(event, RunFinished) and event.member_run_id is None:
                self.ends[event.turn_id] = event
        return events
