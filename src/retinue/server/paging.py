"""Lists, as the SDK pages them: `limit` and `page` in, `data` and `next_page` out."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from math import inf, nextafter
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel

from retinue.catalog.records import Slice
from retinue.core.errors import InvalidInput

T = TypeVar("T")
R = TypeVar("R")

Limit = Annotated[int, Query(ge=1, le=100)]
LongLimit = Annotated[int, Query(ge=1, le=1000)]

_EPOCH = datetime.fromtimestamp(0, UTC)


class Page(BaseModel, Generic[T]):
    data: list[T]
    next_page: str | None = None


def page_of(found: Slice[R], show: Callable[[R], T]) -> Page[T]:
    return Page(data=[show(item) for item in found.items], next_page=found.next)


def position(page: str | None) -> int | None:
    """The number in a `page` token that was made from one."""
    if not page:
        return None
    if not (page.isascii() and page.isdigit() and len(page) < 19):
        raise bad_page()
    return int(page)


def bad_page() -> InvalidInput:
    return InvalidInput("page: pass the `next_page` of an earlier response from this route.")


@dataclass(frozen=True)
class Period:
    """The times, in seconds since 1970, that the `created_at[...]` filters let through."""

    start: float = -inf
    end: float = inf

    def __contains__(self, at: float) -> bool:
        return self.start <= at <= self.end


async def period(
    gt: Annotated[datetime | None, Query(alias="created_at[gt]")] = None,
    gte: Annotated[datetime | None, Query(alias="created_at[gte]")] = None,
    lt: Annotated[datetime | None, Query(alias="created_at[lt]")] = None,
    lte: Annotated[datetime | None, Query(alias="created_at[lte]")] = None,
) -> Period:
    starts = [_first_shown_as(at, later) for at, later in ((gte, 0), (gt, 1)) if at]
    beyond = [_first_shown_as(at, later) for at, later in ((lt, 0), (lte, 1)) if at]
    return Period(max(starts, default=-inf), nextafter(min(beyond, default=inf), -inf))


def _first_shown_as(at: datetime, later: int) -> float:
    """The least stored time that rounds to `later` microseconds past `at`, or beyond."""
    wanted = (at.replace(tzinfo=at.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) + later
    nearest = (2 * wanted - 1) / 2_000_000
    return nearest if round(Fraction(nearest) * 10**6) >= wanted else nextafter(nearest, inf)


Created = Annotated[Period, Depends(period)]
