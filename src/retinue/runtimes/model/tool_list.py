"""An expert's tools as a provider is offered them."""

import json
from collections.abc import Sequence
from contextlib import suppress

from pydantic_ai import messages as ai
from pydantic_ai.tools import ToolDefinition

from retinue.core.step import ToolSpec
from retinue.runtimes.model.schemas import as_parameters, can_be_closed

MOST_TOOLS = 128
"""What OpenAI and Groq take in one request, and so what is assumed of servers like them."""


class ToolList:
    """Tools past `most` are listed in the description of one more, and called through it."""

    def __init__(self, specs: Sequence[ToolSpec], most: int | None) -> None:
        self.specs = tuple(specs)
        self._relay: str | None = None
        direct = len(specs) if most is None or len(specs) <= most else most - 1
        self.tools = [_definition(spec) for spec in specs[:direct]]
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


def _definition(spec: ToolSpec) -> ToolDefinition:
    schema = as_parameters(spec.parameters)
    return ToolDefinition(
        name=spec.name,
        description=spec.description,
        parameters_json_schema=schema,
        strict=None if can_be_closed(schema) else False,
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
