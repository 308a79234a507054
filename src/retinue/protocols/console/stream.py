"""Keeping a thread's page up to date: a stream of the pieces of it that have changed.

A frame's id is the session's floor. A page that comes back with it gets the unfinished turns again
from their start, and so needs no memory of where it was within them.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from retinue.core.facts import Thread
from retinue.core.state import State
from retinue.protocols.console.conversation import Conversation
from retinue.protocols.console.rendering import render
from retinue.protocols.console.summaries import Summary, answerable, lacking, summary_of
from retinue.protocols.console.timeline import Chart, Timeline, chart
from retinue.protocols.console.windows import floor
from retinue.server.context import Call
from retinue.server.streams import frame
from retinue.service.reading import SessionReader
from retinue.service.session import SessionService

SHORTEST_PAUSE = 0.05
PAUSE_PER_RENDER = 4
"""A stream rests this many times as long as it took to render, so long replies stay cheap."""

TICK = 1
"""Seconds between redrawings of a turn's chart while nothing happens."""

FURTHEST_BEHIND = 5000
"""Facts. A page that has missed more than this is loaded afresh."""


async def changes(
    call: Call, session: SessionService, summary: Summary, thread: Thread, after: int
) -> AsyncGenerator[bytes]:
    if floor(session.state) - after > FURTHEST_BEHIND:
        yield frame("reload", None)
        return
    watcher, summarised = _Watcher(session, thread), after
    reading = asyncio.create_task(watcher.read(after))
    reading.add_done_callback(lambda _: watcher.moved.set())
    try:
        while True:
            has_moved = await watcher.next_change()
            is_last = reading.done()
            if is_last:
                reading.result()
            # These are taken together, before anything is waited for.
            state, runs, drawn = watcher.state, watcher.conversation.take(), watcher.chart()
            if state.head != summarised:
                summary, summarised = await summary_of(call, session.id), state.head
            lacks = None if has_moved else await lacking(session)
            began = time.perf_counter()
            html = await render(
                "session/changes.html",
                session=summary.at(state, lacks),
                thread=thread,
                state=state,
                tickets=answerable(state, session.now()),
                runs=runs,
                chart=drawn,
            )
            pause = max(SHORTEST_PAUSE, PAUSE_PER_RENDER * (time.perf_counter() - began))
            yield frame("changes", html, str(floor(state)))
            if is_last:
                yield frame("closed", None)
                return
            await asyncio.sleep(pause)
    finally:
        reading.cancel()


class _Watcher:
    """It reads at the log's pace, whatever the browser's. `state` is never ahead of that."""

    def __init__(self, session: SessionReader, thread: Thread) -> None:
        self.conversation = Conversation()
        self.state: State = session.state
        self.moved = asyncio.Event()
        self._session, self._thread = session, thread
        self._timeline = Timeline()
        self._has_caught_up = False

    async def read(self, cursor: int) -> None:
        self._reach(cursor)
        async with aclosing(self._session.follow(cursor)) as updates:
            async for update in updates:
                own = [event for event in update.events if event.thread_id == self._thread.id]
                for event in own:
                    self.conversation.add(event)
                for event in update.events:
                    self._timeline.add(event)
                if own or update.end > cursor:  # Another thread's deltas change nothing here.
                    self._reach(cursor := update.end)

    async def next_change(self) -> bool:
        """False if only time has passed."""
        is_under_way = self._has_caught_up and self.state.turns
        with suppress(TimeoutError):
            await asyncio.wait_for(self.moved.wait(), TICK if is_under_way else None)
        has_moved = self.moved.is_set()
        self.moved.clear()
        return has_moved

    def chart(self) -> Chart | None:
        """Of the turn that is under way or, failing that, of the last. Earlier ones are let go."""
        if (latest := self._timeline.latest()) is None:
            return None
        turns = self._timeline.turns
        self._timeline.turns = {
            id: turn for id, turn in turns.items() if turn is latest or not turn.status.ended
        }
        return chart(latest, self._session.now())

    def _reach(self, cursor: int) -> None:
        if cursor >= self._session.state.head:
            self.state, self._has_caught_up = self._session.state, True
            self.moved.set()
