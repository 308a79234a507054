"""The pages of one session."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Query, Response

from retinue.core.facts import Thread
from retinue.core.rules.scheduling import session_phase
from retinue.core.state import State
from retinue.protocols.console.auth import Unchanged, page_router
from retinue.protocols.console.layout import framed
from retinue.protocols.console.lists import Before
from retinue.protocols.console.spending import shares_by_expert
from retinue.protocols.console.stream import changes
from retinue.protocols.console.summaries import Summary, summary_of
from retinue.protocols.console.windows import floor, read_charts, read_runs
from retinue.server.context import Call, Caller
from retinue.server.streams import EventStream
from retinue.service.reading import SessionReader
from retinue.views.request_text import sections_of

router = page_router("/sessions/{session_id}")

TURNS = 10
EVENTS = 100
THREADS = 100
REQUESTS = 10


@dataclass(frozen=True)
class _Opened:
    """All of a page shows the session as of `state`."""

    call: Call
    reader: SessionReader
    state: State
    summary: Summary

    async def thread(self, id: str | None) -> Thread:
        return await self.reader.thread(id) if id else self.state.root

    async def page(self, name: str, **values: object) -> Response:
        heading = {"session": self.summary, "state": self.state, "phase": session_phase(self.state)}
        response = await framed(self.call, f"session/{name}.html", **heading, **values)
        response.headers["etag"] = _version(self.state)
        return response


def _version(state: State) -> str:
    """Some tabs are costly, and every tab asks again and again whether it has changed."""
    return f'W/"{state.head}"'


async def _open(
    call: Caller, session_id: str, if_none_match: Annotated[str, Header()] = ""
) -> _Opened:
    reader = await call.session(session_id)
    if if_none_match == _version(reader.state):
        raise Unchanged
    return _Opened(call, reader, reader.state, await summary_of(call, session_id))


Opened = Annotated[_Opened, Depends(_open)]


@router.get("")
async def conversation(
    session: Opened, thread: str | None = None, before: Before = None
) -> Response:
    reader, state, shown = session.reader, session.state, await session.thread(thread)
    runs, earlier = await read_runs(reader, state, shown.id, before)
    charts, _ = await read_charts(reader, state, None, 1)
    return await session.page(
        "conversation",
        thread=shown,
        runs=runs,
        earlier=earlier,
        chart=charts[0] if charts else None,
        floor=floor(state),
        is_latest=before is None,
        undriven=False,
        prompt_bytes=session.call.server.limits.prompt_bytes,
    )


@router.get("/changes")
async def conversation_changes(
    session: Opened, after: Annotated[int, Query(ge=0, lt=2**62)], thread: str | None = None
) -> Response:
    call, shown = session.call, await session.thread(thread)
    return EventStream(call, changes(call, session.reader, session.summary, shown, after))


@router.get("/timeline")
async def timeline(session: Opened, before: Before = None) -> Response:
    charts, earlier = await read_charts(session.reader, session.state, before, TURNS)
    response = await session.page("timeline", charts=charts, earlier=earlier, is_latest=not before)
    if session.state.turns:  # Its bars grow with no new fact.
        del response.headers["etag"]
    return response


@router.get("/turns/{turn_id}/requests")
async def requests(
    session: Opened, turn_id: str, after: Annotated[int, Query(ge=0, lt=2**62)] = 0
) -> Response:
    sent, end = await session.reader.requests(turn_id), after + REQUESTS
    shown = [(request, list(sections_of(request))) for request in sent[after:end]]
    later = end if end < len(sent) else None
    return await session.page("requests", requests=shown, first=after, later=later)


@router.get("/threads")
async def threads(session: Opened, before: Before = None) -> Response:
    _, *members = await session.reader.threads()
    end = min(before or len(members), len(members))
    start = max(end - THREADS, 0)
    return await session.page("threads", members=members[start:end], earlier=start)


@router.get("/usage")
async def usage(session: Opened) -> Response:
    shares = await shares_by_expert(session.reader, session.state.head)
    return await session.page("usage", shares=shares)


@router.get("/manifest")
async def manifest(session: Opened) -> Response:
    pinned = await session.call.manifest(session.state)
    return await session.page("manifest", manifest=pinned)


@router.get("/files")
async def files(session: Opened, after: str | None = None) -> Response:
    stored = session.call.catalog.files
    await stored.delete_expired()
    if not after:
        await session.call.tenancy.inputs.publish_outputs(session.reader.live)
    found = await stored.records.page(parent=session.reader.id, cursor=after or None, limit=100)
    return await session.page("files", files=found)


@router.get("/events")
async def events(session: Opened, before: Before = None) -> Response:
    reader, head = session.reader, session.state.head
    end = min(before - 1, head) if before else head
    start = max(end - EVENTS, 0)
    facts = [fact async for fact in reader.facts(start, end)]
    return await session.page("events", events=facts, earlier=start and start + 1)
