"""A tool whose result comes from outside."""

import json
from functools import lru_cache
from typing import Any

from retinue.core.commands import OpenTicket, Plan
from retinue.core.content import ToolCall
from retinue.core.facts import ClientTool
from retinue.core.step import ToolSpec
from retinue.definitions.tools import ExternalTool
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.schema import Schema


class TicketedTool:
    def __init__(self, declared: ExternalTool) -> None:
        self._schema = Schema(declared.parameters, f"Tool {declared.name}: parameters")
        self.spec = ToolSpec(declared.name, declared.description, dict(declared.parameters))

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        return OpenTicket("result", arguments=self.shown(call))

    def shown(self, call: ToolCall) -> dict[str, Any]:
        if problem := self._schema.problem_with(call.arguments):
            raise ToolError(f"Invalid arguments. {problem}. Correct them and call again.")
        return call.arguments


@lru_cache(256)  # Checking a schema takes milliseconds, and a client sends the same ones each time.
def bind_brief_tool(tool: ClientTool) -> TicketedTool:
    """Raises `DefinitionError` if its name or its schema cannot be used."""
    return TicketedTool(ExternalTool(tool.name, tool.description, json.loads(tool.parameters_json)))
