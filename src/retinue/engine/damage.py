"""Sessions that cannot be loaded, because what they stored is lost, unreadable or too new."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from retinue.core.errors import StorageError, is_damage
from retinue.store.versions import is_too_new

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
                if is_too_new(error):
                    log.warning("A session is left to newer processes. %s", error)
                    raise
                log.error(
                    "Session %s cannot be loaded. Restore and resume it, or delete it. %s",
                    session_id,
                    error,
                )
            raise
        self.sessions.discard(session_id)
