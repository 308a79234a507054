"""What the store needs of a database."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from retinue.core.errors import AppClosed
from retinue.store.rates import Rates

Row = tuple[Any, ...]


class Statement(NamedTuple):
    """SQL with `?` placeholders. A `guard` that changes no row undoes its whole transaction.

    One that `makes_room` deletes, or leads to that, so its transaction may use the disk's reserve.
    """

    sql: str
    parameters: Sequence[object] = ()
    guard: bool = False
    makes_room: bool = False


class Conflict(Exception):
    """A guard failed, or a unique key was taken. Nothing was written."""


def app_closed() -> AppClosed:
    return AppClosed("The app is closed. Open another on the same database.")


class Database(Protocol):
    """Anything else that goes wrong is a `StorageError`, after which a write may have landed.

    On PostgreSQL transactions overlap, so a rule must rest on a unique key or on a guarded
    `UPDATE` of one row, never on what a subquery saw.
    """

    dialect: Literal["sqlite", "postgres"]  # Only the derived indexes need to know.
    rates: Rates

    async def read(self, sql: str, *parameters: object) -> list[Row]: ...

    async def write(self, statements: Sequence[Statement]) -> None:
        """Run the statements as one transaction, and return once it is durable."""

    async def scrub(self, now: float) -> bool:
        """Remove what deleted rows have left in its files, as far as a client can. Says whether
        that is done; if not, ask again later."""

    async def close(self) -> None: ...
