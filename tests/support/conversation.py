"""The least that can drive a runtime without the engine: a transcript and a host in one."""

from msgspec import json, structs

from retinue.core.content import Message, Text, ToolCall, ToolResult
from retinue.core.step import Reply, ToolSpec

WEATHER = ToolSpec(
    "get_weather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


class Conversation:
    def __init__(self, prompt=None, *, instructions="Be brief.", tools=(WEATHER,), schema=None):
        self.instructions, self.tools, self.output_schema = instructions, tools, schema
        self.messages, self.memo = [], None
        self.shown, self.usage, self.note = [], None, ""
        if prompt is not None:
            self.say(prompt)

    def show(self, channel, text):
        self.shown.append((channel, text))

    def progress(self, usage=None):
        self.usage = usage or self.usage

    def say(self, *content):
        self.messages.append(Message("user", _content(content)))

    def answer(self, *content, outcome="ok"):
        """Give every call of the last reply the same result."""
        for part in self.messages[-1].parts:
            if isinstance(part, ToolCall):
                result = ToolResult(part.id, part.name, _content(content), outcome)
                self.messages.append(Message("tool", (result,)))

    def restart(self):
        """Keep only what a database would."""
        self.messages = json.decode(json.encode(self.messages), type=list[Message])
        self.memo = None

    async def step(self, runtime):
        outcome = await runtime.step(self, self)
        if isinstance(outcome, Reply):
            parts = tuple(
                structs.replace(part, id=f"ours.{len(self.messages)}.{index}")
                if isinstance(part, ToolCall)
                else part
                for index, part in enumerate(outcome.parts)
            )
            self.messages.append(Message("assistant", parts, outcome.opaque))
        return outcome


def _content(items):
    return tuple(Text(item) if isinstance(item, str) else item for item in items)
