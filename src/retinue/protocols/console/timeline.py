"""A turn's events as a chart: the run tree down the side, and what each run did along the time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from retinue.core.content import text_of
from retinue.core.facts import Failure
from retinue.core.state import task_summary
from retinue.core.status import Status
from retinue.core.usage import Usage
from retinue.views import events as e

LONGEST_PAUSE = 1 / 3
"""Of the time in which something ran. An approval that took a night must not hide the work."""


class Bar(NamedTuple):
    """`left` and `width` are percentages."""

    status: Status
    began: float
    seconds: float
    left: float
    width: float


@dataclass
class ChartRow:
    """One run. `moves` holds each status that it has had, and since when."""

    id: str
    expert_id: str
    thread_id: str
    task: str
    depth: int
    cursor: int
    moves: list[tuple[float, Status]]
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
    """The first row is the root run. If `shortened`, some pause is drawn shorter than it was."""

    rows: Sequence[ChartRow]
    shortened: bool

    @property
    def usage(self) -> Usage:
        return sum((row.usage for row in self.rows), Usage())


class Timeline:
    """Feed it a session's events in order. Those of a turn that was queued earlier are skipped."""

    def __init__(self) -> None:
        self.turns: dict[str, ChartRow] = {}
        self._unfinished: dict[str, ChartRow] = {}

    def add(self, event: e.Event) -> None:
        if isinstance(event, e.Prompted):
            self._queue(event)
        elif row := self._unfinished.get(event.run_id):
            if isinstance(event, e.UsageAdded):
                row.usage += event.usage
            elif isinstance(event, e.StatusChanged | e.RunFinished):
                row.moves.append((event.at, event.status))
            if isinstance(event, e.RunFinished):
                self._unfinished.pop(event.run_id).error = event.error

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
    spans = {row.id: list(row.spans(now)) for row in turn.descent()}
    place, shortened = _scale([span for own in spans.values() for span in own])

    def drawn(row: ChartRow) -> ChartRow:
        bars = [
            Bar(status, began, end - began, place[began], place[end] - place[began])
            for began, end, status in spans[row.id]
        ]
        return replace(row, moves=list(row.moves), children=[], bars=bars)

    return Chart([drawn(row) for row in turn.descent()], shortened)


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
