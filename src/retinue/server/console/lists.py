"""The pages that span sessions: their list, the inbox, and the form that starts one."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Query, Response

from retinue.core.errors import SessionNotFound
from retinue.core.status import SessionPhase
from retinue.server.console.door import page_router
from retinue.server.console.framing import framed
from retinue.server.console.summaries import find_sessions, summary_of
from retinue.server.context import Caller
from retinue.server.managed.agents import list_agents
from retinue.server.paging import Period

router = page_router()

Before = Annotated[int | None, Query(ge=1, lt=2**62)]

TICKETS = 50


@router.get("")
async def sessions(
    call: Caller,
    status: SessionPhase | Literal[""] = "",
    search: Annotated[str, Query(max_length=200)] = "",
    before: Before = None,
) -> Response:
    found, older = await find_sessions(call, status or None, search.strip(), before)
    return await framed(
        call,
        "sessions.html",
        sessions=found,
        status=status,
        search=search,
        before=before,
        older=older,
    )


@router.get("/new")
async def new_session(call: Caller, after: str | None = None) -> Response:
    agents = await list_agents(call, Period(), limit=100, page=after)
    return await framed(
        call, "new.html", agents=agents, prompt_bytes=call.server.limits.prompt_bytes
    )


@router.get("/inbox")
async def inbox(call: Caller, after: str | None = None) -> Response:
    tickets, summaries = await call.app.list_tickets(after=after or None, limit=TICKETS), {}
    for id in {ticket.session_id for ticket in tickets}:
        with suppress(SessionNotFound):
            summaries[id] = await summary_of(call, id)
    return await framed(call, "inbox.html", tickets=tickets, sessions=summaries)


@router.get("/inbox/count")
async def inbox_count(call: Caller) -> Response:
    return await framed(call, "parts/inbox_count.html")
