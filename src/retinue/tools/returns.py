"""What a tool returned, as content."""

import json

from retinue.core.acceptance import accept_part
from retinue.core.content import Content, Document, Image, Text

# Anthropic refuses a larger image, and would go on refusing every request that held it.
LARGEST_ATTACHMENT = 5 * 10**6 * 3 // 4


def as_content(value: object) -> Content:
    """Text and attachments pass through, bytes are read as UTF-8, and the rest becomes JSON."""
    if isinstance(value, list | tuple) and any(map(_is_part, value)):
        return tuple(map(_as_part, value))
    return (_as_part(value),)


def _is_part(value: object) -> bool:
    return isinstance(value, Text | Image | Document)


def _as_part(value: object) -> Text | Image | Document:
    match value:
        case Image(data=data) | Document(data=data) if len(data) > LARGEST_ATTACHMENT:
            return Text(f"[An attachment of {len(data):,} bytes was too large to show.]")
        case bytes() | bytearray():
            return Text(value.decode(errors="backslashreplace"))
        case str() | Text() | Image() | Document():
            return accept_part(value)
    from pydantic_core import to_jsonable_python  # It is slow to import.

    plain = to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return accept_part(json.dumps(plain, ensure_ascii=False))
