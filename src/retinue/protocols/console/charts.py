"""Turns, failures, latency and cost over time, by expert or by model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastapi import Response

from retinue.protocols.console.auth import page_router
from retinue.protocols.console.layout import framed, overview_of
from retinue.server.context import Caller
from retinue.views.tally import Sums

router = page_router()

SPANS = {"day": (24, 1), "week": (28, 6), "month": (30, 24)}
"""How many periods each has, and how many hours a period."""

COLOURS = 6


@dataclass(frozen=True)
class Series:
    name: str
    periods: Sequence[Sums]

    @property
    def total(self) -> Sums:
        return sum(self.periods, Sums())


@router.get("/charts")
async def charts(
    call: Caller,
    span: Literal["day", "week", "month"] = "day",
    by: Literal["expert", "model"] = "expert",
) -> Response:
    overview, (count, hours) = overview_of(call), SPANS[span]
    first_hour = (int(overview.now() // 3600) // hours - count + 1) * hours
    rows, is_whole = await overview.sums(first_hour, hours, by)
    periods = defaultdict[str, list[Sums]](lambda: [Sums()] * count)
    for period, name, sums in rows:
        periods[name or f"No {by}"][min(period, count - 1)] += sums  # Clocks may differ.
    series = [Series(name, own) for name, own in sorted(periods.items())]
    series.sort(key=lambda each: (-each.total.cost, -each.total.requests))
    return await framed(
        call,
        "charts.html",
        span=span,
        by=by,
        starts=[(first_hour + n * hours) * 3600 for n in range(count)],
        series=series,
        drawn=_at_most(COLOURS, series),
        whole=_joined("Total", series),
        is_whole=is_whole,
    )


def _at_most(count: int, series: Sequence[Series]) -> Sequence[Series]:
    if len(series) <= count:
        return series
    return [*series[: count - 1], _joined("All others", series[count - 1 :])]


def _joined(name: str, series: Sequence[Series]) -> Series:
    columns = zip(*(each.periods for each in series), strict=True)
    return Series(name, [sum(column, Sums()) for column in columns])
