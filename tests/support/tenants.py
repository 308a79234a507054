"""The Python API of another tenant, which otherwise only a server's keys reach."""

from copy import copy

from retinue.app.edge import wiring_of
from retinue.service.tenancy import Tenancy


def as_tenant(app, tenant):
    """A view of the open app. Do not close it."""
    view = copy(app)
    view._opened = Tenancy(wiring_of(app), tenant)
    return view
