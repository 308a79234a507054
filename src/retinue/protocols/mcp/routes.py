"""The route. The protocol's package is slow to import, so the first request does that."""

import re
from importlib import import_module

from fastapi import Request, Response

from retinue.server.context import Caller
from retinue.server.json_rpc import INVALID_REQUEST, json_rpc_router, rpc_error
from retinue.threads import to_thread

router = json_rpc_router("/v1/retinue", status=400)
ROUTERS = [router]

_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


@router.post("/mcp")
@router.delete("/mcp")
async def speak_mcp(call: Caller, request: Request) -> Response:
    """GET is refused with 405: all that this server says belongs to some request."""
    origin, allowed = request.headers.get("origin"), call.server.settings.cors_origins
    if origin and not (_LOOPBACK.fullmatch(origin) or {origin, "*"} & {*allowed}):
        return rpc_error(403, INVALID_REQUEST, f"Pages from {origin!r:.200} may not call this.")
    await to_thread(import_module, "retinue.protocols.mcp.http")
    from retinue.protocols.mcp.http import Exchange, Transport

    state = request.app.state
    if not hasattr(state, "mcp"):
        state.mcp = Transport(call.server)
    return Exchange(state.mcp, call, await request.body())
