"""A page in its frame, which names the tenant and says how many tickets are open."""

from fastapi.responses import HTMLResponse

from retinue.protocols.console.rendering import page
from retinue.server.context import Call
from retinue.service.overview import Overview

MOST_COUNTED = 10_000


def overview_of(call: Call) -> Overview:
    return Overview(call.tenancy, call.server.host.indexers)


async def framed(call: Call, template: str, /, **values: object) -> HTMLResponse:
    count = await overview_of(call).count_tickets(MOST_COUNTED)
    shown = f"{count:,}{'+' * (count == MOST_COUNTED)}" if count else ""
    who = {"tenant": call.key.tenant, "reach": call.tenant, "is_confined": bool(call.confinement)}
    return await page(template, open_tickets=shown, **who, **values)
