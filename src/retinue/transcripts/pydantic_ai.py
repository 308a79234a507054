"""Pydantic AI's messages."""

from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError
from pydantic_ai import messages as ai

from retinue.core.content import (
    CallOutcome,
    Content,
    Document,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResult,
)
from retinue.core.errors import InvalidInput
from retinue.core.usage import Usage
from retinue.runtimes.model.opaque import Opaque
from retinue.runtimes.model.provider_tools import Native
from retinue.runtimes.model.replies import reply_from
from retinue.transcripts import reading
from retinue.transcripts.conversation import Conversation
from retinue.transcripts.positions import each

_OUTCOMES: dict[str, CallOutcome] = {
    "success": "ok",
    "denied": "denied",
    "interrupted": "indeterminate",
    "skipped": "cancelled",
}
_CONFIGURATION = (  # Records of the agent's instructions, tools and settings
    "instruction-baseline",
    "instruction-delta",
    "tool-availability-delta",
    "capability-load-delta",
    "model-settings-delta",
)


def read(messages: reading.Messages) -> list[Message]:
    conversation = Conversation()
    each("messages", reading.listed(messages), lambda given: _add(conversation, _message(given)))
    return conversation.messages


def _message(given: Any) -> ai.ModelMessage:
    if isinstance(given, ai.ModelRequest | ai.ModelResponse):
        return given
    try:
        return ai.ModelMessagesTypeAdapter.validate_python([reading.as_json(given)])[0]
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][2:]))
        where = f" ({field:.200})" if field else ""
        raise InvalidInput(f"It is no Pydantic AI message{where}: {first['msg']:.200}") from None


def _add(conversation: Conversation, message: ai.ModelMessage) -> None:
    if isinstance(message, ai.ModelRequest):
        each(".parts", message.parts, lambda part: _add_request(conversation, part))
        return
    each(".parts", message.parts, lambda part: _check_response(conversation, part))
    reply = reply_from(message, Usage())
    ids = (part.tool_call_id for part in message.parts if isinstance(part, ai.ToolCallPart))
    parts = (_with_id(p, next(ids)) if isinstance(p, ToolCall) else p for p in reply.parts)
    conversation.add(Message("assistant", tuple(parts), reply.opaque))


def _with_id(call: ToolCall, id: str) -> ToolCall:
    portable = Opaque.load(reading.call(id, call.name, "").opaque).call_id
    return replace(call, id=id, opaque=replace(Opaque.load(call.opaque), call_id=portable).dump())


def _check_response(conversation: Conversation, part: ai.ModelResponsePart) -> None:
    """A provider's summary stands ahead of the reply that it came with."""
    if isinstance(part, ai.CompactionPart):
        conversation.add(_summary(part))
    elif isinstance(part, Native):
        if part.tool_name != "web_search":
            raise reading.cannot_keep(part.tool_name)
    elif not isinstance(part, ai.TextPart | ai.ThinkingPart | ai.ToolCallPart):
        raise reading.cannot_keep(part.part_kind)


def _add_request(conversation: Conversation, part: ai.ModelRequestPart) -> None:
    match part:
        case ai.SystemPromptPart():
            conversation.add_system([part.content])
        case ai.InstructionCapabilityPart():
            conversation.add_system(reading.texts(_content(part.content)))
        case ai.UserPromptPart() | ai.DataCapabilityPart():
            conversation.add(Message("user", _content(part.content)))
        case ai.ToolReturnPart():
            text = part.model_response_str(wrap_if_error=False)
            content = (*_content(text), *_content(part.files))
            outcome = _OUTCOMES.get(part.outcome, "error")
            conversation.add(_result(part.tool_call_id, content, outcome))
        case ai.RetryPromptPart(tool_name=str()):
            conversation.add(_result(part.tool_call_id, _content(part.model_response()), "error"))
        case ai.RetryPromptPart() | ai.RetryFeedbackPart():
            conversation.add(Message("user", _content(part.model_response())))
        case ai.CompactionPart():
            conversation.add(_summary(part))
        case _ if part.part_kind not in _CONFIGURATION:
            raise reading.cannot_keep(part.part_kind)


def _result(call_id: str, content: Content, outcome: CallOutcome) -> Message:
    return Message("tool", (ToolResult(call_id, "", content, outcome),))


def _summary(part: ai.CompactionPart) -> Message:
    if not part.content:
        raise InvalidInput("The summary is encrypted. Import the messages that it replaced.")
    return Message("summary", (Text(part.content),))


def _content(given: object) -> Content:
    if isinstance(given, ai.StructuredContent):
        given = [given]
    return reading.content(".content", given, _part)


def _part(item: Any) -> Text | Image | Document:
    match item:
        case str():
            return Text(item)
        case ai.TextContent():
            return Text(item.content)
        case ai.StructuredContent():
            return Text(item.render())
        case ai.CachePoint():
            return Text("")
        case ai.BinaryContent(is_audio=True) | ai.BinaryContent(is_video=True):
            raise reading.cannot_keep(item.media_type)
        case ai.BinaryContent():
            return reading.file(item.data, item.media_type)
        case ai.FileUrl():
            return reading.from_url(item.url)
        case ai.UploadedFile():
            raise reading.held_elsewhere()
    raise reading.cannot_keep(type(item).__name__)
