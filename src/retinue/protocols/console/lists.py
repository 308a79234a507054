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
PAGES_SKIPPED = 20
"""How many pages of tickets the inbox looks past, if it would show none of them."""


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
    """It leaves out the calls that self-hosted workers are to run."""
    cursor = after or None
    for _ in range(PAGES_SKIPPED + 1):
        found = await call.tenancy.list_tickets(cursor, TICKETS)
        sessions = await summaries_by_id(call, (ticket.session_id for ticket in found))
        tickets = [
            (ticket, session)
            for ticket in found
            if (session := sessions.get(ticket.session_id))
            and not session.details.is_for_a_worker(ticket)
        ]
        if not (cursor := found.next_cursor) or tickets:
            break
    return await framed(call, "inbox.html", tickets=tickets, after=after, newer=cursor)


@router.get("/inbox/count")
async def inbox_count(call: Caller) -> Response:
    return await framed(call, "parts/inbox_count.html")
