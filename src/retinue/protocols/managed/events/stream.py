"""A thread's events from any place in the log: a page at a time, or as they happen."""

from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from retinue.core.facts import Fact
from retinue.protocols.managed.events.content import Json
from retinue.protocols.managed.events.encode import encode, step_id
from retinue.server.details import Details
from retinue.server.wire import moment
from retinue.service.reading import SessionReader
from retinue.views.events import Event, Streamed
from retinue.views.fold import Fold

WINDOW = 200
"""How many facts are encoded at a time when reading backwards."""


class Place(NamedTuple):
    """The cursor of a commit's first fact, and a number among that commit's events."""

    commit: int
    number: int


START = Place(1, -1)


class Placed(NamedTuple):
    place: Place
    at: float
    event: Json


class ThreadStream:
    """The session's stream is the root thread's, on which some of its members' events show too."""

    def __init__(self, session: SessionReader, details: Details, thread_id: str | None) -> None:
        self._session = session
        self._root_id, self._root_name = session.state.root.id, details.agent_name(session.binding)
        self._worker_tools = details.worker_tools
        self._thread_id = thread_id or self._root_id
        self._head = session.state.head

    @property
    def now(self) -> Place:
        """After every event that had been committed when the stream was opened."""
        return Place(self._head + 1, -1)

    async def forwards(self, after: Place, until: int | None = None) -> AsyncGenerator[Placed]:
        """The events past a place, up to the commit that ends at the cursor `until`."""
        fold = await self._session.fold_at(after.commit - 1)
        async for update in self._session.read(after.commit - 1, until or self._head, fold):
            for placed in self._placed(update.start, update.events, after):
                yield placed

    async def backwards(self, before: Place) -> AsyncGenerator[Placed]:
        until = min(self._head, (await self._session.commit_around(before.commit))[1])
        while until > 0:
            start, _ = await self._session.commit_around(until - WINDOW)
            for placed in reversed([x async for x in self.forwards(Place(start, -1), until)]):
                if placed.place < before:
                    yield placed
            until = start - 1

    async def follow(self, after: Place, previews: Collection[str]) -> AsyncGenerator[list[Json]]:
        """Each commit's events, and previews of those kinds, until the session is closed."""
        cursor, begun = after.commit - 1, set[str]()
        fold = await self._session.fold_at(cursor)
        async with aclosing(self._session.follow(cursor, fold, deltas=bool(previews))) as updates:
            async for start, _, events in updates:
                match events:
                    case [Streamed() as fragment] if fragment.thread_id == self._thread_id:
                        yield list(_preview(fragment, previews, begun))
                    case _:
                        yield [placed.event for placed in self._placed(start, events, after)]

    def foresee(self, facts: Sequence[Fact]) -> list[Json]:
        """The events of a commit that is about to be made."""
        before = self._session.state
        events = Fold(before).commit(facts)
        return [placed.event for placed in self._placed(before.head + 1, events, START)]

    def _placed(self, commit: int, events: Sequence[Event], after: Place) -> Iterator[Placed]:
        encoded = encode(events, self._root_id, self._root_name, self._worker_tools)
        for number, each in enumerate(encoded):
            place, own = Place(commit, number), each.thread_id == self._thread_id
            if place > after and (own or (each.shared and self._thread_id == self._root_id)):
                shown = {
                    "id": each.id,
                    "type": each.type,
                    "processed_at": moment(events[0].at),
                    "cursor": f"{commit}.{number}",
                    **({} if own else {"session_thread_id": each.thread_id}),
                    **each.fields,
                }
                yield Placed(place, events[0].at, shown)


def _preview(fragment: Streamed, wanted: Collection[str], begun: set[str]) -> Iterator[Json]:
    """`begun` holds the ids of the present step's previews. Thinking has a start, and no text."""
    kind = "message" if fragment.channel == "message" else "thinking"
    if f"agent.{kind}" not in wanted:
        return
    if (id := step_id(fragment, kind)) not in begun:
        begun.intersection_update(step_id(fragment, k) for k in ("message", "thinking"))
        begun.add(id)
        yield {"type": "event_start", "event": {"type": f"agent.{kind}", "id": id}}
    if kind == "message":
        text = {"type": "text", "text": fragment.text}
        delta = {"type": "content_delta", "index": 0, "content": text}
        yield {"type": "event_delta", "event_id": id, "delta": delta}
