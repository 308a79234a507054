"""Anthropic's Messages."""

from typing import Any

from retinue.core.content import Document, Image, Message, ReplyPart, Text, Thinking, ToolResult
from retinue.core.errors import InvalidInput
from retinue.runtimes.model.opaque import Opaque
from retinue.transcripts import reading
from retinue.transcripts.conversation import Conversation
from retinue.transcripts.positions import each

_PROVIDER = "anthropic"
_ROLES = dict.fromkeys(("user", "assistant", "system"), "content")
_CONTENT = {
    "text": "text",
    "image": "a source",
    "document": "a source",
    "search_result": "a title, a source and content",
}
_REPLY = {
    "text": "text",
    "thinking": "thinking",
    "redacted_thinking": "data",
    "tool_use": "an id, a name and an input",
}


def from_anthropic(messages: reading.Messages) -> list[Message]:
    """The `messages` of the `anthropic` SDK. A response may stand for its own message."""
    conversation = Conversation()
    each("messages", reading.listed(messages), lambda m: _add(conversation, reading.as_json(m)))
    return conversation.messages


def _add(conversation: Conversation, message: Any) -> None:
    match message:
        case {"tool_calls": [_, *_]}:
            raise InvalidInput("It has OpenAI's tool_calls. Read it with from_openai.")
        case {"role": "user" | "assistant" as role, "content": str(text)}:
            conversation.add(Message(role, (Text(text),)))
        case {"role": "assistant", "content": blocks}:
            conversation.add(Message("assistant", tuple(each(".content", blocks, _reply_part))))
        case {"role": "user", "content": blocks}:
            parts = each(".content", blocks, lambda block: _user_part(conversation, block))
            conversation.add(Message("user", tuple(part for part in parts if part)))
        case {"role": "system", "content": given}:
            conversation.add_system(reading.texts(reading.content(".content", given, _content)))
        case _:
            raise reading.unreadable(message, _ROLES, "role")


def _reply_part(block: Any) -> ReplyPart:
    match block:
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "thinking", "thinking": str(text), "signature": str(signature)}:
            return Thinking(text, Opaque(_PROVIDER, signature=signature).dump())
        case {"type": "thinking", "thinking": str(text)}:
            return Thinking(text)
        case {"type": "redacted_thinking", "data": str(data)}:
            return Thinking("", Opaque(_PROVIDER, id="redacted_thinking", signature=data).dump())
        case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(arguments)}:
            return reading.call(id, name, arguments)
    raise reading.unreadable(block, _REPLY)


def _user_part(conversation: Conversation, block: Any) -> Text | Image | Document | None:
    """A result is a message of its own."""
    match block:
        case {"type": "tool_result", "tool_use_id": str(id)}:
            content = reading.content(".content", block.get("content"), _content)
            failed = block.get("is_error") or block.get("status") == "failed"
            result = ToolResult(id, "", content, "error" if failed else "ok")
            conversation.add(Message("tool", (result,)))
            return None
        case {"type": "tool_result"}:
            raise InvalidInput("The type 'tool_result' needs a tool_use_id.")
    return _content(block)


def _content(block: Any) -> Text | Image | Document:
    match block:
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "image" | "document", "source": dict(source)}:
            return _file(source, block.get("title"))
        case {"type": "search_result", "title": str(title), "source": str(source), "content": c}:
            found = reading.texts(reading.content(".content", c, _content))
            return Text("\n\n".join([f"{title} ({source})", *found]))
    raise reading.unreadable(block, _CONTENT)


def _file(source: dict[str, Any], title: str | None) -> Text | Image | Document:
    match source:
        case {"type": "base64", "data": str(data), "media_type": str(media_type)}:
            return reading.file(reading.decoded(data), media_type, title)
        case {"type": "text", "data": given} | {"type": "content", "content": given}:
            text = "\n\n".join(reading.texts(reading.content(".source", given, _content)))
            return reading.file(text.encode(errors="replace"), "text/plain", title)
        case {"type": "url" | "file"}:
            raise reading.held_elsewhere()
    known = {"base64": "data and a media_type", "text": "data", "content": "content"}
    raise reading.unreadable(source, known)
