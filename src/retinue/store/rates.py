"""How much of the time ahead each key has booked for its requests."""

import time
from typing import Protocol


class Rates(Protocol):
    async def book(self, key_id: str, seconds: float, ahead: float) -> float | None:
        """Book more seconds, unless that would pass `ahead`. Then it returns how long to wait."""


class LocalRates:
    """In this process alone."""

    def __init__(self) -> None:
        self._paid_until: dict[str, float] = {}

    async def book(self, key_id: str, seconds: float, ahead: float) -> float | None:
        now = time.monotonic()
        booked = max(self._paid_until.get(key_id, now) - now, 0) + seconds
        if booked > ahead:
            return booked - ahead
        self._paid_until[key_id] = now + booked
        return None
