"""Estimates of how many tokens things take. Providers' own counts correct them as they come."""

from collections.abc import Sequence

from retinue.core.content import Document, Image, Message, Part, Text, ToolCall, ToolResult
from retinue.core.documents import is_text

BYTES_PER_TOKEN = 4
_FRAMING = 4
_PER_IMAGE = 1600
_BINARY_BYTES_PER_TOKEN = 40


def tokens_in(message: Message) -> int:
    return _in_parts(message.parts)


def tokens_in_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def _in_parts(parts: Sequence[Part]) -> int:
    tokens = _FRAMING
    for part in parts:
        if type(part) is Text:  # Far quicker than a `match`, and a long history is counted whole.
            tokens += tokens_in_text(part.text)
        elif type(part) is ToolResult:
            tokens += _in_parts(part.content)
        elif isinstance(part, ToolCall):
            tokens += _FRAMING + tokens_in_text(part.name) + tokens_in_text(part.arguments_json)
        elif isinstance(part, Image):
            tokens += _PER_IMAGE
        elif isinstance(part, Document):
            per_token = BYTES_PER_TOKEN if is_text(part) else _BINARY_BYTES_PER_TOKEN
            tokens += len(part.data) // per_token
        else:
            tokens += tokens_in_text(part.text)
    return tokens
