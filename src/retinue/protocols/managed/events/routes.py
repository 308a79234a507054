"""Sending, listing and streaming the events of a session, or of one of its threads."""

import re
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Response
from pydantic import BaseModel, ConfigDict

from retinue.core.commands import Command
from retinue.core.errors import InvalidInput, SessionNotFound
from retinue.core.facts import Fact
from retinue.protocols.managed.events import decode
from retinue.protocols.managed.events.content import Json
from retinue.protocols.managed.events.stream import START, Place, ThreadStream
from retinue.protocols.managed.events.workers import before_sending
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import Created, LongLimit, Page, Period
from retinue.server.responses import respond
from retinue.server.streams import STREAMING, EventStream, frame
from retinue.service import going_back
from retinue.service.session import Writes

router = keyed_router("/v1/sessions/{session_id}", "sessions")

Previews = Annotated[list[Literal["agent.message", "agent.thinking"]] | None, Query()]
After = Annotated[str | None, Query(description="An event's `cursor`, or 0 for every event.")]
RewindBefore = Annotated[
    str | None, Query(description="A turn to hide, with later ones, in the same commit.")
]
LastEventId = Annotated[str | None, Header(description="As `after`, which it overrides.")]


class SessionEvent(BaseModel):
    """Its other fields depend on its type. `cursor` is for `after` on the stream."""

    model_config = ConfigDict(extra="allow")

    id: str
    type: str
    processed_at: datetime
    cursor: str | None = None


class SentEvents(BaseModel):
    data: list[SessionEvent]


@router.post("/events", response_model=SentEvents)
async def send_events(
    call: Caller, session_id: str, body: decode.Batch, rewind_before: RewindBefore = None
) -> Response:
    """They are durable on return, all of them or none."""
    session = await call.session(session_id)
    if rewind_before is not None and not isinstance(body.events[0], decode.UserMessage):
        raise InvalidInput("rewind_before: begin with the user.message that replaces the turn.")
    replaced = None if rewind_before is None else await session.find_turn(rewind_before)
    details = await call.details(session)
    stream = ThreadStream(session, details, None)
    intents = await decode.read_intents(call, body.events)
    for id in {x.session_thread_id for x in intents if isinstance(x, decode.UserInterrupt)}:
        if id:
            await session.thread(id)
    await before_sending(call, session, details, body.events)
    response: dict[str, Any] = {}

    async def build() -> list[Command]:
        rewind = [await going_back.rewind(session, replaced)] if replaced else []
        return [*rewind, *decode.commands_for(session.state, intents)]

    def receipt(facts: list[Fact]) -> Writes:
        response["data"] = decode.echoes(body.events, stream.foresee(facts))
        return call.receipt(response)

    await session.submit(build, receipt)
    return respond(response)


@router.get("/events", response_model=Page[SessionEvent])
async def list_events(
    call: Caller,
    session_id: str,
    created: Created,
    types: Annotated[list[str] | None, Query()] = None,
    order: Literal["asc", "desc"] = "asc",
    limit: LongLimit = 1000,
    page: str | None = None,
) -> Response:
    stream = await _open(call, session_id)
    return await _page(stream, limit, page, order, created, frozenset(types or ()))


@router.get("/events/stream", **STREAMING)
async def stream_events(
    call: Caller,
    session_id: str,
    event_deltas: Previews = None,
    after: After = None,
    last_event_id: LastEventId = None,
) -> Response:
    """Only what happens from now on, unless a cursor is given."""
    return _stream(call, await _open(call, session_id), last_event_id or after, event_deltas)


@router.get("/threads/{thread_id}/events", response_model=Page[SessionEvent])
async def list_thread_events(
    call: Caller, session_id: str, thread_id: str, limit: LongLimit = 1000, page: str | None = None
) -> Response:
    stream = await _open(call, session_id, thread_id)
    return await _page(stream, limit, page, "asc", Period(), ())


@router.get("/threads/{thread_id}/stream", **STREAMING)
async def stream_thread_events(
    call: Caller,
    session_id: str,
    thread_id: str,
    event_deltas: Previews = None,
    after: After = None,
    last_event_id: LastEventId = None,
) -> Response:
    stream = await _open(call, session_id, thread_id)
    return _stream(call, stream, last_event_id or after, event_deltas)


async def _open(call: Call, session_id: str, thread_id: str | None = None) -> ThreadStream:
    session = await call.session(session_id)
    if thread_id is not None:
        await session.thread(thread_id)
    return ThreadStream(session, await call.details(session), thread_id)


async def _page(
    stream: ThreadStream,
    limit: int,
    page: str | None,
    order: str,
    period: Period,
    types: Collection[str],
) -> Response:
    if order == "asc":
        found = stream.forwards(_place(page, stream, "page") if page else START)
    else:
        found = stream.backwards(_place(page, stream, "page") if page else stream.now)
    data: list[Json] = []
    async with aclosing(found):
        async for _, at, shown in found:
            if at in period and (not types or shown["type"] in types):
                if len(data) == limit:
                    return respond({"data": data, "next_page": data[-1]["cursor"]})
                data.append(shown)
    return respond({"data": data, "next_page": None})


def _stream(
    call: Call, stream: ThreadStream, after: str | None, previews: Collection[str] | None
) -> Response:
    """Its place is fixed before the headers go out, so nothing sent after them can be missed."""
    place = _place(after, stream, "after") if after else stream.now

    async def frames() -> AsyncGenerator[bytes]:
        try:
            async with aclosing(stream.follow(place, previews or ())) as batches:
                async for batch in batches:
                    if batch:
                        yield b"".join(frame(e["type"], e, e.get("cursor")) for e in batch)
        except SessionNotFound:
            deleted = {"id": "sevt_deleted", "processed_at": datetime.now(UTC)}
            yield frame("session.deleted", {"type": "session.deleted", **deleted})

    return EventStream(call, frames())


def _place(cursor: str, stream: ThreadStream, parameter: str) -> Place:
    if cursor == "0":
        return START
    match = re.fullmatch(r"([1-9][0-9]{0,17})\.([0-9]{1,9})", cursor)
    if match is None or (place := Place(int(match[1]), int(match[2]))) > stream.now:
        raise InvalidInput(f"{parameter}: pass the `cursor` of one of this session's events, or 0.")
    return place
