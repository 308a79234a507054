"""The one way out of a session: its state, its facts and its events, past and to come."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from copy import deepcopy
from typing import NamedTuple

from retinue.core.apply import apply_to_turn, apply_to_turns
from retinue.core.errors import NotFound, TurnNotFound
from retinue.core.facts import (
    Evaluated,
    Fact,
    Spending,
    Thread,
    ThreadArchived,
    Ticket,
    TicketClosed,
)
from retinue.core.output import Delta, OutputItem
from retinue.core.rules.scheduling import turn_status
from retinue.core.rules.tickets import overdue
from retinue.core.run_tree import RunNode, WholeTurn, run_tree
from retinue.core.scope import Scope
from retinue.core.state import State, TurnState
from retinue.core.status import Status
from retinue.engine.following import follow
from retinue.engine.live import LiveSession
from retinue.store import listing
from retinue.store.excerpts import last_runs
from retinue.store.index import RunEntry
from retinue.store.sessions import not_found
from retinue.threads import to_thread
from retinue.views.events import Event, RunFinished, TicketRaised
from retinue.views.fold import Fold
from retinue.views.output import items_of
from retinue.views.requests import SentRequest, requests_of


class Update(NamedTuple):
    """The events of the facts from `start` to `end`: one commit's or, for a delta, none."""

    start: int
    end: int
    events: Sequence[Event]


SHORT_PAST = 200  # facts


