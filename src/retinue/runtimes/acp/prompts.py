"""A thread's newest messages, as a prompt for a harness."""

from base64 import b64encode
from collections.abc import Sequence

from acp import schema as s

from retinue.core.content import Document, Image, Message, Part, Text, ToolCall, ToolResult
from retinue.core.documents import is_text, text_or_cause

Block = (
    s.TextContentBlock
    | s.ImageContentBlock
    | s.AudioContentBlock
    | s.ResourceContentBlock
    | s.EmbeddedResourceContentBlock
)

LONGEST_RECAP = 200_000  # characters


def prompt_for(
    messages: Sequence[Message], instructions: str, takes: s.PromptCapabilities, *, recap: bool
) -> list[Block]:
    """What has been said since the harness last spoke. With `recap`, what came before it too."""
    start = len(messages)
    while start and messages[start - 1].role == "user":
        start -= 1
    parts: list[Part] = []
    if instructions:
        parts.append(Text(f"<instructions>\n{instructions}\n</instructions>\n\n"))
    if recap and start:
        earlier = "\n".join(_line(m, part) for m in messages[:start] for part in m.parts)
        parts.append(Text(f"<conversation>\n{earlier[-LONGEST_RECAP:]}\n</conversation>\n\n"))
    parts += [part for message in messages[start:] for part in message.parts]
    return [_block(part, takes) for part in parts if isinstance(part, Text | Image | Document)]


def _line(message: Message, part: Part) -> str:
    match part:
        case Text() | ToolResult():
            return f"{message.role}: {part.text}"
        case ToolCall():
            return f"{message.role} called {part.name}: {part.arguments_json}"
    return f"{message.role}: [{type(part).__name__}]"


def _block(part: Text | Image | Document, takes: s.PromptCapabilities) -> Block:
    if isinstance(part, Text):
        return _text(part.text)
    if isinstance(part, Image) and takes.image:
        return s.ImageContentBlock(type="image", data=_base64(part), mime_type=part.media_type)
    if isinstance(part, Document):
        name = part.name or "document"
        if is_text(part):
            return _text(f"[Attached file: {name}]\n{text_or_cause(part)}")
        if takes.embedded_context:
            blob = s.BlobResourceContents(blob=_base64(part), mime_type=part.media_type, uri=name)
            return s.EmbeddedResourceContentBlock(type="resource", resource=blob)
    return _text(f"[Attached file: {part.media_type}. This harness cannot take it.]")


def _text(text: str) -> s.TextContentBlock:
    return s.TextContentBlock(type="text", text=text)


def _base64(file: Image | Document) -> str:
    return b64encode(file.data).decode()
