"""A page in its frame, which says how many tickets are open."""

from fastapi.responses import HTMLResponse

from retinue.protocols.console.rendering import page
from retinue.server.context import Call

MOST_COUNTED = 20


async def framed(call: Call, template: str, /, **values: object) -> HTMLResponse:
    tickets = await call.tenancy.list_tickets(None, MOST_COUNTED)
    count = f"{MOST_COUNTED}+" if tickets.next_cursor else len(tickets) or ""
    return await page(template, open_tickets=count, **values)
