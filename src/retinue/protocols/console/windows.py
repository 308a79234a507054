"""The stretch of the log that a page shows. Reading it costs the same however long the log is."""

from dataclasses import dataclass

from retinue.core.state import State
from retinue.core.status import Status
from retinue.protocols.console.conversation import Conversation, ShownRun
from retinue.protocols.console.timeline import Chart, Timeline, chart
from retinue.service.reading import SessionReader
from retinue.views.events import Prompted

RUNS = 20
INHERITED_MESSAGES = 100
CANCELLED_TURNS = 20  # that are looked past, for the last one that ran


@dataclass(frozen=True)
class LogWindow:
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
    session: SessionReader, state: State, thread_id: str, before: int | None
) -> tuple[list[ShownRun], int | None]:
    """A thread's last runs, and the `before` that gives earlier ones."""
    window = await _window(session, state, thread_id, before, RUNS)
    if not window.has_earlier and thread_id == state.root.id:  # It may be a branch, or imported.
        start = max(window.start - INHERITED_MESSAGES, 0)
        window = LogWindow(start, window.before, window.end, has_earlier=start > 1)
    conversation = Conversation()
    async for event in session.events(window.start, window.end, thread_id=thread_id):
        if not isinstance(event, Prompted) or event.cursor < window.before:
            conversation.add(event)
    return conversation.take(), window.earlier


async def read_charts(
    session: SessionReader, state: State, before: int | None, count: int
) -> tuple[list[Chart], int | None]:
    """The last turns, oldest first, and the `before` that gives earlier ones."""
    window, timeline = await _window(session, state, state.root.id, before, count), Timeline()
    async for event in session.events(window.start, window.end):
        timeline.add(event)
    turns = (turn for turn in timeline.turns.values() if turn.cursor < window.before)
    return [chart(turn, session.now()) for turn in turns], window.earlier


async def read_latest_chart(session: SessionReader, state: State) -> Chart | None:
    """Of the turn that is under way or, failing that, of the last that ran."""
    before = None
    for _ in range(CANCELLED_TURNS):
        charts, before = await read_charts(session, state, before, 1)
        ran = (each for each in charts if each.rows[0].status is not Status.CANCELLED)
        if (found := next(ran, None)) or before is None:
            return found
    return None


async def _window(
    session: SessionReader, state: State, thread_id: str, before: int | None, count: int
) -> LogWindow:
    """The latest window holds every unfinished turn, so that a stream only ever appends to it."""
    before = min(before or state.head + 1, state.head + 1)
    runs = await session.last_runs(thread_id, before, count + 1)
    start = min((run.opened for run in runs[:count]), default=before) - 1
    end = max([before - 1, *(run.ended or state.head for run in runs[:count])])
    if start > floor(state):
        finished = await session.last_runs(thread_id, floor(state) + 1, 1)
        return LogWindow(floor(state), before, state.head, has_earlier=bool(finished))
    return LogWindow(start, before, min(end, state.head), has_earlier=len(runs) > count)
