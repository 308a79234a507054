"""MCP's streamable HTTP transport, behind a route that has admitted the caller."""

import asyncio
from typing import Any

from fastapi import Response
from mcp.server import ServerRequestContext
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import Message, Receive, Scope, Send

from retinue.protocols.mcp.server import Origin, mcp_server
from retinue.server.context import Call, Server

_EXCHANGE = "retinue.mcp"  # its key in the request's scope


class Transport:
    """Revisions before 2026 have connections that outlast a request. This holds one server's."""

    def __init__(self, server: Server) -> None:
        self._body_bytes = server.settings.body_bytes
        self._running = asyncio.Event()
        server.host.keep_running("MCP transport", self._run)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._running.wait()
        await self._manager.handle_request(scope, receive, send)

    async def _run(self) -> None:
        self._manager = StreamableHTTPSessionManager(
            mcp_server(_origin_of), max_request_body_size=self._body_bytes
        )
        async with self._manager.run():
            self._running.set()
            await asyncio.Future()


class Exchange(Response):
    """Hands a request, whose body has been read, to the transport to answer."""

    def __init__(self, transport: Transport, call: Call, body: bytes) -> None:
        super().__init__()
        self.call, self.has_closed = call, False
        self._transport, self._unread = transport, [body]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replayed() -> Message:
            if self._unread:
                return {"type": "http.request", "body": self._unread.pop()}
            message = await receive()
            self.has_closed |= message["type"] == "http.disconnect"
            return message

        # The transport keeps each connection to the user that opened it.
        owner = AccessToken(
            token="", client_id=self.call.key.id, subject=self.call.tenant, scopes=[]
        )
        scope = {**scope, "user": AuthenticatedUser(owner), _EXCHANGE: self}
        await self._transport.handle(scope, replayed, send)


def _origin_of(context: ServerRequestContext[Any]) -> Origin:
    assert context.request is not None
    exchange: Exchange = context.request.scope[_EXCHANGE]
    closing_cancels = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return Origin(exchange.call, lambda: closing_cancels and exchange.has_closed)
