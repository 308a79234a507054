"""The pages that span sessions: their list, the inbox, and the form that starts one."""

from typing import Annotated, Literal

from fastapi import Query, Response

from retinue.protocols.console.auth import page_router
from retinue.protocols.console.layout import framed
from retinue.protocols.console.summaries import rows_of, summaries_by_id
from retinue.server.agent_lookup import agent_page
from retinue.server.context import Caller
from retinue.server.paging import Period
from retinue.service.search import Standing, find

router = page_router()

Before = Annotated[int | None, Query(ge=1, lt=2**62)]

SESSIONS = 50
TICKETS = 50
LAPSED_PAGES = 20
"""How many pages of nothing but tickets whose time is up the inbox looks past."""


@router.get("")
async def sessions(
    call: Caller,
    status: Standing | Literal[""] = "",
    search: Annotated[str, Query(max_length=200)] = "",
    before: Before = None,
) -> Response:
    indexers = call.server.host.indexers
    found = await find(call.tenancy, indexers, search.strip(), status or None, before, SESSIONS)
    return await framed(
        call,
        "sessions.html",
        sessions=await rows_of(call, found.sessions),
        status=status,
        search=search,
        before=before,
        older=found.older,
        is_whole=found.is_whole,
    )


@router.get("/new")
async def new_session(call: Caller, after: str | None = None) -> Response:
    agents = await agent_page(call, Period(), False, 100, after)
    return await framed(
        call, "new.html", agents=agents, prompt_bytes=call.server.limits.prompt_bytes
    )


@router.get("/inbox")
async def inbox(call: Caller, after: str | None = None) -> Response:
    tickets = await call.tenancy.list_tickets(after or None, TICKETS)
    for _ in range(LAPSED_PAGES):
        if not tickets and tickets.next_cursor:
            tickets = await call.tenancy.list_tickets(tickets.next_cursor, TICKETS)
    summaries = await summaries_by_id(call, (ticket.session_id for ticket in tickets))
    return await framed(call, "inbox.html", tickets=tickets, sessions=summaries, after=after)


@router.get("/inbox/count")
async def inbox_count(call: Caller) -> Response:
    return await framed(call, "parts/inbox_count.html")
