"""The notes that a model reads in place of content that its provider refused."""

from msgspec.structs import replace

from retinue.core.content import Document, Image, Message, Part, Text, ToolCall, ToolResult

REMOVED = Text("[This was removed, because the model's provider refused it.]")


def without_content(message: Message) -> Message:
    """Its calls and its result stay, emptied, so that each call still has a result."""
    match message.parts:
        case (ToolResult() as result,):
            return Message("tool", (replace(result, content=(REMOVED,)),))
    calls = (ToolCall(p.id, p.name, "{}") for p in message.parts if isinstance(p, ToolCall))
    return Message(message.role, (REMOVED, *calls))


def without_attachments(message: Message) -> Message:
    return replace(message, parts=tuple(map(_without_attachment, message.parts)))


def _without_attachment(part: Part) -> Part:
    match part:
        case Image() | Document():
            return _note_for(part)
        case ToolResult():
            content = (p if isinstance(p, Text) else _note_for(p) for p in part.content)
            return replace(part, content=tuple(content))
    return part


def _note_for(file: Image | Document) -> Text:
    name = file.name if isinstance(file, Document) and file.name else file.media_type
    return Text(f"[An attachment ({name}) was removed, because the model's provider refused it.]")
