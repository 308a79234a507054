"""An MCP tool's result, as content."""

import json
from base64 import b64decode
from collections.abc import Callable

from mcp import types

from retinue.core.acceptance import IMAGE_TYPES
from retinue.core.content import Content, Document, Image, Text
from retinue.tools.returns import as_content


def content_of(result: types.CallToolResult, redact: Callable[[str], str]) -> Content:
    parts = [_part(block, redact) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return as_content([Text(redact(p)) if isinstance(p, str) else p for p in parts or [""]])


def _part(block: types.ContentBlock, redact: Callable[[str], str]) -> str | Image | Document:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.data, block.mime_type)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[{resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _file(resource.blob, resource.mime_type, redact(resource.uri))
    return block.model_dump_json(by_alias=True, exclude_none=True)


def _file(encoded: str, media_type: str | None, name: str | None = None) -> str | Image | Document:
    try:
        data = b64decode(encoded)
    except ValueError:
        data = b""
    if not data:
        return "[A file that is empty, or not in base64.]"
    media_type = (media_type or "application/octet-stream").lower()
    if media_type in IMAGE_TYPES:
        return Image(data, media_type)
    return Document(data, media_type, name)


def _repeats(structured: object, texts: list[str]) -> bool:
    """Servers are meant to give the same value as text too, but some give only a summary."""
    if texts and isinstance(structured, dict) and list(structured) == ["result"]:
        return True  # The official SDK's wrapping of a value that is not an object.
    try:
        return len(texts) == 1 and bool(json.loads(texts[0]) == structured)
    except (ValueError, RecursionError):
        return False
