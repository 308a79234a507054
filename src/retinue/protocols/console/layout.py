"""A page in its frame, which names the tenant and says how many tickets await a person."""

from fastapi.responses import HTMLResponse

from retinue.protocols.console.rendering import page
from retinue.server.context import Call
from retinue.server.details import Details
from retinue.service.overview import Overview

MOST_COUNTED = 10_000


def overview_of(call: Call) -> Overview:
    return Overview(call.tenancy, call.server.host.indexers)


async def framed(call: Call, template: str, /, **values: object) -> HTMLResponse:
    count = await _count_inbox(call)
    shown = f"{count:,}{'+' * (count == MOST_COUNTED)}" if count else ""
    who = {"tenant": call.key.tenant, "reach": call.tenant, "is_confined": bool(call.confinement)}
    return await page(template, open_tickets=shown, **who, **values)


async def _count_inbox(call: Call) -> int:
    overview = overview_of(call)
    if (count := await overview.count_tickets(MOST_COUNTED)) in (0, MOST_COUNTED):
        return count
    for ticket in await overview.self_hosted_tickets():
        details = Details.decode(await call.directory.details(ticket.session_id))
        count -= details.is_for_a_worker(ticket)
    return max(count, 0)
