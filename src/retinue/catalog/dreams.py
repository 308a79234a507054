"""Dreams: turns that rework a memory store from past sessions."""

from typing import Literal

from retinue.catalog.records import Record
from retinue.core.facts import Failure
from retinue.core.usage import Usage

DreamStatus = Literal["pending", "running", "completed", "failed", "canceled"]


class StoredDream(Record, frozen=True, kw_only=True):
    """Its turn says how it stands. That is copied here once it has ended, to outlast the session.

    It reads the store `source_id`, and writes to `target_id`, which may be the same.
    """

    source_id: str
    target_id: str
    past_session_ids: tuple[str, ...]
    model: str
    instructions: str | None
    session_id: str
    turn_id: str
    status: DreamStatus = "pending"
    usage: Usage = Usage()
    error: Failure | None = None
    ended_at: float | None = None

    kind = "dream"


class StoreClaim(Record, frozen=True, kw_only=True):
    """The last dream to rework a memory store in place. Its `parent` is that store."""

    dream_id: str

    kind = "claim on a memory store"
