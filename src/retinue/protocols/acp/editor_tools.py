"""The MCP servers that an editor names. To the team, their tools are the client's own."""

import asyncio
import json
import logging
import re
from collections.abc import Sequence
from typing import Any

from acp import schema as s
from mcp.types import Tool

from retinue.core.content import Content, Text, storable
from retinue.core.errors import RetinueError
from retinue.core.facts import Brief, ClientTool
from retinue.core.limits import Limits
from retinue.definitions.mcp import MCPServer
from retinue.tools.external import bind_brief_tool
from retinue.tools.mcp.connection import MCPConnection, Unreachable, explain
from retinue.tools.mcp.results import content_of

log = logging.getLogger(__name__)


class EditorTools:
    """A server or a tool that cannot be used is logged and left out, as an editor would."""

    def __init__(self, servers: Sequence[Any], folder: str, limits: Limits) -> None:
        self._connections: dict[str, MCPConnection] = {}
        self._homes: dict[str, tuple[MCPConnection, str]] = {}
        for server in {each.name: each for each in servers}.values():
            try:
                connection = MCPConnection(_declared(server, folder), None, None, limits)
            except RetinueError as error:
                log.warning("The editor's MCP server %s is left out. %s", server.name, error)
            else:
                self._connections[server.name] = connection

    async def brief(self) -> Brief:
        """With the tools that the servers list just now."""
        declared: dict[str, ClientTool] = {}
        for server, connection in self._connections.items():
            try:
                tools = await connection.list_tools()
            except (Unreachable, TimeoutError) as error:
                log.warning("The editor's MCP server %s is left out. %s", server, error)
                continue
            for tool in tools:
                if (ours := _client_tool(server, tool)) and ours.name not in declared:
                    declared[ours.name], self._homes[ours.name] = ours, (connection, tool.name)
        return Brief(tuple(declared.values()))

    async def call(self, name: str, arguments: dict[str, Any]) -> tuple[Content, bool]:
        """The result, and whether it is an error."""
        if name not in self._homes:
            return (Text("Not run: the client that offered this tool has gone."),), True
        connection, own_name = self._homes[name]
        try:
            result = await (await connection.client()).call_tool(own_name, arguments)
        except Exception as error:
            return (Text(storable(connection.redact(explain(error)))),), True
        return content_of(result, connection.redact), result.is_error

    async def aclose(self) -> None:
        await asyncio.gather(*(each.aclose() for each in self._connections.values()))


def _declared(server: Any, folder: str) -> MCPServer:
    if isinstance(server, s.McpServerStdio):
        env = {variable.name: variable.value for variable in server.env}
        return MCPServer("editor", command=[server.command, *server.args], env=env, cwd=folder)
    headers = {header.name: header.value for header in getattr(server, "headers", ())}
    return MCPServer("editor", url=getattr(server, "url", None), headers=headers)


def _client_tool(server: str, tool: Tool) -> ClientTool | None:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool.name}")[:64]
    declared = ClientTool(name, storable(tool.description or ""), json.dumps(tool.input_schema))
    try:
        bind_brief_tool(declared)
    except RetinueError as error:
        log.warning("The editor's tool %s is left out. %s", name, error)
        return None
    return declared
