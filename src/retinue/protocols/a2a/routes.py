"""The two routes. The protocol's package is an extra, which the first request imports."""

from importlib import import_module

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from retinue.core.errors import needs_extra
from retinue.server.agent_lookup import find_agent
from retinue.server.agent_sessions import AgentSessions
from retinue.server.context import Caller
from retinue.server.errors import ApiError
from retinue.server.json_rpc import json_rpc_router
from retinue.threads import to_thread

router = json_rpc_router("/v1/retinue/agents", status=200)
ROUTERS = [router]

CARD = "/.well-known/agent-card.json"


@router.post("/{agent_id}/a2a")
async def speak_a2a(call: Caller, agent_id: str, request: Request) -> Response:
    await find_agent(call, agent_id)
    await _load("handler")
    from retinue.protocols.a2a.handler import respond

    return await respond(AgentSessions(call, agent_id), request)


@router.get("/{agent_id}/a2a" + CARD)
async def get_agent_card(call: Caller, agent_id: str, request: Request) -> Response:
    agent = await find_agent(call, agent_id)
    await _load("card")
    from retinue.protocols.a2a.card import card_of

    path = request.scope["raw_path"].decode("latin-1").removesuffix(CARD)
    url = f"{request.url.scheme}://{request.url.netloc}{path}"
    return JSONResponse(card_of(agent, url, pushes=call.confinement is None))


async def _load(module: str) -> None:
    try:
        await to_thread(import_module, f"{__package__}.{module}")
    except ModuleNotFoundError:
        message = needs_extra("This server", "a2a")
        raise ApiError(501, message, code="extra_missing") from None
