"""OpenAI's Chat Completions messages and Responses items. One list may hold both."""

from typing import Any

from msgspec.structs import replace

from retinue.core.content import (
    Content,
    Document,
    Image,
    Message,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.core.errors import InvalidInput
from retinue.runtimes.model.opaque import Opaque
from retinue.transcripts import reading
from retinue.transcripts.conversation import Conversation
from retinue.transcripts.positions import each

_PROVIDER = "openai"
_NO_ID = "__fake_id__"  # The Agents SDK gives it to items that another API wrote.

_ROLES = {
    **dict.fromkeys(("user", "system", "developer"), "content"),
    "tool": "a tool_call_id and content",
    "function": "a name and content",
}
_ITEMS = {
    "function_call": "a call_id, a name and arguments",
    "custom_tool_call": "a call_id, a name and an input",
    **dict.fromkeys(("function_call_output", "custom_tool_call_output"), "a call_id and an output"),
}
_CONTENT = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    "refusal": "a refusal",
    "image_url": "an image_url with a url",
}


def from_openai(messages: reading.Messages) -> list[Message]:
    """Chat Completions `messages`, or Responses items, such as the Agents SDK gives from
    `result.to_input_list()` and `session.get_items()`."""
    reader = _Reader()
    each("messages", reading.listed(messages), lambda item: reader.add(reading.as_json(item)))
    reader.end_reply()
    return reader.conversation.messages


class _Reader:
    """A reply is all the assistant's items in a row."""

    def __init__(self) -> None:
        self.conversation = Conversation()
        self._reply: list[ReplyPart] = []

    def add(self, item: Any) -> None:
        if (parts := _reply_parts(item)) is not None:
            self._reply += parts
            return
        self.end_reply()
        match item:
            case {"role": "system" | "developer", "content": given}:
                self.conversation.add_system(reading.texts(_content(given)))
            case {"role": "user", "content": given}:
                self.conversation.add(Message("user", _content(given)))
            case {"role": "tool", "tool_call_id": str(id), "content": given}:
                self._answer(id, _content(given))
            case {"role": "function", "name": str(name), "content": given}:
                self._answer(name, _content(given))
            case {
                "type": "function_call_output" | "custom_tool_call_output",
                "call_id": str(id),
                "output": given,
            }:
                self._answer(id, reading.content(".output", given, _part))
            case {"type": str(kind)} if kind != "message":
                raise reading.unreadable(item, _ITEMS)
            case _:
                raise reading.unreadable(item, _ROLES, "role")

    def end_reply(self) -> None:
        """An item's id stands for what OpenAI stored, which expires. So ids are kept only for the
        sake of encrypted reasoning, which OpenAI takes only with the items that followed it."""
        parts, self._reply = self._reply, []
        parts = [part for part in parts if not isinstance(part, Text) or part.text.strip()]
        kept = [Opaque.load(part.opaque) for part in parts]
        thoughts = {o.id for p, o in zip(parts, kept, strict=True) if isinstance(p, Thinking)}
        encrypted = {opaque.id for opaque in kept if opaque.signature}
        if thoughts and thoughts == encrypted and all(opaque.id for opaque in kept):
            self.conversation.add(Message("assistant", tuple(parts), Opaque(_PROVIDER).dump()))
            return
        plain = (
            replace(part, opaque=Opaque(call_id=opaque.call_id).dump())
            for part, opaque in zip(parts, kept, strict=True)
            if not isinstance(part, Thinking) or part.text
        )
        self.conversation.add(Message("assistant", tuple(plain)))

    def _answer(self, id: str, content: Content) -> None:
        self.conversation.add(Message("tool", (ToolResult(id, "", content),)))


def _reply_parts(item: Any) -> list[ReplyPart] | None:
    """None if the item is not the assistant's."""
    match item:
        case {"role": "assistant"}:
            return _assistant_message(item)
        case {"type": "reasoning"}:
            return _reasoning(item)
        case {"type": "function_call", "call_id": str(id), "name": str(name), "arguments": given}:
            return [reading.call(id, name, given, _item_id(item))]
        case {"type": "custom_tool_call", "call_id": str(id), "name": str(name), "input": given}:
            return [reading.call(id, name, {"input": given})]
    return None


def _assistant_message(item: dict[str, Any]) -> list[ReplyPart]:
    if item.get("audio"):
        raise reading.cannot_keep("audio")
    thought = item.get("reasoning_content") or item.get("reasoning")  # Other servers' fields
    parts: list[ReplyPart] = [Thinking(thought)] if isinstance(thought, str) else []
    said = (*_content(item.get("content")), *_content(item.get("refusal"), ".refusal"))
    phase = {"phase": item["phase"]} if item.get("phase") else None
    opaque = Opaque(id=_item_id(item), details=phase).dump()
    parts += [Text(text, opaque) for text in reading.texts(said)]
    match item.get("function_call"):  # The form before `tool_calls`: a result names the function.
        case {"name": str(name), "arguments": given}:
            parts.append(reading.call(name, name, given))
        case other if other:
            raise InvalidInput("A function_call needs a name and arguments.")
    return [*parts, *each(".tool_calls", item.get("tool_calls") or [], _chat_call)]


def _chat_call(call: Any) -> ToolCall:
    match call:
        case {"id": str(id), "function": {"name": str(name), "arguments": given}}:
            return reading.call(id, name, given)
        case {"id": str(id), "custom": {"name": str(name), "input": given}}:
            return reading.call(id, name, {"input": given})
    raise InvalidInput("A call needs an id, and a function with a name and arguments.")


def _reasoning(item: dict[str, Any]) -> list[ReplyPart]:
    """A part for each summary, as the model runtime has it. The first holds what is encrypted."""
    id, signature = _item_id(item), item.get("encrypted_content")
    if not isinstance(signature, str | None):
        raise InvalidInput("Its encrypted_content must be text.")
    field = "summary" if item.get("summary") else "content"
    first, *rest = each(f".{field}", item.get(field) or [], _thought) or [""]
    return [
        Thinking(first, Opaque(id=id, signature=signature).dump()),
        *(Thinking(text, Opaque(id=id).dump()) for text in rest),
    ]


def _thought(part: Any) -> str:
    match part:
        case {"text": str(text)}:
            return text
    raise InvalidInput("Expected an object with text.")


def _item_id(item: dict[str, Any]) -> str | None:
    id = item.get("id")
    return id if isinstance(id, str) and id != _NO_ID else None


def _content(given: object, name: str = ".content") -> Content:
    return reading.content(name, given, _part)


def _part(part: Any) -> Text | Image | Document:
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return Text(text)
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text)
        case {"type": "image_url" | "input_image", "image_url": {"url": str(url)} | str(url)}:
            return reading.from_url(url)
        case {"type": "file", "file": dict(file)} | ({"type": "input_file"} as file):
            return _file(file.get("file_data"), file.get("filename"))
        case {"type": "input_image"}:
            raise reading.held_elsewhere()
    raise reading.unreadable(part, _CONTENT)


def _file(data: object, name: str | None) -> Text | Image | Document:
    if not isinstance(data, str):
        raise reading.held_elsewhere()
    if data[:5].lower() == "data:":
        return reading.from_url(data, name)
    return reading.file(reading.decoded(data), "application/octet-stream", name)
