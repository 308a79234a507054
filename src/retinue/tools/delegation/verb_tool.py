"""A delegation tool, on offer to an expert with a given role."""

from copy import deepcopy
from functools import cache
from typing import Any

from pydantic import ValidationError

from retinue.core.commands import Decline, Plan
from retinue.core.content import ToolCall
from retinue.core.delegation.authority import Role
from retinue.core.delegation.results import invalid_arguments
from retinue.core.step import ToolSpec
from retinue.tools.bound import RunContext, ToolError, explain_invalid
from retinue.tools.delegation.arguments import BY_NAME, HandOffArguments, SpawnArguments


class VerbTool:
    def __init__(self, name: str, role: Role) -> None:
        self._arguments = BY_NAME[name]
        description, schema = deepcopy(_described(name))
        if self._arguments is SpawnArguments:
            description += _whom_to_spawn(role)
        elif self._arguments is HandOffArguments:
            description += f"\n\nYou may hand off to:{_listed(role.handoff)}"
        self.spec = ToolSpec(name, description, schema)

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        try:
            arguments = self._arguments.model_validate(call.arguments)
        except ValidationError as error:
            return Decline(invalid_arguments(explain_invalid(error)))
        return await arguments.verb(context)

    def shown(self, call: ToolCall) -> dict[str, Any]:
        try:
            return self._arguments.model_validate(call.arguments).model_dump(by_alias=True)
        except ValidationError as error:
            raise ToolError(explain_invalid(error)) from None


@cache
def _described(name: str) -> tuple[str, dict[str, Any]]:
    """Building six schemas for every member would be most of the time that a team takes to load."""
    schema = BY_NAME[name].model_json_schema()
    description = " ".join(schema.pop("description").split())
    for titled in (schema, *schema["properties"].values()):
        titled.pop("title", None)
    return description, schema


def _whom_to_spawn(role: Role) -> str:
    if not role.spawn:
        return " You may not spawn any expert."
    experts = {id: text for id, text in role.directory.items() if id in role.spawn}
    return f"\n\nYou may spawn:{_listed(experts)}"


def _listed(experts: dict[str, str]) -> str:
    return "".join(f"\n- {id}: {text}" if text else f"\n- {id}" for id, text in experts.items())
