"""A turn's events as a chart: the run tree down the side, and what each run did along the time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from retinue.core.content import text_of
from retinue.core.facts import Failure, Operation, Ticket
from retinue.core.state import task_summary
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.views import events as e

LONGEST_PAUSE = 1 / 3
"""Of the time in which something ran. An approval that took a night must not hide the work."""

MOST_ROWS = 200
"""Of one turn. A flow may have thousands of steps."""

_ENDINGS = {"ok": Status.SUCCEEDED, "cancelled": Status.INTERRUPTED}


class Bar(NamedTuple):
    """`left` and `width` are percentages."""

    status: Status
    began: float
    seconds: float
    left: float
    width: float


@dataclass
class ChartRow:
    """One run, or one of a flow's other operations, whose `task` is its key.

    `moves` holds each status that it has had, and since when.
    """

    id: str
    expert_id: str
    thread_id: str
    task: str
    depth: int
    cursor: int
    moves: list[tuple[float, Status]]
    kind: Literal["run", "step", "ask", "sleep"] = "run"
    children: list["ChartRow"] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: Failure | None = None
    bars: Sequence[Bar] = ()

    @property
    def status(self) -> Status:
        return self.moves[-1][1]

    @property
    def seconds(self) -> float:
        return sum(bar.seconds for bar in self.bars)

    def descent(self) -> Iterator["ChartRow"]:
        yield self
        for child in self.children:
            yield from child.descent()

    def spans(self, now: float) -> Iterator[tuple[float, float, Status]]:
        moves = self.moves if self.status.ended else [*self.moves, (now, self.status)]
        return ((began, max(began, end), status) for (began, status), (end, _) in pairwise(moves))


@dataclass(frozen=True)
class Chart:
    """The first row is the root run. If `shortened`, some pause is drawn shorter than it was.

    `usage` is the whole turn's, and `left_out` counts its earlier rows that are not drawn.
    """

    rows: Sequence[ChartRow]
    shortened: bool
    usage: Usage
    left_out: int


class Timeline:
    """Feed it a session's events in order. Those of a turn that was queued earlier are skipped."""

    def __init__(self) -> None:
        self.turns: dict[str, ChartRow] = {}
        self._unfinished: dict[str, ChartRow] = {}
        self._operations: dict[str, ChartRow] = {}

    def add(self, event: e.Event) -> None:
        if isinstance(event, e.Prompted):
            self._queue(event)
        elif row := self._unfinished.get(event.run_id):
            self._follow_operation(row, event)
            if isinstance(event, e.UsageAdded):
                row.usage += event.usage
            elif isinstance(event, e.StatusChanged | e.RunFinished):
                row.moves.append((event.at, event.status))
            if isinstance(event, e.RunFinished):
                self._unfinished.pop(event.run_id).error = event.error

    def latest(self) -> ChartRow | None:
        """The turn that is under way or, failing that, the last that ran."""
        turns = [turn for turn in self.turns.values() if turn.status is not Status.CANCELLED]
        return next((x for x in turns if not x.status.ended), turns[-1] if turns else None)

    def _follow_operation(self, flow: ChartRow, event: e.Event) -> None:
        """A delegated run has a row of its own already."""
        match event:
            case e.CallMade(operation=Operation(key=key, kind=kind)) if kind != "run":
                status = Status.JOINING if kind == "sleep" else Status.RUNNING
                place = flow.thread_id, key, flow.depth + 1, flow.cursor
                row = ChartRow(event.call.id, flow.expert_id, *place, [(event.at, status)], kind)
                flow.children.append(row)
                self._operations[row.id] = row
            case e.TicketRaised(ticket=Ticket(id=id)) if id in self._operations:
                self._operations[id].moves.append((event.at, Status.AWAITING))
            case e.TicketSettled(ticket_id=id) if id in self._operations:
                self._operations[id].moves.append((event.at, Status.RUNNING))
            case e.CallReturned(result=result) if result.call_id in self._operations:
                status = _ENDINGS.get(result.outcome, Status.FAILED)
                self._operations.pop(result.call_id).moves.append((event.at, status))

    def _queue(self, run: e.Prompted) -> None:
        parent = self._unfinished.get(run.sender.run_id) if run.sender else None
        if run.sender and parent is None:
            return
        task, depth = task_summary(text_of(run.content)), parent.depth + 1 if parent else 0
        moves = [(run.at, Status.QUEUED)]
        row = ChartRow(run.run_id, run.expert_id, run.thread_id, task, depth, run.cursor, moves)
        self._unfinished[row.id] = row
        if parent:
            parent.children.append(row)
        else:
            self.turns[row.id] = row


def chart(turn: ChartRow, now: float) -> Chart:
    """It shares nothing that a later event changes."""
    _, *below = turn.descent()
    rows = [turn, *below[-MOST_ROWS:]]
    spans = {row.id: list(row.spans(now)) for row in rows}
    place, shortened = _scale([span for own in spans.values() for span in own])

    def drawn(row: ChartRow) -> ChartRow:
        bars = [
            Bar(status, began, end - began, place[began], place[end] - place[began])
            for began, end, status in spans[row.id]
        ]
        return replace(row, moves=list(row.moves), children=[], bars=bars)

    usage = sum((row.usage for row in below if row.kind == "run"), turn.usage)
    return Chart(list(map(drawn, rows)), shortened, usage, 1 + len(below) - len(rows))


def _scale(spans: Sequence[tuple[float, float, Status]]) -> tuple[dict[float, float], bool]:
    """Where each moment lies, from 0 to 100, and whether a pause had to be shortened."""
    starts = dict.fromkeys(sorted(at for began, end, _ in spans for at in (began, end)), 0)
    for began, end, status in spans:
        if status is Status.RUNNING:
            starts[began] += 1
            starts[end] -= 1
    lengths = (end - began for began, end in pairwise(starts))
    stretches = list(zip(lengths, accumulate(starts.values()), strict=False))
    most = LONGEST_PAUSE * sum(length for length, running in stretches if running) or 1
    widths = [length if running else min(length, most) for length, running in stretches]
    whole = sum(widths) or 1
    places = (100 * offset / whole for offset in accumulate(widths, initial=0.0))
    shortened = any(length > max(most, 1) for length, running in stretches if not running)
    return dict(zip(starts, places, strict=True)), shortened
