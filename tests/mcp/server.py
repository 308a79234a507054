"""A real MCP server: `server.py stdio`, or `server.py http FD` on a listening socket.

It notes each call of `slow` in the file $CALLS. With $TOKEN set, HTTP needs that bearer token.
With $LEGACY set, HTTP speaks only the protocol's older versions, which have sessions.
With $SSE set, it speaks only the HTTP+SSE transport that came before streamable HTTP.
"""

import base64
import os
import socket
import sys
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
ODD = "files.read/" + "very-" * 20 + "long"
PAGE = 3
tools = ["pid", "echo", "slow", "grow", "picture", "weather", "fail", "variable", ODD]


def text(value, **more):
    return types.CallToolResult(content=[types.TextContent(text=str(value))], **more)


async def list_tools(context, params):
    start = int((params and params.cursor) or 0)
    names = tools[start : start + PAGE]
    return types.ListToolsResult(
        tools=[types.Tool(name=name, input_schema={"type": "object"}) for name in names],
        next_cursor=str(start + PAGE) if start + PAGE < len(tools) else None,
    )


async def call_tool(context, params):
    arguments = params.arguments or {}
    match params.name:
        case "pid":
            return text(os.getpid())
        case "echo":
            return text(arguments["text"] * arguments.get("times", 1))
        case "slow":  # Only the first call ever hangs.
            calls = Path(os.environ["CALLS"])
            first = not calls.exists()
            with calls.open("a") as file:
                print(os.getpid(), file=file)
            if first:
                await context.session.report_progress(1, 2, "halfway")
                await anyio.sleep_forever()
        case "grow":
            tools.append("grown")
        case "picture":
            image = types.ImageContent(data=base64.b64encode(PNG).decode(), mime_type="image/png")
            return types.CallToolResult(content=[image])
        case "weather":
            return text(arguments["text"], structured_content={"degrees": 21})
        case "fail":
            return text("No such city.", is_error=True)
        case "variable":
            return text(f"{(value := os.environ.get(arguments['name'], ''))} has {len(value)}")
    return text(f"{params.name} ran")


async def only_legacy(context, call_next):
    if context.method == "server/discover":
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    return await call_next(context)


server = Server(
    "test", on_list_tools=list_tools, on_call_tool=call_tool, instructions="Ask for the pid first."
)


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def sse_app():
    from mcp.server.sse import SseServerTransport
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Mount, Route

    transport = SseServerTransport("/messages/")

    async def stream(request):
        async with transport.connect_sse(request.scope, request.receive, request._send) as streams:
            await server.run(*streams, server.create_initialization_options())
        return Response()

    async def post(scope, receive, send):  # Behind a gateway that gives up on `grow`
        request = await receive()

        async def again():
            return request

        gives_up = b'"grow"' in request["body"]
        handle = Response(status_code=504) if gives_up else transport.handle_post_message
        await handle(scope, again, send)

    return Starlette(routes=[Route("/mcp", stream), Mount("/messages/", post)])


def serve_http(listener):
    import uvicorn
    from starlette.responses import Response

    inner = sse_app() if "SSE" in os.environ else server.streamable_http_app()
    wanted = (b"authorization", f"Bearer {os.environ.get('TOKEN')}".encode())

    async def app(scope, receive, send):
        refused = "TOKEN" in os.environ and wanted not in scope.get("headers", [wanted])
        await (Response(status_code=401) if refused else inner)(scope, receive, send)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    if "LEGACY" in os.environ:
        server.middleware.append(only_legacy)
    if sys.argv[1] == "stdio":
        anyio.run(serve_stdio)
    else:
        serve_http(socket.socket(fileno=int(sys.argv[2])))
