"""Nobody can beat while the database is away, so that time must not count against a heartbeat."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

from retinue.core.errors import StorageError

log = logging.getLogger(__name__)


class Outages:
    """As one worker has seen them."""

    def __init__(self, heartbeat_timeout: float) -> None:
        self._timeout = heartbeat_timeout
        self._began: float | None = None
        self._ended = -inf
        self._length = 0.0

    @property
    def under_way(self) -> bool:
        return self._began is not None

    @property
    def stale_after(self) -> float:
        """The silence that means a worker is dead. It is longer for a while after an outage."""
        return self._timeout + self._excused()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around a request. One that fails, or is answered very late, begins an outage."""
        asked_at = monotonic()
        try:
            yield
        except StorageError as error:
            self._begin(asked_at, str(error))
            raise
        if (took := monotonic() - asked_at) > self._timeout / 2:
            self._begin(asked_at, f"An answer took {took:.1f} s.")

    def end(self) -> None:
        if self._began is not None:
            length, self._began = monotonic() - self._began, None
            self._length, self._ended = max(length, self._excused()), monotonic()
            log.warning("The database is back after %.1f s", length)

    def _begin(self, at: float, why: str) -> None:
        if self._began is None:
            self._began = at
            log.warning("Waiting for the database: %s", why)

    def _excused(self) -> float:
        return self._length if monotonic() < self._ended + self._timeout else 0
