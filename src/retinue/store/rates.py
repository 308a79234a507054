"""How much of the time ahead each key has booked for its requests."""

import time
from collections import OrderedDict
from math import inf
from typing import Protocol


class Rates(Protocol):
    async def book(self, key_id: str, seconds: float, ahead: float) -> float | None:
        """Book more seconds, unless that would pass `ahead`. Then it returns how long to wait."""


class LocalRates:
    """In this process alone."""

    def __init__(self) -> None:
        self._paid_until: OrderedDict[str, float] = OrderedDict()  # the last to book is last

    async def book(self, key_id: str, seconds: float, ahead: float) -> float | None:
        now = time.monotonic()
        while next(iter(self._paid_until.values()), inf) <= now:
            self._paid_until.popitem(last=False)
        booked = max(self._paid_until.get(key_id, now) - now, 0) + seconds
        if booked > ahead:
            return booked - ahead
        self._paid_until[key_id] = now + booked
        self._paid_until.move_to_end(key_id)
        return None
