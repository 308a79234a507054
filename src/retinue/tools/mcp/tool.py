"""One tool of an MCP server."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jsonschema import ValidationError
from mcp import Client
from mcp.types import CallToolResult, Tool
from referencing.exceptions import Unresolvable

from retinue.core.commands import Execute, OpenTicket, Plan
from retinue.core.content import Content, ToolCall, storable, text_of
from retinue.core.decision import INDETERMINATE
from retinue.core.errors import DefinitionError
from retinue.core.step import ToolSpec
from retinue.definitions.mcp import MCPServer, tool_name
from retinue.tools.approval import as_approved
from retinue.tools.arguments import with_arguments, with_defaults
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.mcp.attachment import Attachment
from retinue.tools.mcp.connection import MCPConnection, Unreachable, explain
from retinue.tools.mcp.failures import exchanging, hint_from
from retinue.tools.mcp.results import content_of
from retinue.tools.schema import Schema
from retinue.tools.user_code import call_user


class _Unanswered(Exception):
    """The call may have reached the server, and no answer to it can be read."""


class MCPTool:
    def __init__(self, server: MCPServer, tool: Tool, attachment: Attachment) -> None:
        self._server, self._name, self._attachment = server, tool.name, attachment
        self._idempotent = tool.name in server.idempotent
        self._parameters = tool.input_schema
        self._has_output_schema = tool.output_schema is not None
        self.timeout = server.timeout
        description = storable(tool.description or tool.title or "")
        schema = {"properties": {}, **tool.input_schema}  # OpenAI refuses an object without.
        self.spec = ToolSpec(tool_name(server.name, tool.name), description, schema)

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        rule = self._server.approval
        if isinstance(rule, Mapping):
            rule = rule.get(self._name, rule.get("*", False))
        elif callable(rule):
            rule = bool(await call_user(rule, context.public, self._filled(call)))
        if rule:
            return OpenTicket("approval", self._idempotent, arguments=self._filled(call))
        return Execute(self._idempotent)

    def shown(self, call: ToolCall) -> dict[str, Any]:
        """Where the server's schema is broken, only the server can judge the arguments."""
        with suppress(DefinitionError, Unresolvable, RecursionError):
            if problem := Schema(self._parameters, self._name).problem_with(call.arguments):
                raise ToolError(f"Invalid arguments. {problem}. Correct them and call again.")
        return self._filled(call)

    def _filled(self, call: ToolCall) -> dict[str, Any]:
        return with_defaults(call.arguments, self._parameters)

    async def run(self, call: ToolCall, context: RunContext) -> Content:
        if context.approved is not None:
            approved = as_approved(call, context, self._filled, lambda arguments, _: arguments)
            call = with_arguments(call, approved)
        doubt = None
        for _ in range(2 if self._idempotent else 1):
            try:
                async with self._attachment.connection(context) as connection:
                    return await self._send(connection, call, context)
            except _Unanswered as error:
                doubt = error
            except ToolError as error:
                if doubt is None:
                    raise
                doubt = _Unanswered(f"{doubt} Sent again, it failed: {error}")
            except Unreachable as error:
                if doubt is None:
                    down = f"The MCP server {self._server.name} is down, so the call did not run."
                    raise ToolError(f"{down} {error}") from None
        lost = f"The answer of the MCP server {self._server.name} was lost. {doubt}"
        raise ToolError(f"{lost} {INDETERMINATE}", "indeterminate")

    async def _send(
        self, connection: MCPConnection, call: ToolCall, context: RunContext
    ) -> Content:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g}" if total is None else f"{progress:g}/{total:g}"
            context.public.progress(connection.redact(message or count))

        client = await connection.client()
        with exchanging() as exchange:
            try:
                result = await client.call_tool(
                    self._name, call.arguments, progress_callback=report
                )
            except Exception as error:
                why = connection.redact(f"{explain(error)} {hint_from(exchange.response)}".strip())
                raise (_Unanswered if exchange.is_in_doubt(error) else ToolError)(why) from None
        content = content_of(result, connection.redact)
        if result.is_error:
            raise ToolError(text_of(content) or "The tool failed, and did not say why.")
        if misfit := await self._misfit(client, result):
            ran = "The call ran, but its result does not fit the tool's own output schema"
            raise ToolError(f"{ran} ({connection.redact(misfit):.500}):\n{text_of(content)}")
        return content

    async def _misfit(self, client: Client, result: CallToolResult) -> str | None:
        """A broken schema, or an answer in text alone, says nothing against the result."""
        if self._has_output_schema:
            try:
                await client.session.validate_tool_result(self._name, result)
            except Exception as error:
                if isinstance(problem := error.__cause__, ValidationError):
                    return f"{problem.json_path}: {problem.message}"
        return None
