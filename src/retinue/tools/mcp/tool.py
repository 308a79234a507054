"""One tool of an MCP server."""

from collections.abc import Mapping

from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import Tool

from retinue.core.commands import Ask, Execute, Plan
from retinue.core.content import Content, ToolCall, storable, text_of
from retinue.core.decision import INDETERMINATE
from retinue.core.step import ToolSpec
from retinue.definitions.mcp import MCPServer, tool_name
from retinue.tools.mcp.attachment import Attachment
from retinue.tools.mcp.connection import Connection, Unreachable, explain
from retinue.tools.mcp.results import content_of
from retinue.tools.offer import Site, ToolError
from retinue.tools.user_code import call_user


class MCPTool:
    def __init__(self, server: MCPServer, tool: Tool, attachment: Attachment) -> None:
        self._server, self._name, self._attachment = server, tool.name, attachment
        self._idempotent = tool.name in server.idempotent
        self.timeout = server.timeout
        description = storable(tool.description or tool.title or "")
        schema = {"properties": {}, **tool.input_schema}  # OpenAI refuses an object without.
        self.spec = ToolSpec(tool_name(server.name, tool.name), description, schema)

    async def plan(self, call: ToolCall, site: Site) -> Plan:
        rule = self._server.approval
        if isinstance(rule, Mapping):
            rule = rule.get(self._name, rule.get("*", False))
        elif callable(rule):
            rule = bool(await call_user(rule, site.context, call.arguments))
        return Ask("approval", self._idempotent) if rule else Execute(self._idempotent)

    async def run(self, call: ToolCall, site: Site) -> Content:
        sent = False
        for _ in range(2 if self._idempotent else 1):
            try:
                async with self._attachment.connection(site) as connection:
                    return await self._send(connection, call, site)
            except ConnectionClosedError:
                sent = True
            except Unreachable as error:
                if not sent:
                    down = f"The MCP server {self._server.name} is down, so the call did not run."
                    raise ToolError(f"{down} {error}") from None
        lost = f"The connection to the MCP server {self._server.name} was lost."
        raise ToolError(f"{lost} {INDETERMINATE}", "indeterminate")

    async def _send(self, connection: Connection, call: ToolCall, site: Site) -> Content:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g}" if total is None else f"{progress:g}/{total:g}"
            site.context.progress(connection.redact(message or count))

        client = await connection.client()
        try:
            result = await client.call_tool(self._name, call.arguments, progress_callback=report)
        except ConnectionClosedError:
            raise
        except Exception as error:
            raise ToolError(connection.redact(explain(error))) from None
        content = content_of(result, connection.redact)
        if result.is_error:
            raise ToolError(text_of(content) or "The tool failed, and did not say why.")
        return content
