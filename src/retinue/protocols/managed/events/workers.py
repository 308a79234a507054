"""What sending events has to do with workers."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import aclosing

from retinue.core.errors import InvalidInput
from retinue.core.state import Approved, Started
from retinue.protocols.managed.events.decode import Result, Sent, WorkerResult
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.server.errors import ApiError
from retinue.server.worker_access import queue_of
from retinue.service.session import SessionService

DRIVER_TIME = 10  # seconds


async def before_sending(
    call: Call, session: SessionService, details: Details, events: Sequence[Sent]
) -> None:
    """The item comes first, so that a worker that a webhook wakes finds it."""
    only_results = all(isinstance(event, Result) for event in events)
    if call.key.environment and not only_results:
        raise ApiError(403, "A worker may send only the results of tools.")
    if not details.self_hosted and any(isinstance(event, WorkerResult) for event in events):
        raise InvalidInput("user.tool_result is for sessions in a self_hosted environment.")
    if ids := {event.tool_use_id for event in events if isinstance(event, WorkerResult)}:
        await _until_asked_for(session, ids)
    if details.self_hosted and not only_results and not session.state.closed:
        await queue_of(call, details.environment_id).enqueue(session.id, session.state.head)


async def _until_asked_for(session: SessionService, ids: Collection[str]) -> None:
    """A worker runs a call once it is confirmed, and may be done before a driver has opened the
    ticket for its result."""

    def early() -> bool:
        calls = (run.calls.get(id) for run in session.state.active() for id in ids)
        return any(isinstance(held, Approved | Started) for held in calls)

    try:
        async with asyncio.timeout(DRIVER_TIME):
            async with aclosing(session.follow_facts(session.state.head)) as facts:
                while early() and await anext(facts, None) is not None:
                    pass
    except TimeoutError:
        message = "No process has taken the session up since the call was confirmed. Try again."
        raise ApiError(503, message, {"retry-after": "1"}) from None
