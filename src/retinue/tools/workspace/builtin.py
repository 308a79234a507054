"""A built-in tool is a struct: its docstring and fields are what the model sees."""

import inspect
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from retinue.core.commands import Execute, OpenTicket, Plan
from retinue.core.content import Content, ToolCall
from retinue.core.errors import RetinueError
from retinue.core.step import ProviderSearch, ToolSpec
from retinue.definitions.returns import as_content
from retinue.definitions.tools import Approval
from retinue.tools.approval import as_approved
from retinue.tools.bound import RunContext, ToolError
from retinue.tools.user_code import call_user
from retinue.tools.workspace.access import Access
from retinue.workspace.workspace import Workspace


class Action(Struct, frozen=True, forbid_unknown_fields=True):
    tool: ClassVar[str]
    idempotent: ClassVar[bool] = False

    async def perform(self, access: Access, context: RunContext) -> object:
        raise NotImplementedError


class WorkspaceAction(Action, frozen=True):
    """What became of the memory folders is said ahead of its result."""

    async def work(self, access: Access, context: RunContext, workspace: Workspace) -> object:
        raise NotImplementedError

    async def perform(self, access: Access, context: RunContext) -> object:
        failure = result = None
        async with access.working(context) as (workspace, changes):
            try:
                result = await self.work(access, context, workspace)
            except (ToolError, RetinueError, OSError) as error:
                failure = _as_tool_error(error)
        notes = [f"[{note}]\n" for note in changes.notes()]
        if failure is not None:
            raise ToolError("".join([*notes, str(failure)]), failure.outcome)
        if not notes:
            return result
        if not isinstance(result, str):
            return ["".join(notes), result]
        if changes.refused:
            raise ToolError("".join([*notes, result]))
        return "".join([*notes, result])


@dataclass(frozen=True)
class Builtin:
    action: type[Action]
    access: Access
    approval: Approval = False
    search: ProviderSearch | None = None
    timeout = None  # Each keeps its own time, so that it can still report what it had got.

    @property
    def spec(self) -> ToolSpec:
        spec: ToolSpec = _spec(self.action, self.search)
        return spec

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
        except (RetinueError, OSError) as error:
            raise _as_tool_error(error) from None

    def _parse(self, call: ToolCall) -> Action:
        try:
            given = call.arguments_json.strip() or "{}"
            return msgspec.json.decode(given, type=self.action, strict=False)
        except msgspec.DecodeError as error:
            raise ToolError(f"Invalid arguments. {error}. Correct them and call again.") from None


def _as_tool_error(error: ToolError | RetinueError | OSError) -> ToolError:
    if isinstance(error, OSError):  # Its own text may name a path on the host.
        return ToolError(f"{error.strerror or error}.")
    return error if isinstance(error, ToolError) else ToolError(str(error))


def _show(action: Action, call: ToolCall) -> dict[str, Any]:
    """A field that is None was not given, and stands for nothing."""
    fields = msgspec.json.decode(msgspec.json.encode(action))
    return {name: value for name, value in fields.items() if value is not None}


@lru_cache(256)
def _spec(action: type[Action], search: ProviderSearch | None) -> ToolSpec:
    schema = msgspec.json.schema(action)["$defs"][action.__name__]
    parameters = {k: v for k, v in schema.items() if k not in ("title", "description")}
    description = " ".join((inspect.getdoc(action) or "").split())
    return ToolSpec(action.tool, description, parameters, search)
