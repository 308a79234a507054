"""Single parts of A2A, the same for an agent that is called and one that is served."""

from typing import Any

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict, ParseDict

from retinue.core.content import Document, Image, Text


def part_of(part: Text | Image | Document) -> a2a.Part:
    if isinstance(part, Text):
        return a2a.Part(text=part.text)
    name = part.name if isinstance(part, Document) else None
    return a2a.Part(raw=part.data, media_type=part.media_type, filename=name)


def data_part(value: Any) -> a2a.Part:
    return ParseDict({"data": value, "mediaType": "application/json"}, a2a.Part())


def data_in(part: a2a.Part) -> Any:
    """Protobuf holds every number as a float, and order 42 must not become order 42.0."""
    return _with_whole_numbers(MessageToDict(part.data))


def _with_whole_numbers(value: Any) -> Any:
    match value:
        case dict():
            return {key: _with_whole_numbers(item) for key, item in sorted(value.items())}
        case list():
            return list(map(_with_whole_numbers, value))
        case float() if value.is_integer() and abs(value) <= 2**53:
            return int(value)
    return value
