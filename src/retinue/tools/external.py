"""A tool whose result comes from outside."""

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry

from retinue.core.commands import Ask, Plan
from retinue.core.content import ToolCall
from retinue.core.errors import DefinitionError
from retinue.core.step import ToolSpec
from retinue.definitions.tools import ExternalTool
from retinue.tools.offer import Site, ToolError


class TicketedTool:
    def __init__(self, declared: ExternalTool) -> None:
        schema = dict(declared.parameters)
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            message = f"Tool {declared.name}: parameters is not a JSON Schema: {error.message}."
            raise DefinitionError(message) from error
        # An empty registry, because the default one would fetch any URL that a $ref names.
        self._validator = Draft202012Validator(schema, registry=Registry())
        self.spec = ToolSpec(declared.name, declared.description, schema)

    async def plan(self, call: ToolCall, site: Site) -> Plan:
        if problem := best_match(self._validator.iter_errors(call.arguments)):
            raise ToolError(
                f"Invalid arguments. {problem.json_path}: {problem.message:.500}. "
                "Correct them and call again."
            )
        return Ask("result")
