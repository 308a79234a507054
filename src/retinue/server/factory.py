"""The ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from retinue.server import health
from retinue.server.ag_ui import route as ag_ui
from retinue.server.console import routes as console
from retinue.server.context import Server
from retinue.server.errors import ApiError, handle_errors
from retinue.server.gate import admit, keeping_slashes
from retinue.server.managed import (
    agents,
    credentials,
    environments,
    events,
    files,
    memories,
    memory_stores,
    memory_versions,
    resources,
    sessions,
    skills,
    threads,
    vaults,
)
from retinue.server.metrics import Observed
from retinue.server.native import events as native_events
from retinue.server.native import sessions as native_sessions
from retinue.server.native import tickets, turns

ROUTERS = [
    health.probes,
    health.router,
    agents.router,
    environments.router,
    sessions.router,
    events.router,
    threads.router,
    resources.router,
    files.router,
    skills.router,
    memory_stores.router,
    memories.router,
    memory_versions.router,
    vaults.router,
    credentials.router,
    native_sessions.router,
    native_events.router,
    tickets.router,
    turns.router,
    ag_ui.router,
]


def create_api(server: Server) -> ASGIApp:
    api = FastAPI(
        title="Retinue",
        version=version("retinue"),
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    api.state.server = server
    for router in (*ROUTERS, *console.ROUTERS):
        api.include_router(router)
    api.router.default = _no_route
    handle_errors(api)
    return Observed(keeping_slashes(api), server.metrics)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    await admit(Request(scope))
    route = f"{scope['method']} {scope['path']!r:.200}"
    message = f"Retinue does not implement {route}. /openapi.json lists the routes."
    raise ApiError(404, message, code="unsupported")
