"""The service under an open app, for Retinue's own edges: the server and the command line."""

from copy import copy

from retinue.app.app import App, tenancy_of
from retinue.service.host import Host
from retinue.service.reading import SessionReader
from retinue.service.tenancy import Tenancy
from retinue.service.wiring import Wiring


def wiring_of(app: App) -> Wiring:
    return tenancy_of(app).wiring


def host_of(app: App) -> Host:
    return Host(wiring_of(app))


async def reader_of(app: App, session_id: str) -> SessionReader:
    return SessionReader(await tenancy_of(app).current(session_id))


def as_tenant(app: App, tenant: str) -> App:
    """The open app, confined to one tenant. Do not close it."""
    view = copy(app)
    view._opened = Tenancy(wiring_of(app), tenant)
    return view
