"""The two answers to a run that asks to send a request."""

from collections.abc import Callable

from msgspec import Struct

from retinue.core.step import Fault, Reply


class Permit(Struct, frozen=True):
    """Send one request now, and then release this once: with None, if it was cut short."""

    release: Callable[[Reply | Fault | None], None] = lambda _: None


class Wait(Struct, frozen=True):
    """Park. The run is woken when its turn comes, and should ask again at `until` if it is not."""

    waiting_for: str
    until: float
