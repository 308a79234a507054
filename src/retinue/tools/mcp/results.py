"""An MCP tool's result, as content."""

import json
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence, Set

from mcp import types

from retinue.core.acceptance import IMAGE_TYPES
from retinue.core.content import Content, Document, Image, Text
from retinue.definitions.returns import as_content

_WORTH_A_MENTION = 100  # A repeated string of more characters is referred to, and not given again.


def content_of(result: types.CallToolResult, redact: Callable[[str], str]) -> Content:
    parts = [_part(block, redact) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _repeats(structured, result.content):
        given = {body for body in map(_body, result.content) if len(body) > _WORTH_A_MENTION}
        parts.append(json.dumps(_without(given, structured), ensure_ascii=False))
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


def _repeats(structured: object, blocks: Sequence[types.ContentBlock]) -> bool:
    """Servers are meant to give the same value as content too, but some give only a summary."""
    if any(_says(block, structured) for block in blocks):
        return True
    if isinstance(structured, dict) and len(structured) == 1:
        [structured] = structured.values()  # How servers wrap a value that is not an object
        if any(_says(block, structured) for block in blocks):
            return True
    items = list(_flattened(structured))  # The SDKs give a list as one block for each item.
    return 0 < len(items) == len(blocks) and all(map(_says, blocks, items))


def _says(block: types.ContentBlock, value: object) -> bool:
    if value in (_body(block), block.model_dump(mode="json", by_alias=True, exclude_none=True)):
        return True
    try:
        return isinstance(block, types.TextContent) and bool(json.loads(block.text) == value)
    except (ValueError, RecursionError):
        return False


def _body(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=body)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=body))
        ):
            return body
        case types.ImageContent(data=body) | types.AudioContent(data=body):
            return body
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=body)):
            return body
        case types.ResourceLink(uri=body):
            return body
    return ""


def _flattened(value: object) -> Iterator[object]:
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item)
    else:
        yield value


def _without(given: Set[str], value: object) -> object:
    match value:
        case dict():
            return {key: _without(given, item) for key, item in value.items()}
        case list():
            return [_without(given, item) for item in value]
        case str() if value in given:
            return "[given above]"
    return value
