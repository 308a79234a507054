"""A request as labelled pieces of text, for a person to read."""

from collections.abc import Iterator

import msgspec

from retinue.core.content import (
    Message,
    Part,
    ProviderToolUse,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.views.requests import SentRequest


def sections_of(request: SentRequest) -> Iterator[tuple[str, str]]:
    if request.settings:
        yield "Settings", _json(request.settings)
    if request.instructions:
        yield "Instructions", request.instructions
    for tool in request.tools:
        yield f"Tool {tool.name}", f"{tool.description}\n{_json(tool.parameters)}".strip()
    for message in request.messages:
        yield message.role.capitalize(), _text(message)
    if request.note:
        yield "Note", request.note
    if request.reply:
        yield "Reply", _text(request.reply)
    if request.fault:
        yield "Fault", f"{request.fault.code}: {request.fault.message}"


def _text(message: Message) -> str:
    return "\n".join(map(_part, message.parts))


def _part(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case Thinking():
            return f"(thinking) {part.text}"
        case ToolCall():
            return f"{part.name}({part.arguments_json})"
        case ProviderToolUse():
            return f"(the provider's {part.name}, {part.step}) {part.text}"
        case ToolResult():
            return "\n".join([f"{part.name}, {part.outcome}:", *map(_part, part.content)])
    return f"({part.media_type}, {len(part.data):,} bytes)"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
