"""How much of one server each key may use."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

from retinue.catalog.keys import Key
from retinue.server.errors import ApiError
from retinue.server.settings import Settings


class Quotas:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paid_until: dict[str, float] = {}
        self.streams: Counter[str] = Counter()

    def count_request(self, key: Key) -> None:
        """Each request books a share of a minute, and a key may book one minute ahead."""
        rate, now = key.requests_per_minute or self._settings.requests_per_minute, time.monotonic()
        booked = max(self._paid_until.get(key.id, now) - now, 0) + 60 / rate
        if booked > 60:
            raise _over(f"{rate:,} requests a minute", wait=booked - 60)
        self._paid_until[key.id] = now + booked

    @contextmanager
    def open_stream(self, key: Key) -> Iterator[None]:
        most = key.open_streams or self._settings.open_streams
        if self.streams[key.id] >= most:
            raise _over(f"{most:,} open streams", wait=1)
        self.streams[key.id] += 1
        try:
            yield
        finally:
            self.streams[key.id] -= 1


def _over(limit: str, wait: float) -> ApiError:
    return ApiError(429, f"This key is limited to {limit}.", {"retry-after": str(ceil(wait))})
