"""What a tool returned, or was given as its result, as content."""

import json
import re
from collections.abc import MappingView
from typing import Any

from msgspec import Struct, structs

from retinue.core.acceptance import accept_content, accept_part
from retinue.core.content import Content, Document, Image, Text
from retinue.core.documents import is_text
from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits

LARGEST_ATTACHMENT = 32 * 2**20  # What is stored. The model runtime makes it fit a request.
_LARGEST_TEXT_FILE = 4 * 2**20  # The model reads one whole, and this is a million tokens.

_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+>")


def as_content(value: object) -> Content:
    """Text and attachments pass through, bytes are read as UTF-8, and the rest becomes JSON.

    Attachments inside the JSON follow it. Raises `InvalidInput` if something has no JSON form.
    """
    is_parts = isinstance(value, list | tuple) and any(map(_is_part, value))
    items: Any = value if is_parts else [value]
    parts: list[Text | Image | Document] = []
    attached = 0
    for item in items:
        if isinstance(item, str | bytes | bytearray) or _is_part(item):
            new = [item]
        else:
            new = _as_json(item, attached)
        attached += sum(isinstance(part, Image | Document) for part in new)
        parts += map(_as_part, new)
    return tuple(parts)


def accept_result(given: Any, limits: Limits) -> Content:
    """What a prompt may be is taken as a prompt is, and the rest as a tool's return value."""
    items = given if isinstance(given, list | tuple) and given else [given]
    as_prompt = all(isinstance(item, str) or _is_part(item) for item in items)
    return accept_content(items if as_prompt else as_content(given), limits, "result")


def _is_part(value: object) -> bool:
    return isinstance(value, Text | Image | Document)


def _largest(file: Image | Document) -> int:
    textual = isinstance(file, Document) and is_text(file)
    return _LARGEST_TEXT_FILE if textual else LARGEST_ATTACHMENT


def _as_part(value: object) -> Text | Image | Document:
    match value:
        case Image(data=data) | Document(data=data) if len(data) > _largest(value):
            return Text(f"[An attachment of {len(data):,} bytes was too large to show.]")
        case bytes() | bytearray():
            return Text(value.decode(errors="backslashreplace"))
    return accept_part(value)


def _as_json(value: object, attached: int) -> list[object]:
    """The JSON, and then the attachments in it, which it numbers on from `attached`."""
    from pydantic_core import to_jsonable_python  # It is slow to import.

    attachments: list[object] = []

    def convert(unknown: object) -> object:
        if isinstance(unknown, Image | Document):
            attachments.append(unknown)
            return f"[attachment {attached + len(attachments)}]"
        return _data_in(unknown)

    try:
        plain = to_jsonable_python(value, bytes_mode="base64", fallback=convert)
    except ValueError as error:
        raise InvalidInput(f"The result cannot be turned into JSON: {error}") from error
    return [json.dumps(plain, ensure_ascii=False), *attachments]


def _data_in(value: Any) -> object:
    """For what pydantic does not know: database rows, arrays, and objects that print themselves."""
    if isinstance(value, Text):
        return value.text
    if isinstance(value, Struct):
        return structs.asdict(value)
    if isinstance(value, MappingView):
        return list(value)  # type: ignore[call-overload]
    if hasattr(type(value), "keys") and hasattr(type(value), "__getitem__"):
        keys = list(value.keys())
        if len(set(keys)) < len(keys):  # A join gives a row two columns of one name.
            return list(zip(keys, value, strict=True))
        return {key: value[key] for key in keys}
    if hasattr(type(value), "tolist"):
        return value.tolist()
    if _ADDRESS.fullmatch(text := str(value)):
        raise ValueError(
            f"a {type(value).__name__} is not data. Use a dict, a dataclass or a pydantic model."
        )
    return text
