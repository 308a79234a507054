"""A thread's events from any place in the log: a page at a time, or as they happen."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Sequence
from contextlib import aclosing

from retinue.core import facts as f
from retinue.core.apply import apply_to_turns
from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.core.state import State, TurnState
from retinue.engine.following import follow
from retinue.engine.live import LiveSession
from retinue.server.managed.content import Json
from retinue.server.managed.fact_events import step_id
from retinue.server.managed.projection import Event, Place, project
from retinue.store.facts import SESSION_KEY

START = Place(1, -1)
WINDOW = 200
"""How many facts are projected at a time when reading backwards."""

_OLDEST_UNFINISHED = f"""SELECT min(opened) FROM runs WHERE session = {SESSION_KEY}
    AND request_id IS NOT NULL AND opened <= ? AND (ended IS NULL OR ended > ?)"""
_COMMIT_START = f"""SELECT position FROM facts WHERE session = {SESSION_KEY}
    AND position <= ? AND commit_id IS NOT NULL ORDER BY position DESC LIMIT 1"""
_NEXT_COMMIT = f"""SELECT position FROM facts WHERE session = {SESSION_KEY}
    AND position > ? AND commit_id IS NOT NULL ORDER BY position LIMIT 1"""


class Timeline:
    """The facts of one commit have one time, and the next commit has another."""

    def __init__(self, live: LiveSession, root_name: str, thread_id: str | None = None) -> None:
        self.live = live
        self._opened_on = live.state
        self._root_id = live.state.root.id
        self._thread_id = thread_id or self._root_id
        self._names = {self._root_id: root_name}

    @property
    def now(self) -> Place:
        """After every event that had been committed when the timeline was made."""
        return Place(self._opened_on.head + 1, -1)

    async def forwards(
        self, after: Place, until: int | None = None
    ) -> AsyncGenerator[tuple[Event, Json]]:
        """The events past a place, up to the commit that ends at the cursor `until`."""
        state, until = await self._state_at(after.commit - 1), until or self._opened_on.head
        commit: list[Fact] = []
        async for fact in _then_none(self.live.store.facts.scan(self.live.id, state.head, until)):
            if commit and (fact is None or fact.at != commit[0].at):
                events, state = await self._project(state, commit)
                for shown in self._shown(events, after):
                    yield shown
                commit = []
            commit += [fact] if fact else []

    async def backwards(self, before: Place) -> AsyncGenerator[tuple[Event, Json]]:
        later = await self.live.store.db.read(_NEXT_COMMIT, self.live.id, before.commit)
        until = min([self._opened_on.head, *(start - 1 for (start,) in later)])
        while until > 0:
            start = await self._commit_start(until - WINDOW)
            window = [shown async for shown in self.forwards(Place(start, -1), until)]
            for event, shown in reversed(window):
                if event.place < before:
                    yield event, shown
            until = start - 1

    async def follow(self, after: Place, previews: Collection[str]) -> AsyncGenerator[list[Json]]:
        """Each commit's events, and previews of those kinds, until the session is closed."""
        state = await self._state_at(after.commit - 1)
        commit: list[Fact] = []
        begun: set[str] = set()
        async with aclosing(follow(self.live, state.head, deltas=bool(previews))) as sources:
            async for source in sources:
                if isinstance(source, Delta):
                    if source.thread_id == self._thread_id:
                        yield list(_preview(source, state, previews, begun))
                    continue
                whole = [commit] if commit and source.at != commit[0].at else []
                commit = [source] if whole else [*commit, source]
                if source.cursor == self.live.state.head:
                    whole, commit = [*whole, commit], []
                for facts in whole:
                    events, state = await self._project(state, facts)
                    yield [shown for _, shown in self._shown(events, after)]

    def foresee(self, before: State, facts: Sequence[Fact]) -> list[Json]:
        """The events of a commit that is about to be made, and opens no thread."""
        self._learn_names(before, facts)
        events = project(before, facts, self._names)[0] if facts else []
        return [shown for _, shown in self._shown(events, START)]

    def _learn_names(self, state: State, facts: Sequence[Fact]) -> None:
        opened = (fact.thread for fact in facts if isinstance(fact, f.ThreadOpened))
        for thread in (*opened, *(state.turn.threads.values() if state.turn else ())):
            self._names.setdefault(thread.id, thread.expert_id)

    async def _project(self, state: State, facts: Sequence[Fact]) -> tuple[list[Event], State]:
        self._learn_names(state, facts)
        for id in {fact.thread_id for fact in facts} - self._names.keys():
            stored = await self.live.store.index.thread(self.live.id, id)
            self._names[id] = stored.expert_id if stored else id
        return project(state, facts, self._names)

    def _shown(self, events: list[Event], after: Place) -> Iterator[tuple[Event, Json]]:
        for event in events:
            if event.place > after and (shown := event.shown_on(self._thread_id, self._root_id)):
                yield event, shown

    async def _state_at(self, cursor: int) -> State:
        """It costs the facts of the turns that were unfinished then, and has only those turns."""
        if cursor >= self._opened_on.head:
            return self._opened_on
        store, id = self.live.store, self.live.id
        turns: dict[str, TurnState] = {}
        [(oldest,)] = await store.db.read(_OLDEST_UNFINISHED, id, cursor, cursor)
        async for fact in store.facts.scan(id, oldest - 1 if oldest else cursor, cursor):
            turns = apply_to_turns(turns, fact)
        return State(id, self._opened_on.root, head=cursor, turns=turns)

    async def _commit_start(self, cursor: int) -> int:
        rows = await self.live.store.db.read(_COMMIT_START, self.live.id, cursor)
        return int(rows[0][0]) if rows else 1


async def _then_none(facts: AsyncIterator[Fact]) -> AsyncIterator[Fact | None]:
    async for fact in facts:
        yield fact
    yield None


def _preview(
    delta: Delta, state: State, wanted: Collection[str], begun: set[str]
) -> Iterator[Json]:
    """`begun` holds the ids of the present step's previews. Thinking has a start, and no text."""
    kind = {"message": "message", "thought": "thinking"}.get(delta.channel, "")
    if f"agent.{kind}" not in wanted or (run := state.running(delta.run_id)) is None:
        return
    if (id := step_id(run.id, run.step, kind)) not in begun:
        begun.intersection_update(step_id(run.id, run.step, k) for k in ("message", "thinking"))
        begun.add(id)
        yield {"type": "event_start", "event": {"type": f"agent.{kind}", "id": id}}
    if kind == "message":
        text = {"type": "text", "text": delta.text}
        fragment = {"type": "content_delta", "index": 0, "content": text}
        yield {"type": "event_delta", "event_id": id, "delta": fragment}