class SessionReader:
    """`state` moves on as commits land, and is always between two of them."""

    def __init__(self, live: LiveSession) -> None:
        self.live = live
        self.id = live.id
        self.binding = live.binding
        self._store = live.store

    @property
    def state(self) -> State:
        return self.live.state

    def now(self) -> float:
        return self.live.clock.now()

    async def read(
        self,
        after: int,
        until: int,
        fold: Fold | None = None,
        *,
        thread_id: str | None = None,
    ) -> AsyncGenerator[Update]:
        """The commits between two cursors. One thread's come a fact at a time."""
        fold, commit = fold or Fold(), list[Fact]()
        async for fact in self.facts(after, until, thread_id=thread_id):
            if commit and (thread_id or fact.commit_cursor != commit[0].commit_cursor):
                yield await self._update(fold, commit)
                commit = []
            commit.append(fact)
        if commit:
            yield await self._update(fold, commit)

    async def events(
        self, after: int, until: int, fold: Fold | None = None, *, thread_id: str | None = None
    ) -> AsyncIterator[Event]:
        """As `read`, for a reader to whom commits mean nothing."""
        async for update in self.read(after, until, fold, thread_id=thread_id):
            for event in update.events:
                yield event

    async def follow(
        self, after: int, fold: Fold | None = None, *, deltas: bool = True
    ) -> AsyncGenerator[Update]:
        """Each commit past a cursor, and live deltas between them, until the session is closed."""
        fold, commit = fold or Fold(), list[Fact]()
        async with aclosing(follow(self.live, after, deltas=deltas)) as sources:
            async for source in sources:
                if isinstance(source, Delta):
                    yield Update(after + 1, after, fold.delta(source))
                    continue
                if commit and source.commit_cursor != commit[0].commit_cursor:
                    yield await self._update(fold, commit)
                    commit = []
                commit.append(source)
                if (after := source.cursor) == self.state.head:
                    yield await self._update(fold, commit)
                    commit = []

    async def follow_turn(self, turn_id: str, opened: int) -> AsyncGenerator[Event]:
        """The events of the turn that was queued at a cursor, from its start to its end."""
        async with aclosing(self.follow(opened - 1)) as updates:
            async for update in updates:
                for event in (each for each in update.events if each.turn_id == turn_id):
                    yield event
                    if isinstance(event, RunFinished) and event.run_id == turn_id:
                        return

    async def output(self, turn_id: str, opened: int, scope: Scope) -> AsyncGenerator[OutputItem]:
        """As `follow_turn`, in the library's items, with only the tickets that are still open."""
        async with aclosing(self.follow_turn(turn_id, opened)) as events:
            async for event in events:
                if isinstance(event, TicketRaised):
                    if all(ticket.id != event.ticket.id for ticket in self.state.tickets()):
                        continue
                    event = deepcopy(event)
                for item in items_of(event, scope):
                    yield item

    async def fold_at(self, cursor: int) -> Fold:
        """A fold with the state at a cursor. It costs the facts of the turns unfinished then."""
        if cursor >= (state := self.state).head:
            return Fold(state)
        turns: dict[str, TurnState] = {}
        floor = await listing.floor_at(self._store.db, self.id, cursor)
        async for fact in self.facts(floor, cursor):
            turns = apply_to_turns(turns, fact)
        return Fold(State(self.id, state.root, head=cursor, turns=turns))

    async def commit_around(self, cursor: int) -> tuple[int, int]:
        """The first and the last cursor of the commit that holds one, or that is nearest to it."""
        head = self.state.head
        start, next_start = await listing.commit_starts(self._store.db, self.id, min(cursor, head))
        return start or 1, next_start - 1 if next_start else head

    def facts(
        self, after: int = 0, until: int | None = None, *, thread_id: str | None = None
    ) -> AsyncIterator[Fact]:
        """The log itself, for an edge that shows it as it is."""
        return self._store.facts.scan(self.id, after, until, thread_id=thread_id)

    def follow_facts(self, after: int, *, deltas: bool = False) -> AsyncGenerator[Fact | Delta]:
        return follow(self.live, after, deltas=deltas)

    async def fact(self, cursor: int) -> Fact | None:
        return await self._store.facts.at(self.id, cursor)

    async def threads(self) -> list[tuple[Thread, str]]:
        """The root first, each with how its latest task begins."""
        return await self._store.index.threads(self.id)

    async def thread(self, id: str) -> Thread:
        if (thread := await self._store.index.thread(self.id, id)) is None:
            raise NotFound(f"Session {self.id} has no thread {id!r}. List its threads.")
        return thread

    async def last_runs(self, thread_id: str, before: int, limit: int) -> list[RunEntry]:
        """Those last queued on a thread before a cursor, newest first."""
        return await last_runs(self._store, self.id, thread_id, before, limit)

    async def turns(self) -> list[RunEntry]:
        return await self._store.index.turns(self.id)

    async def find_turn(self, turn_id: str) -> RunEntry:
        entry = await self._store.index.run(self.id, turn_id)
        if entry is None or entry.request_id is None:
            raise TurnNotFound(f"Session {self.id} has no turn {turn_id!r:.80}. List its turns.")
        return entry

    async def turn_state(self, turn_id: str, state: State | None = None) -> TurnState:
        """The turn as of a state: from memory if it is there, or else from its facts."""
        turn = (state or self.state).turns.get(turn_id) or self.live.last_ended
        if turn is not None and turn.id == turn_id:
            return turn
        turn = None
        if entry := await self._store.index.run(self.id, turn_id):
            async for fact in self.facts(entry.opened - 1, entry.ended):
                if fact.turn_id == turn_id:
                    turn = apply_to_turn(turn, fact)
        if turn is None:
            raise not_found(self.id)
        return turn

    async def run_tree(self, turn_id: str, state: State | None = None) -> RunNode:
        state = state or self.state
        if (turn := await self.turn_state(turn_id, state)).pruned is not None:
            entry, whole = await self.find_turn(turn_id), WholeTurn()
            async for fact in self.facts(entry.opened - 1, entry.ended or state.head):
                if fact.turn_id == turn_id:
                    whole.add(fact)
            turn = whole.turn
        return run_tree(turn)

    async def turn_status(self, turn_id: str, state: State | None = None) -> Status:
        state = state or self.state
        turn = await self.turn_state(turn_id, state)
        return turn.root.status if turn.root.status.ended else turn_status(state, turn)

    async def requests(self, turn_id: str) -> list[SentRequest]:
        """It costs the session's facts up to the turn's end."""
        until = (await self.find_turn(turn_id)).ended or self.state.head
        facts = [fact async for fact in self.facts(0, until)]
        return await to_thread(requests_of, turn_id, facts)

    async def requests_within(self, turn_id: str) -> list[SentRequest] | None:
        """With only what the turn itself added to them, at the cost of its own facts.

        None if the whole costs little more, or if it wrote a summary, which is all of the past.
        """
        entry = await self.find_turn(turn_id)
        if entry.opened < SHORT_PAST:
            return None
        facts = self.facts(entry.opened - 1, entry.ended or self.state.head)
        own = [fact async for fact in facts if fact.turn_id == turn_id]
        if any(isinstance(x, Spending) and x.request and x.request.summary for x in own):
            return None
        return await to_thread(requests_of, turn_id, own)

    async def evaluations(self, turn_id: str) -> list[Evaluated]:
        entry = await self.find_turn(turn_id)
        facts = self.facts(entry.opened, entry.ended or self.state.head, thread_id=entry.thread_id)
        return [x async for x in facts if isinstance(x, Evaluated) and x.turn_id == turn_id]

    def tickets(self) -> list[Ticket]:
        """Those that can still be answered."""
        now = self.now()
        return [ticket for ticket in self.state.tickets() if not overdue(ticket, now)]

    async def ticket_closing(self, id: str) -> TicketClosed | None:
        if any(ticket.id == id for ticket in self.state.tickets()):
            return None
        return await self._store.index.ticket_closing(self.id, id)

    async def _update(self, fold: Fold, commit: Sequence[Fact]) -> Update:
        for fact in commit:  # State has no idle threads, which only this fact is about.
            if isinstance(fact, ThreadArchived) and fact.thread_id not in fold.experts:
                fold.experts[fact.thread_id] = (await self.thread(fact.thread_id)).expert_id
        return Update(commit[0].cursor, commit[-1].cursor, fold.commit(commit))
