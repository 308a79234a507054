"""The stretch of the log that a page shows. Reading it costs the same however long the log is."""

from dataclasses import dataclass
from itertools import chain

from retinue.core import facts as f
from retinue.core.state import State
from retinue.engine.live import LiveSession
from retinue.server.console.conversation import Conversation, Run
from retinue.server.console.timeline import Chart, Timeline, chart
from retinue.store.facts import SESSION_KEY

RUNS = 20
INHERITED_MESSAGES = 100

_LAST_RUNS = f"""SELECT opened, ended FROM facts CROSS JOIN runs
    WHERE facts.session = {SESSION_KEY} AND facts.thread = ? AND position < ?
    AND runs.session = facts.session AND runs.id = run AND opened = position
    ORDER BY position DESC LIMIT ?"""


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

    def holds(self, fact: f.Fact) -> bool:
        is_a_turn = isinstance(fact, f.RunQueued) and fact.parent_id is None
        return not (is_a_turn and fact.cursor >= self.before)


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
        if window.holds(fact):
            timeline.add(fact)
    return [chart(turn, live.clock.now()) for turn in timeline.turns.values()], window.earlier


async def _window(
    live: LiveSession, state: State, thread_id: str, before: int | None, count: int
) -> Window:
    """The latest window holds every unfinished turn, so that a stream only ever appends to it."""
    before = min(before or state.head + 1, state.head + 1)
    rows = await live.store.db.read(_LAST_RUNS, live.id, thread_id, before, count + 1)
    start = min((opened for opened, _ in rows[:count]), default=before) - 1
    end = max(chain([before - 1], (ended or state.head for _, ended in rows[:count])))
    if start > floor(state):
        rows = await live.store.db.read(_LAST_RUNS, live.id, thread_id, floor(state) + 1, 1)
        return Window(floor(state), before, state.head, has_earlier=bool(rows))
    return Window(start, before, min(end, state.head), has_earlier=len(rows) > count)
