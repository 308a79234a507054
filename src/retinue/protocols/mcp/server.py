"""The MCP server, the same on stdio and over HTTP."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from starlette.exceptions import HTTPException

from retinue.core.errors import RetinueError
from retinue.protocols.mcp.encode import refusal
from retinue.protocols.mcp.tool_call import AgentCall, Outcome
from retinue.protocols.mcp.tools import agent_named, tool_page
from retinue.server.agent_sessions import AgentSessions
from retinue.server.context import Call
from retinue.server.errors import translate

Context = ServerRequestContext[Any]


class Origin(NamedTuple):
    """Who sent a request, and whether they have since closed it, where that is how to cancel."""

    call: Call
    has_hung_up: Callable[[], bool] = lambda: False


def mcp_server(origin_of: Callable[[Context], Origin]) -> Server[Any]:
    async def list_tools(
        context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        try:
            return await tool_page(origin_of(context).call, params.cursor if params else None)
        except RetinueError as error:
            refused = translate(error)
            code = types.INVALID_PARAMS if refused.status_code < 500 else types.INTERNAL_ERROR
            raise MCPError(code, refused.detail) from None

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Outcome:
        call, has_hung_up = origin_of(context)
        # The SDK cancels a handler alike for the client's notice and for a closed connection.
        notified = context.session._request_outbound.cancel_requested
        try:
            sessions = AgentSessions(call, await agent_named(call, params.name))
            agent = AgentCall(sessions, context, lambda: notified.is_set() or has_hung_up())
            with call.server.quotas.open_stream(call.key):
                return await agent.answer(params)
        except (RetinueError, HTTPException) as error:
            return refusal(translate(error).detail)  # As a result, so that the model can mend it.

    return Server(
        "retinue", version=version("retinue"), on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve_stdio(call: Call) -> None:
    """Until the client closes our input. Meanwhile, what a tool prints goes to standard error."""
    server = mcp_server(lambda _: Origin(call))
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    except* BrokenPipeError:
        pass  # The client has gone without a word.
