"""Whether an MCP server accepts a token."""

import asyncio
import json
from dataclasses import dataclass

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from retinue.catalog.oauth import Rejection, read_head
from retinue.core.limits import Limits
from retinue.threads import to_thread
from retinue.workspace.addresses import AddressGuard


@dataclass
class Step:
    """A request to the server, and its HTTP error, if it got one."""

    method: str = "initialize"
    rejection: Rejection | None = None


async def probe(url: str, token: str, guard: AddressGuard, limits: Limits) -> Step | None:
    """Connects and asks for tools, as a session would. Returns the step that failed, if one did."""
    step = Step()

    async def asked(request: httpx2.Request) -> None:
        if request.method == "POST":
            step.method = json.loads(request.content).get("method", step.method)
            step.rejection = None

    async def answered(response: httpx2.Response) -> None:
        if response.request.method == "POST" and response.is_error:
            step.rejection = Rejection.of(response, await read_head(response), [token])

    http = await to_thread(  # It reads the system's certificates.
        guard.client,
        headers={"authorization": f"Bearer {token}", "accept-encoding": "identity"},
        timeout=None,
        event_hooks={"request": [asked], "response": [answered]},
    )
    transport = streamable_http_client(
        url, http_client=http, max_sse_event_size=limits.mcp_event_bytes
    )
    try:
        async with asyncio.timeout(limits.mcp_answer), http, Client(transport, cache=None) as mcp:
            if mcp.server_capabilities.tools is not None:
                await mcp.list_tools()
    except Exception:  # Whatever the server did wrong, the step says as much as a client may know.
        return step
    return None
