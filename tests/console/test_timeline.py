import pytest

from retinue.core.status import Status
from retinue.protocols.console.timeline import Timeline, chart
from retinue.views import events as e


def drawn(*moves, now):
    timeline = Timeline()
    timeline.add(e.Prompted((), run_id="a", at=0))
    timeline.add(e.StatusChanged(Status.RUNNING, run_id="a", at=0))
    for at, status in moves:
        timeline.add(e.StatusChanged(Status(status), run_id="a", at=at))
    result = chart(timeline.turns["a"], now)
    return [bar.width for bar in result.rows[0].bars[1:]], result.shortened


def test_bars_are_in_proportion_to_the_time():
    widths, shortened = drawn((6, "awaiting"), (8, "running"), now=10)
    assert (widths, shortened) == (pytest.approx([60, 20, 20]), False)


def test_a_night_of_waiting_does_not_hide_the_work():
    widths, shortened = drawn((6, "awaiting"), (40_000, "running"), now=40_003)
    assert (widths, shortened) == (pytest.approx([50, 25, 25]), True)


def test_a_clock_that_went_back_draws_nothing_backwards():
    widths, _ = drawn((6, "awaiting"), (4, "running"), now=2)
    assert widths == [100, 0, 0]
