"""`read_output`: pages through an output that was too long to show."""

from typing import Any

from retinue.core.commands import Execute, Plan
from retinue.core.content import Content, Text, ToolCall
from retinue.core.context.clipping import READ_OUTPUT, page
from retinue.core.context.history import message_in
from retinue.core.facts import ModelReplied
from retinue.core.step import ToolSpec
from retinue.tools.bound import RunContext, ToolError

_ROOM_FOR_THE_FOOTER = 128


class ReadOutput:
    timeout = None
    spec = ToolSpec(
        READ_OUTPUT,
        "Read more of an output that was cut short. The note at its end gives the id and offset.",
        {
            "type": "object",
            "properties": {
                "id": {"type": "string"},
                "offset": {"type": "integer", "minimum": 0, "description": "In bytes."},
            },
            "required": ["id", "offset"],
            "additionalProperties": False,
        },
    )

    def __init__(self, shown_bytes: int) -> None:
        self._size = shown_bytes - _ROOM_FOR_THE_FOOTER

    async def plan(self, call: ToolCall, context: RunContext) -> Plan:
        return Execute(idempotent=True)

    def shown(self, call: ToolCall) -> dict[str, Any]:
        return call.arguments

    async def run(self, call: ToolCall, context: RunContext) -> Content:
        match call.arguments:
            case {"id": str(id), "offset": int(offset)} if offset >= 0:
                # Only what this thread was shown, so that no thread reads another's output.
                cursor = context.transcript.clipped.get(id)
            case _:
                raise ToolError("Invalid arguments. Pass an id, and an offset of 0 or more.")
        fact = await context.store.facts.at(context.session_id, cursor) if cursor else None
        if fact is None or (message := message_in(fact)) is None:
            raise ToolError(f"No output that you were shown in part has the id {id!r}.")
        whole = fact.output if isinstance(fact, ModelReplied) else None
        return (Text(page(whole or message.text, id, self._size, offset)),)
