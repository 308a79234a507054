"""Estimates of how many tokens things take. Providers' own counts correct them as they come."""

from retinue.core.content import Document, Image, Message, Part, ToolCall, ToolResult
from retinue.core.documents import is_text

BYTES_PER_TOKEN = 4
_FRAMING = 4
_PER_IMAGE = 1600
_BINARY_BYTES_PER_TOKEN = 40


def tokens_in(message: Message) -> int:
    return _FRAMING + sum(map(_in_part, message.parts))


def tokens_in_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def _in_part(part: Part) -> int:
    match part:
        case ToolResult():
            return _FRAMING + sum(map(_in_part, part.content))
        case ToolCall():
            return _FRAMING + tokens_in_text(part.name) + tokens_in_text(part.arguments_json)
        case Image():
            return _PER_IMAGE
        case Document():
            return len(part.data) // (BYTES_PER_TOKEN if is_text(part) else _BINARY_BYTES_PER_TOKEN)
    return tokens_in_text(part.text)
