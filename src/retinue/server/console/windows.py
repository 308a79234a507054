"""The stretch of the log that a page shows. Reading it costs the same however long the log is."""

from dataclasses import dataclass

from retinue.core import facts as f
from retinue.core.state import State
from retinue.engine.live import LiveSession
from retinue.server.console.conversation import Conversation, Run
from retinue.server.console.timeline import Chart, Timeline, chart
from retinue.store.glimpses import last_runs

RUNS = 20
INHERITED_MESSAGES = 100


@dataclass(frozen=True)
class Window:
    """The runs queued after `start` and before `before`. Their facts reach as far as `end`."""

    start: int
    before: int
    end: int
    has_earlier: bool

    @property
    def earlier(self) -> int | None:
        """The `before` of the window that precedes it."""
        return self.start + 1 if self.has_earlier else None


def floor(state: State) -> int:
    """The cursor past which lie all the facts of the unfinished turns."""
    return state.turn.root.cursor - 1 if state.turn else state.head


async def read_runs(
    live: LiveSession, state: State, thread_id: str, before: int | None
) -> tuple[list[Run], int | None]:
    """A thread's last runs, and the `before` that gives earlier ones."""
    window = await _window(live, state, thread_id, before, RUNS)
    if not window.has_earlier and live.binding.branched_from and thread_id == state.root.id:
        start = max(window.start - INHERITED_MESSAGES, 0)
        window = Window(start, window.before, window.end, has_earlier=start > 1)
    conversation = Conversation()
    async for fact in live.store.facts.scan(live.id, window.start, window.end, thread_id=thread_id):
        if not isinstance(fact, f.RunQueued) or fact.cursor < window.before:
            conversation.add(fact)
    return conversation.take(), window.earlier


async def read_charts(
    live: LiveSession, state: State, before: int | None, count: int
) -> tuple[list[Chart], int | None]:
    """The last turns, oldest first, and the `before` that gives earlier ones."""
    window, timeline = await _window(live, state, state.root.id, before, count), Timeline()
    async for fact in live.store.facts.scan(live.id, window.start, window.end):
        timeline.add(fact)
    turns = (turn for turn in timeline.turns.values() if turn.cursor < window.before)
    return [chart(turn, live.clock.now()) for turn in turns], window.earlier


async def _window(
    live: LiveSession, state: State, thread_id: str, before: int | None, count: int
) -> Window:
    """The latest window holds every unfinished turn, so that a stream only ever appends to it."""
    before = min(before or state.head + 1, state.head + 1)
    runs = await last_runs(live.store, live.id, thread_id, before, count + 1)
    start = min((run.opened for run in runs[:count]), default=before) - 1
    end = max([before - 1, *(run.ended or state.head for run in runs[:count])])
    if start > floor(state):
        finished = await last_runs(live.store, live.id, thread_id, floor(state) + 1, 1)
        return Window(floor(state), before, state.head, has_earlier=bool(finished))
    return Window(start, before, min(end, state.head), has_earlier=len(runs) > count)
