"""A built-in tool is a struct: its docstring and fields are what the model sees."""

import inspect
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from retinue.core.commands import Execute, OpenTicket, Plan
from retinue.core.content import Content, ToolCall
from retinue.core.errors import RetinueError
from retinue.core.step import ToolSpec
from retinue.definitions.returns import as_content
from retinue.definitions.tools import Approval
from retinue.tools.approval import as_approved
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.user_code import call_user
from retinue.tools.workspace.access import Access


class Action(Struct, frozen=True, forbid_unknown_fields=True):
    tool: ClassVar[str]
    idempotent: ClassVar[bool] = False

    async def perform(self, access: Access, context: RunContext) -> object:
        raise NotImplementedError


@dataclass(frozen=True)
class Builtin:
    action: type[Action]
    access: Access
    approval: Approval = False
    timeout = None  # Each keeps its own time, so that it can still report what it had got.

    @property
    def spec(self) -> ToolSpec:
        return _spec(self.action)

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        action, needs_approval = self._parse(call), self.approval
        if callable(self.approval):
            arguments = msgspec.structs.asdict(action)
            needs_approval = await call_user(self.approval, context.public, arguments)
        if needs_approval:
            return OpenTicket("approval", action.idempotent, arguments=_show(action, call))
        return Execute(action.idempotent)

    def shown(self, call: ToolCall) -> dict[str, Any]:
        return _show(self._parse(call), call)

    async def run(self, call: ToolCall, context: RunContext) -> Content:
        action = as_approved(call, context, self._parse, _show)
        try:
            return as_content(await action.perform(self.access, context))
        except RetinueError as error:
            raise ToolError(str(error)) from None
        except OSError as error:  # Its own text may name a path on the host.
            raise ToolError(f"{error.strerror or error}.") from None

    def _parse(self, call: ToolCall) -> Action:
        try:
            given = call.arguments_json.strip() or "{}"
            return msgspec.json.decode(given, type=self.action, strict=False)
        except msgspec.DecodeError as error:
            raise ToolError(f"Invalid arguments. {error}. Correct them and call again.") from None


def _show(action: Action, call: ToolCall) -> dict[str, Any]:
    """A field that is None was not given, and stands for nothing."""
    fields = msgspec.json.decode(msgspec.json.encode(action))
    return {name: value for name, value in fields.items() if value is not None}


@cache
def _spec(action: type[Action]) -> ToolSpec:
    schema = msgspec.json.schema(action)["$defs"][action.__name__]
    parameters = {k: v for k, v in schema.items() if k not in ("title", "description")}
    return ToolSpec(action.tool, " ".join((inspect.getdoc(action) or "").split()), parameters)
