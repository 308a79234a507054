"""How much each key may use: requests of all servers, and streams of this one."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

from retinue.catalog.keys import Key
from retinue.server.errors import ApiError
from retinue.server.settings import Settings
from retinue.service.host import Host


class Quotas:
    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._host = host
        self.streams: Counter[str] = Counter()

    async def count_request(self, key: Key) -> None:
        """Each request books a share of a minute, and a key may book one minute ahead."""
        rate = key.requests_per_minute or self._settings.requests_per_minute
        if (wait := await self._host.book_request(key.id, 60 / rate, 60)) is not None:
            raise _over(f"{rate:,} requests a minute", wait)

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
            if not self.streams[key.id]:  # In an app, each user is a key.
                del self.streams[key.id]


def _over(limit: str, wait: float) -> ApiError:
    return ApiError(
        429, f"This key is limited to {limit}.", {"retry-after": str(max(ceil(wait), 1))}
    )
