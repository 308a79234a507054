"""How a dream stands, which is how its turn does."""

import time

from msgspec.structs import replace

from retinue.catalog.dreams import DreamStatus, StoredDream
from retinue.core.errors import SessionNotFound
from retinue.core.facts import Failure
from retinue.core.run_tree import turn_usage
from retinue.core.status import Status
from retinue.server.context import Call

_STATUSES: dict[Status, DreamStatus] = {
    Status.QUEUED: "pending",
    Status.SUCCEEDED: "completed",
    Status.FAILED: "failed",
    Status.INTERRUPTED: "canceled",
    Status.CANCELLED: "canceled",
}
_DELETED = Failure("session_deleted", "Its session was deleted before it was seen to end.")


async def current(call: Call, dream: StoredDream) -> StoredDream:
    """The first reader to see that it has ended records that."""
    if dream.ended_at is not None:
        return dream
    try:
        now = await _by_its_turn(call, dream)
    except SessionNotFound:
        now = replace(dream, status="failed", error=_DELETED, ended_at=time.time())
    if now.ended_at is None:
        return now
    return await call.catalog.dreams.change(dream.id, lambda old: old if old.ended_at else now)


async def _by_its_turn(call: Call, dream: StoredDream) -> StoredDream:
    session = await call.session(dream.session_id)
    turn = await session.turn_state(dream.turn_id)
    status, ended = _STATUSES.get(turn.root.status, "running"), None
    if turn.root.status.ended:
        ended = await session.fact((await session.find_turn(turn.id)).ended or 0)
    return replace(
        dream,
        status=status,
        usage=turn_usage(turn),
        error=turn.root.error if status == "failed" else None,
        ended_at=ended.at if ended else None,
    )
