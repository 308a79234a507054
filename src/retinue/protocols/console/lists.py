"""The pages that span sessions: their list, the inbox, and the form that starts one."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Query, Response

from retinue.core.errors import SessionNotFound
from retinue.core.status import SessionPhase
from retinue.protocols.console.auth import page_router
from retinue.protocols.console.layout import framed
from retinue.protocols.console.summaries import find_sessions, summary_of
from retinue.server.agent_lookup import agent_page
from retinue.server.context import Caller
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
    agents = await agent_page(call, Period(), False, 100, after)
    return await framed(
        call, "new.html", agents=agents, prompt_bytes=call.server.limits.prompt_bytes
    )


@router.get("/inbox")
async def inbox(call: Caller, after: str | None = None) -> Response:
    tickets, summaries = await call.tenancy.list_tickets(after or None, TICKETS), {}
    for id in {ticket.session_id for ticket in tickets}:
        with suppress(SessionNotFound):
            summaries[id] = await summary_of(call, id)
    return await framed(call, "inbox.html", tickets=tickets, sessions=summaries)


@router.get("/inbox/count")
async def inbox_count(call: Caller) -> Response:
    return await framed(call, "parts/inbox_count.html")
