"""The tool of an expert that has an advisor."""

from typing import Any

from retinue.core.commands import Plan
from retinue.core.content import ToolCall, storable
from retinue.core.context.summaries import as_text
from retinue.core.delegation.verbs import Consult
from retinue.core.step import ToolSpec
from retinue.definitions.expert import Expert
from retinue.store.ids import new_id
from retinue.tools.bound import RunContext

_DESCRIPTION = (
    "Ask your advisor, who reads this whole conversation, so there is nothing to pass. Call it "
    "before a decision that is hard to reverse, or when you are stuck."
)


class AdvisorTool:
    def __init__(self, expert: Expert[Any], advisor: Expert[Any]) -> None:
        self._advisor_id = advisor.id
        own = expert.instructions
        self._opening = f"system: {storable(own)}\n" if own and isinstance(own, str) else ""
        description = f"{_DESCRIPTION} {advisor.description}".strip()
        self.spec = ToolSpec("advisor", description, {"type": "object", "properties": {}})

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        conversation = self._opening + as_text(context.transcript.messages)
        return Consult(context.new_thread(self._advisor_id), conversation, new_id("run"))

    def shown(self, call: ToolCall) -> dict[str, Any]:
        return {}
