"""One expert's tools, and the checks that every call passes first."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import msgspec

from retinue.core.commands import Decline, Plan
from retinue.core.content import ToolCall, storable
from retinue.core.context.clipping import READ_OUTPUT
from retinue.core.context.tokens import BYTES_PER_TOKEN
from retinue.core.delegation.results import invalid_arguments
from retinue.core.errors import DefinitionError, StorageError
from retinue.core.facts import Brief
from retinue.core.limits import Limits
from retinue.core.step import ToolSpec
from retinue.definitions.expert import declared_tools
from retinue.definitions.team_spec import Member
from retinue.definitions.tools import ExternalTool, Tool
from retinue.threads import to_thread
from retinue.tools.advisor import AdvisorTool
from retinue.tools.arguments import Malformed, decoded
from retinue.tools.bound import BoundTool, RunContext, ToolError, ToolGroup, Toolset
from retinue.tools.failures import explain_failure
from retinue.tools.read_output import ReadOutput

log = logging.getLogger(__name__)

_encode = msgspec.json.Encoder(enc_hook=dict).encode


class Toolbox:
    def __init__(self, member: Member, limits: Limits, toolsets: Sequence[Toolset] = ()) -> None:
        self.instructions: list[str] = []
        self._toolsets = toolsets
        self._verbs = member.verbs
        self._nesting: int | None = limits.nesting
        self._tools: dict[str, BoundTool] = {}
        for tool in (*_tools(member), ReadOutput(limits.shown_output_bytes)):
            if self._tools.setdefault(tool.spec.name, tool) is not tool:
                raise DefinitionError(
                    f"Expert {member.expert.id} has two tools named {tool.spec.name}, or one that "
                    "takes the name of a built-in tool. Rename it with tool(name=...)."
                )
        self._offer([tool.spec for name, tool in self._tools.items() if name != READ_OUTPUT])

    @classmethod
    def of(cls, tool: BoundTool) -> "Toolbox":
        """For calls that a program has written, and no model."""
        alone = cls.__new__(cls)
        alone._tools, alone.specs, alone._nesting = {tool.spec.name: tool}, [], None
        return alone

    async def at(self, context: RunContext) -> "Toolbox":
        """This toolbox, with what its toolsets and the brief add. The first of a name wins."""
        whole = self
        asked = [toolset.tools_for(context) for toolset in self._toolsets]
        for group in await asyncio.gather(*asked) if asked[1:] else [await a for a in asked]:
            if group.tools or group.instructions:
                whole = whole._with(group)
        if context.brief.tools or context.brief.instructions:
            whole = whole._with(await to_thread(_briefed, context.brief))
        return whole

    def _with(self, group: ToolGroup) -> "Toolbox":
        new = {o.spec.name: o for o in group.tools if o.spec.name not in self._tools}
        more = copy(self)
        more._tools = self._tools | new
        more._offer([*self.specs, *(tool.spec for tool in new.values())])
        more.instructions = [*self.instructions, group.instructions]
        return more

    def only(self, specs: Sequence[ToolSpec]) -> "Toolbox":
        """With just these of its tools, described like this."""
        fewer = copy(self)
        fewer._offer(list(specs))
        fewer._tools = {spec.name: self._tools[spec.name] for spec in fewer.on_offer}
        return fewer

    def _offer(self, specs: list[ToolSpec]) -> None:
        """`read_output` comes with any tool: adding it later would lose the cached prefix."""
        self.specs = specs
        self.on_offer = [*specs, ReadOutput.spec] if specs else []
        self.as_json = _encode(self.on_offer).decode() if specs else ""
        self.tokens = len(self.as_json) // BYTES_PER_TOKEN

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    def get(self, name: str) -> BoundTool:
        if name not in self._tools:
            known = ", ".join(spec.name for spec in self.specs) or "none"
            raise ToolError(f"There is no tool named {name!r}. Your tools are: {known}.")
        return self._tools[name]

    def resolve(self, call: ToolCall) -> tuple[BoundTool, ToolCall]:
        """The call's tool, and the call as that tool is to read it."""
        tool = self.get(call.name)
        if self._nesting is None:
            return tool, call
        try:
            return tool, decoded(call, tool.spec.parameters, self._nesting)
        except Malformed as error:
            why = str(error)
            raise ToolError(invalid_arguments(why) if call.name in self._verbs else why) from None

    def shown(self, call: ToolCall) -> dict[str, Any]:
        """The call's arguments as they would run. Raises `ToolError` if they would not."""
        tool, call = self.resolve(call)
        return tool.shown(call)

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        """Whatever goes wrong, the call is rejected: a broken approval rule lets nothing run."""
        try:
            tool, call = self.resolve(call)
            return await tool.plan(call, context)
        except StorageError:
            raise  # The call is not at fault, and the driver plans it again.
        except ToolError as error:
            return Decline(storable(str(error)))
        except Exception as error:
            log.info("Checking a call to %s failed", call.name, exc_info=True)
            why = await explain_failure(error, context)
            return Decline(f"The call could not be checked, and did not run. {why}")


def _briefed(brief: Brief) -> ToolGroup:
    from retinue.tools.external import bind_brief_tool  # jsonschema is slow to import.

    return ToolGroup([bind_brief_tool(tool) for tool in brief.tools], brief.instructions)


def _tools(member: Member) -> Iterator[BoundTool]:
    # These import pydantic, which is slow, so `import retinue` does not.
    from retinue.tools.delegation.verb_tool import VerbTool
    from retinue.tools.function import FunctionTool

    for declared in declared_tools(member.expert):
        if isinstance(declared, Tool):
            yield FunctionTool(declared)
        elif isinstance(declared, ExternalTool):
            from retinue.tools.external import TicketedTool  # jsonschema is slow to import.

            yield TicketedTool(declared)
    for name in member.verbs:
        yield VerbTool(name, member.role)
    if member.expert.advisor:
        yield AdvisorTool(member.expert, member.expert.advisor)
