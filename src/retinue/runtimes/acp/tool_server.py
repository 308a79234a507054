"""An expert's tools, served to its harness over MCP for the length of one step.

Stdio is the one transport that every harness must support. It also opens no port: the bridge
reaches us on a socket in a private folder, which is gone when the step ends.
"""

import asyncio
import json
import sys
import tempfile
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from acp.schema import McpServerStdio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.shared.message import SessionMessage

from retinue.core.content import Document, Image, Text, ToolCall, ToolResult, storable
from retinue.core.step import Host

SERVER_NAME = "retinue"
HEARTBEAT = 10.0  # seconds; harnesses give up on a call that is silent for a minute or so
LONGEST_MESSAGE = 64 * 2**20

MakeCall = Callable[[ToolCall], Awaitable[ToolResult]]


@asynccontextmanager
async def serve_tools(host: Host, make_call: MakeCall) -> AsyncIterator[list[McpServerStdio]]:
    """Yields the servers that the harness should start."""
    if not host.tools:
        yield []
        return
    server = _server(host, make_call)
    clients: list[asyncio.Task[None]] = []

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.append(asyncio.create_task(_converse(server, reader, writer)))

    with tempfile.TemporaryDirectory(prefix="retinue-") as folder:
        path = f"{folder}/mcp"
        listener = await asyncio.start_unix_server(accept, path, limit=LONGEST_MESSAGE)
        python = str(Path(sys.executable).resolve())
        arguments = ["-I", "-S", str(Path(__file__).with_name("bridge.py")), path]
        try:
            yield [McpServerStdio(name=SERVER_NAME, command=python, args=arguments, env=[])]
        finally:
            listener.close()
            for client in clients:
                client.cancel()
            await asyncio.gather(*clients, return_exceptions=True)


def _server(host: Host, make_call: MakeCall) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(name=t.name, description=t.description, input_schema=dict(t.parameters))
                for t in host.tools
            ]
        )

    async def call_tool(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = storable(json.dumps(request.arguments or {}, ensure_ascii=False))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_beat, context)
            result = await make_call(ToolCall("", storable(request.name), arguments))
            tasks.cancel_scope.cancel()
        return types.CallToolResult(content=_blocks(result.content), is_error=result.is_error)

    return Server(SERVER_NAME, on_list_tools=list_tools, on_call_tool=call_tool)


async def _beat(context: ServerRequestContext[Any]) -> None:
    for beat in count(1):
        await anyio.sleep(HEARTBEAT)
        await context.session.report_progress(beat)


def _blocks(content: Sequence[Text | Image | Document]) -> list[types.ContentBlock]:
    def block(part: Text | Image | Document) -> types.ContentBlock:
        if isinstance(part, Text):
            return types.TextContent(text=part.text)
        data = b64encode(part.data).decode()
        if isinstance(part, Image):
            return types.ImageContent(data=data, mime_type=part.media_type)
        file = types.BlobResourceContents(
            uri="file:///document", blob=data, mime_type=part.media_type
        )
        return types.EmbeddedResource(resource=file)

    return list(map(block, content))


async def _converse(
    server: Server[Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with deliver, suppress(ValueError, ConnectionError):  # What is not MCP ends the talk.
            async for line in reader:
                await deliver.send(
                    SessionMessage(types.jsonrpc_message_adapter.validate_json(line))
                )

    async def write() -> None:
        async for sent in collect:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            writer.write(f"{line}\n".encode())

    try:
        with incoming, outgoing, collect:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                tasks.start_soon(write)
                await server.run(incoming, outgoing, server.create_initialization_options())
                tasks.cancel_scope.cancel()
    finally:
        writer.close()
