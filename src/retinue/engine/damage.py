"""Sessions that cannot be loaded, because something that they stored is lost or unreadable."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from retinue.core.errors import StorageError, is_damage

log = logging.getLogger(__name__)


class Damage:
    """Each is logged once, and then left alone until a caller finds it whole again."""

    def __init__(self) -> None:
        self.sessions: set[str] = set()

    @contextmanager
    def reading(self, session_id: str) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            if is_damage(error) and session_id not in self.sessions:
                self.sessions.add(session_id)
                log.error(
                    "Session %s cannot be loaded. Restore and resume it, or delete it. %s",
                    session_id,
                    error,
                )
            raise
        self.sessions.discard(session_id)
