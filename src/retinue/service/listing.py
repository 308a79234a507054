"""Lists across sessions, a page at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from retinue.core.errors import InvalidInput
from retinue.core.serialisable import Serialisable
from retinue.core.status import SessionPhase
from retinue.core.usage import Usage
from retinue.store.sessions import SessionRecord

T = TypeVar("T")

LARGEST_PAGE = 1000


class Page(list[T]):
    """A list. If there is more, pass its `next_cursor` as `after` to get that."""

    def __init__(self, items: Iterable[T] = (), next_cursor: str | None = None) -> None:
        super().__init__(items)
        self.next_cursor = next_cursor


class SessionInfo(Struct, Serialisable, frozen=True):
    """A session at a glance. Times are seconds since the Unix epoch."""

    id: str
    expert_id: str
    status: SessionPhase
    metadata: dict[str, Any]
    usage: Usage
    created_at: float
    updated_at: float
    branched_from: str | None
    title: str | None = None


def session_info(record: SessionRecord) -> SessionInfo:
    binding, state = record.binding, record.checkpoint
    return SessionInfo(
        id=state.session_id,
        expert_id=binding.expert_id,
        status=record.phase,
        metadata=binding.metadata_at(state),
        usage=state.usage,
        created_at=binding.created_at,
        updated_at=record.updated_at,
        branched_from=binding.branched_from,
        title=state.title,
    )


def page_of(keyed: Sequence[tuple[int, T]], limit: int) -> Page[T]:
    """`keyed` holds one item more than the page if there is a next one."""
    next_cursor = str(keyed[limit - 1][0]) if len(keyed) > limit else None
    return Page((item for _, item in keyed[:limit]), next_cursor)


def accept_cursor(after: str | int | None) -> int:
    text = "0" if after is None else str(after)
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InvalidInput(f"{after!r:.80} is not a cursor. Pass one that you were given.")
    return int(text)


def accept_limit(limit: int, most: float = LARGEST_PAGE) -> int:
    if type(limit) is not int or not 1 <= limit <= most:
        raise InvalidInput(f"The limit must be a whole number from 1 to {most}, not {limit!r:.80}.")
    return limit
