"""The ASGI application."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from retinue.server import health
from retinue.server.auth import admit, keeping_slashes
from retinue.server.context import Server
from retinue.server.errors import ApiError, handle_errors
from retinue.server.metrics import Observed
from retinue.server.origins import with_cors

OWN_ROUTERS = health.probes, health.router


def create_api(server: Server, routers: Sequence[APIRouter]) -> ASGIApp:
    """`routers` are those of the protocols that it speaks."""
    api = FastAPI(
        title="Retinue",
        version=version("retinue"),
        openapi_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    api.state.server = server
    for router in (*OWN_ROUTERS, *routers):
        api.include_router(router)
    api.router.default = _no_route
    handle_errors(api)
    origins = () if server.authorize else server.settings.cors_origins  # An app has its own rules.
    return Observed(with_cors(keeping_slashes(api), origins), server.metrics)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    await admit(Request(scope))
    route = f"{scope['method']} {scope['path']!r:.200}"
    message = f"Retinue does not implement {route}. /openapi.json lists the routes."
    raise ApiError(404, message, code="unsupported")
