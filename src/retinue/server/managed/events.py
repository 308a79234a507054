"""Sending, listing and streaming the events of a session, or of one of its threads."""

import re
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Response
from pydantic import BaseModel, ConfigDict

from retinue.app.edge import commit
from retinue.core.commands import Command
from retinue.core.errors import InvalidInput, SessionNotFound
from retinue.core.facts import Fact
from retinue.core.state import State
from retinue.server.context import Call, Caller
from retinue.server.gate import keyed_router
from retinue.server.managed import sending
from retinue.server.managed.content import Json
from retinue.server.managed.details import Details
from retinue.server.managed.projection import Place
from retinue.server.managed.threads import find_thread
from retinue.server.managed.timeline import START, Timeline
from retinue.server.paging import Created, LongLimit, Page, Period
from retinue.server.responses import respond
from retinue.server.streams import STREAMING, EventStream, frame
from retinue.store.database import Statement

router = keyed_router("/v1/sessions/{session_id}", "sessions")

Previews = Annotated[list[Literal["agent.message", "agent.thinking"]] | None, Query()]
After = Annotated[str | None, Query(description="An event's `cursor`, or 0 for every event.")]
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
async def send_events(call: Caller, session_id: str, body: sending.Batch) -> Response:
    """They are durable on return, all of them or none."""
    timeline = await _timeline(call, session_id)
    live, intents = timeline.live, await sending.read_intents(call, body.events)
    for id in {x.session_thread_id for x in intents if isinstance(x, sending.UserInterrupt)}:
        if id:
            await find_thread(live, id)
    response: dict[str, Any] = {}

    def build(state: State) -> list[Command]:
        return list(sending.commands_for(state, intents))

    def receipt(facts: list[Fact]) -> list[Statement]:
        response["data"] = sending.echoes(body.events, timeline.foresee(live.state, facts))
        return call.receipt(response)

    await commit(live, build, receipt)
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
    timeline = await _timeline(call, session_id)
    return await _page(timeline, limit, page, order, created, frozenset(types or ()))


@router.get("/events/stream", **STREAMING)
async def stream_events(
    call: Caller,
    session_id: str,
    event_deltas: Previews = None,
    after: After = None,
    last_event_id: LastEventId = None,
) -> Response:
    """Only what happens from now on, unless a cursor is given."""
    return _stream(call, await _timeline(call, session_id), last_event_id or after, event_deltas)


@router.get("/threads/{thread_id}/events", response_model=Page[SessionEvent])
async def list_thread_events(
    call: Caller, session_id: str, thread_id: str, limit: LongLimit = 1000, page: str | None = None
) -> Response:
    timeline = await _timeline(call, session_id, thread_id)
    return await _page(timeline, limit, page, "asc", Period(), ())


@router.get("/threads/{thread_id}/stream", **STREAMING)
async def stream_thread_events(
    call: Caller,
    session_id: str,
    thread_id: str,
    event_deltas: Previews = None,
    after: After = None,
    last_event_id: LastEventId = None,
) -> Response:
    timeline = await _timeline(call, session_id, thread_id)
    return _stream(call, timeline, last_event_id or after, event_deltas)


async def _timeline(call: Call, session_id: str, thread_id: str | None = None) -> Timeline:
    live = await call.session(session_id)
    if thread_id is not None:
        await find_thread(live, thread_id)
    agent = (await Details.read(live.store.db, live.id)).agent
    return Timeline(live, agent.name if agent else live.binding.expert_id, thread_id)


async def _page(
    timeline: Timeline,
    limit: int,
    page: str | None,
    order: str,
    period: Period,
    types: Collection[str],
) -> Response:
    if order == "asc":
        found = timeline.forwards(_place(page, timeline, "page") if page else START)
    else:
        found = timeline.backwards(_place(page, timeline, "page") if page else timeline.now)
    data: list[Json] = []
    async with aclosing(found):
        async for event, shown in found:
            if event.at in period and (not types or shown["type"] in types):
                if len(data) == limit:
                    return respond({"data": data, "next_page": data[-1]["cursor"]})
                data.append(shown)
    return respond({"data": data, "next_page": None})


def _stream(
    call: Call, timeline: Timeline, after: str | None, previews: Collection[str] | None
) -> Response:
    """Its place is fixed before the headers go out, so nothing sent after them can be missed."""
    place = _place(after, timeline, "after") if after else timeline.now

    async def frames() -> AsyncGenerator[bytes]:
        try:
            async with aclosing(timeline.follow(place, previews or ())) as batches:
                async for batch in batches:
                    if batch:
                        yield b"".join(frame(e["type"], e, e.get("cursor")) for e in batch)
        except SessionNotFound:
            deleted = {"id": "sevt_deleted", "processed_at": datetime.now(UTC)}
            yield frame("session.deleted", {"type": "session.deleted", **deleted})

    return EventStream(call, frames())


def _place(cursor: str, timeline: Timeline, parameter: str) -> Place:
    if cursor == "0":
        return START
    match = re.fullmatch(r"([1-9][0-9]{0,17})\.([0-9]{1,9})", cursor)
    if match is None or (place := Place(int(match[1]), int(match[2]))) > timeline.now:
        raise InvalidInput(f"{parameter}: pass the `cursor` of one of this session's events, or 0.")
    return place
