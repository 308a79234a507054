"""A session's events as the library has them: one for each fact, with a whole number for cursor."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Literal

from fastapi import Header, Query, Response

from retinue.core.errors import SessionNotFound
from retinue.core.output import Delta
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.paging import LongLimit
from retinue.server.responses import respond
from retinue.server.streams import STREAMING, EventStream, frame

router = keyed_router("/v1/retinue/sessions/{session_id}/events", "retinue")

Cursor = Annotated[int | None, Query(ge=0, lt=2**63)]


@router.get("")
async def list_raw_events(
    call: Caller,
    session_id: str,
    after: Cursor = None,
    before: Cursor = None,
    order: Literal["asc", "desc"] = "asc",
    limit: LongLimit = 200,
) -> Response:
    """The first events between two cursors or, with `desc`, the last, newest first."""
    session = await call.session(session_id)
    head = session.state.head
    start, end = after or 0, head if before is None else min(head, before - 1)
    has_more = end - start > limit
    if has_more:
        start, end = (start, start + limit) if order == "asc" else (end - limit, end)
    facts = [fact async for fact in session.facts(start, end)]
    data = facts if order == "asc" else facts[::-1]
    return respond({"data": data, "has_more": has_more, "head": head})


@router.get("/stream", **STREAMING)
async def stream_raw_events(
    call: Caller,
    session_id: str,
    after: Cursor = None,
    deltas: bool = False,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63)] = None,
) -> Response:
    """The events past a cursor, by default the latest. `deltas` adds frames of the type `delta`."""
    session = await call.session(session_id)
    cursor = next(at for at in (last_event_id, after, session.state.head) if at is not None)

    async def frames() -> AsyncGenerator[bytes]:
        with suppress(SessionNotFound):
            async with aclosing(session.follow_facts(cursor, deltas=deltas)) as sources:
                async for source in sources:
                    if isinstance(source, Delta):
                        yield frame("delta", {"type": "delta", "delta": source})
                    else:
                        yield frame(source.type, source, str(source.cursor))

    return EventStream(call, frames())
