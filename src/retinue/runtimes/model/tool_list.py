"""An expert's tools as a provider is offered them."""

import json
from collections.abc import Sequence
from contextlib import suppress

from pydantic_ai import messages as ai
from pydantic_ai.native_tools import AbstractNativeTool, WebSearchTool
from pydantic_ai.tools import ToolDefinition

from retinue.core.step import ProviderSearch, ToolSpec
from retinue.runtimes.model.schemas import as_parameters, can_be_closed

MOST_TOOLS = 128
"""What OpenAI and Groq take in one request, and so what is assumed of servers like them."""


class ToolList:
    """Tools past `most` are listed in the description of one more, and called through it."""

    def __init__(self, specs: Sequence[ToolSpec], most: int | None, searches: bool = False) -> None:
        """It `searches` if the provider has a search of its own."""
        self.specs = tuple(specs)
        self.native: list[AbstractNativeTool] = []
        self.lacking: str | None = None  # what is to be done about a search that cannot be had
        for wanted in (spec.search for spec in specs if spec.search):
            if searches:
                self.native = [_search(wanted)]
            elif wanted.otherwise != "call":
                self.lacking = wanted.otherwise
        specs = [spec for spec in specs if not spec.search or spec.search.otherwise == "call"]
        self._relay: str | None = None
        direct = len(specs) if most is None or len(specs) <= most else most - 1
        self.tools = [_definition(spec, bool(self.native)) for spec in specs[:direct]]
        if rest := specs[direct:]:
            self._relay, taken = "call_tool", {spec.name for spec in specs}
            while self._relay in taken:
                self._relay += "_"
            self.tools.append(_relay(self._relay, rest))

    def meant(self, part: ai.ModelResponsePart) -> ai.ModelResponsePart:
        """A call through the relay, as a call of the tool that it names."""
        if isinstance(part, ai.ToolCallPart) and part.tool_name == self._relay:
            with suppress(ValueError, RecursionError):
                match json.loads(part.args) if isinstance(part.args, str) else part.args:
                    case {"name": str(name), **rest}:
                        arguments = json.dumps(rest.get("arguments") or {}, ensure_ascii=False)
                        return ai.ToolCallPart(
                            name,
                            arguments,
                            part.tool_call_id,
                            id=part.id,
                            provider_name=part.provider_name,
                            provider_details=part.provider_details,
                        )
        return part


def _search(wanted: ProviderSearch) -> WebSearchTool:
    """Where the provider cannot keep to the domains, pydantic-ai offers our tool, or none."""
    return WebSearchTool(
        allowed_domains=list(wanted.allowed_domains or ()) or None,
        blocked_domains=list(wanted.blocked_domains) or None,
        optional=wanted.otherwise == "say",
    )


def _definition(spec: ToolSpec, has_native: bool = False) -> ToolDefinition:
    schema = as_parameters(spec.parameters)
    return ToolDefinition(
        name=spec.name,
        description=spec.description,
        parameters_json_schema=schema,
        strict=None if can_be_closed(schema) else False,
        unless_native=WebSearchTool.kind if spec.search and has_native else None,
    )


def _relay(name: str, specs: Sequence[ToolSpec]) -> ToolDefinition:
    listing = "\n".join(
        json.dumps(
            {"name": spec.name, "description": spec.description, "arguments": spec.parameters},
            ensure_ascii=False,
            default=dict,
        )
        for spec in specs
    )
    properties = {  # Some providers cap a tool's description, and not a property's.
        "name": {"type": "string", "description": f"One of these tools:\n{listing}"},
        "arguments": {"type": "object", "description": "Its arguments."},
    }
    schema = {"type": "object", "properties": properties, "required": ["name", "arguments"]}
    return _definition(ToolSpec(name, "Call one of the further tools that `name` lists.", schema))
