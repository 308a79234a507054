"""The service under an open app, for Retinue's own edges: the server and the command line."""

from collections.abc import Mapping
from typing import Any

from retinue.app.app import App, tenancy_of
from retinue.app.schedules import Schedules
from retinue.service.host import Host
from retinue.service.reading import SessionReader
from retinue.service.schedules import ScheduleService
from retinue.service.wiring import Wiring


def wiring_of(app: App) -> Wiring:
    return tenancy_of(app).wiring


def host_of(app: App) -> Host:
    return Host(wiring_of(app))


async def reader_of(app: App, session_id: str) -> SessionReader:
    return SessionReader(await tenancy_of(app).current(session_id))


async def declare_schedules(app: App, origin: str, given: Mapping[str, Mapping[str, Any]]) -> None:
    """Set a file's schedules, and delete those that the file of the same team no longer has."""
    for name, arguments in given.items():
        await Schedules(tenancy_of(app), origin).set(name, **arguments)
    await ScheduleService(tenancy_of(app)).keep_only(origin, given)
