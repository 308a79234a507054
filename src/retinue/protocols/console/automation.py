"""What goes on with nobody watching: schedules and webhooks."""

from fastapi import Response

from retinue.core.content import text_of
from retinue.protocols.console.auth import page_router
from retinue.protocols.console.layout import framed, overview_of
from retinue.server.context import Caller
from retinue.service.listeners import ListenerService
from retinue.service.schedules import ScheduleService, run_of, schedule_of

router = page_router()

SCHEDULES = 50
FIRINGS = 50
DELIVERIES = 20  # of each webhook: those that are failing, and those that were given up


@router.get("/schedules")
async def schedules(call: Caller, after: str | None = None) -> Response:
    service = ScheduleService(call.tenancy)
    found, rows = await service.records.page(cursor=after or None, limit=SCHEDULES), []
    for stored in found.items:
        last = (await service.runs.page(parent=stored.id, limit=1)).items
        rows.append((schedule_of(stored), run_of(last[0]) if last else None))
    return await framed(call, "schedules.html", schedules=rows, older=found.next)


@router.get("/schedules/{name}")
async def schedule(call: Caller, name: str, after: str | None = None) -> Response:
    service = ScheduleService(call.tenancy)
    stored = await service.get(name)
    found = await service.runs.page(parent=stored.id, cursor=after or None, limit=FIRINGS)
    return await framed(
        call,
        "schedule.html",
        schedule=schedule_of(stored),
        prompt=text_of(stored.plan.prompt),
        runs=list(map(run_of, found.items)),
        older=found.next,
    )


@router.get("/webhooks")
async def webhooks(call: Caller) -> Response:
    """The operator's own listeners are not a tenant's to see."""
    service, overview = ListenerService(call.tenancy), overview_of(call)
    shown = [
        (
            stored,
            await service.info(stored),
            await overview.failing_deliveries(stored.id, DELIVERIES),
            await service.undelivered(stored, None, DELIVERIES),
        )
        for stored in await service.catalog.all()
        if stored.endpoint
    ]
    return await framed(call, "webhooks.html", webhooks=shown)
