"""The pages of one session."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Query, Response
from msgspec.structs import replace

from retinue.core.content import text_of
from retinue.core.facts import RunQueued, Thread
from retinue.core.state import State
from retinue.core.usage import Usage
from retinue.protocols.console.auth import Unchanged, page_router
from retinue.protocols.console.layout import framed, overview_of
from retinue.protocols.console.lists import Before
from retinue.protocols.console.stream import changes
from retinue.protocols.console.summaries import Summary, answerable, lacking, summary_of
from retinue.protocols.console.windows import floor, read_charts, read_latest_chart, read_runs
from retinue.server.context import Call, Caller
from retinue.server.streams import EventStream
from retinue.service.session import SessionService
from retinue.threads import to_thread
from retinue.views.request_text import sections_of

router = page_router("/sessions/{session_id}")

TURNS = 10
EVENTS = 100
THREADS = 100
REQUESTS = 10
MESSAGES = 30  # of each request, unless the whole is asked for


@dataclass(frozen=True)
class _Opened:
    """All of a page shows the session as of `state`."""

    call: Call
    reader: SessionService
    state: State
    summary: Summary

    async def thread(self, id: str | None) -> Thread:
        return await self.reader.thread(id) if id else self.state.root

    async def page(self, name: str, *, is_of_the_log: bool = True, **values: object) -> Response:
        """While a turn is unfinished, its bars and its waits change with no new fact."""
        lacks = None if name == "conversation" else await lacking(self.reader)  # Its stream tells.
        heading = {"session": self.summary.at(self.state, lacks), "state": self.state}
        response = await framed(self.call, f"session/{name}.html", **heading, **values)
        if is_of_the_log and (not self.state.turns or name == "requests"):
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
    return await session.page(
        "conversation",
        thread=shown,
        runs=runs,
        earlier=earlier,
        chart=await read_latest_chart(reader, state),
        floor=floor(state),
        is_latest=before is None,
        tickets=answerable(state, reader.now()),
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
    return await session.page("timeline", charts=charts, earlier=earlier, is_latest=not before)


@router.get("/turns/{turn_id}/edit")
async def edit(session: Opened, turn_id: str) -> Response:
    queued = await session.reader.fact((await session.reader.find_turn(turn_id)).opened)
    assert isinstance(queued, RunQueued)
    return await session.page(
        "edit",
        turn=queued,
        text=text_of(queued.content),
        prompt_bytes=session.call.server.limits.prompt_bytes,
    )


@router.get("/turns/{turn_id}/requests")
async def requests(
    session: Opened,
    turn_id: str,
    after: Annotated[int, Query(ge=0, lt=2**62)] = 0,
    whole: bool = False,
) -> Response:
    part = None if whole else await session.reader.requests_within(turn_id)
    sent, end = await session.reader.requests(turn_id) if part is None else part, after + REQUESTS
    shown = []
    for request in sent[after:end]:
        skipped = 0 if whole else max(len(request.messages) - MESSAGES, 0)
        sections = sections_of(replace(request, messages=request.messages[skipped:]))
        shown.append((request, list(sections), skipped))
    later = end if end < len(sent) else None
    total = sum((request.usage for request in sent), Usage())
    return await session.page(
        "requests", requests=shown, first=after, later=later, total=total, is_part=bool(part)
    )


@router.get("/threads")
async def threads(session: Opened, before: Before = None) -> Response:
    members, earlier = await overview_of(session.call).members(session.reader, before, THREADS)
    return await session.page("threads", members=members, earlier=earlier)


@router.get("/usage")
async def usage(session: Opened) -> Response:
    tally, is_whole = await overview_of(session.call).tally(session.reader, session.state.head)
    return await session.page("usage", is_of_the_log=is_whole, tally=tally, is_whole=is_whole)


@router.get("/manifest")
async def manifest(session: Opened) -> Response:
    pinned = await session.call.manifest(session.state)
    details = await session.call.details(session.reader)
    return await session.page("manifest", manifest=pinned, details=details)


@router.get("/files")
async def files(session: Opened, after: str | None = None) -> Response:
    """The catalog keeps its copy of a file that has left the workspace."""
    stored, inputs = session.call.catalog.files, session.call.tenancy.inputs
    await stored.delete_expired()
    if not after:
        await inputs.publish_outputs(session.reader.live)
    found = await stored.records.page(parent=session.reader.id, cursor=after or None, limit=100)
    outputs = await inputs.outputs(session.reader.live)
    present = {output.path for output in await to_thread(outputs.list_all)}
    shown = [file for file in found.items if file.name in present]
    return await session.page("files", is_of_the_log=False, files=shown, older=found.next)


@router.get("/events")
async def events(session: Opened, before: Before = None) -> Response:
    reader, head = session.reader, session.state.head
    end = min(before - 1, head) if before else head
    start = max(end - EVENTS, 0)
    facts = [fact async for fact in reader.facts(start, end)]
    return await session.page("events", events=facts, earlier=start and start + 1)
