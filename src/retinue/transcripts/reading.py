"""What the readers of other libraries' formats share."""

import json
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from retinue.core.acceptance import IMAGE_TYPES, accept_part, require_readable
from retinue.core.content import Content, Document, Image, Text, ToolCall
from retinue.core.documents import bare_type, signature_type
from retinue.core.errors import InvalidInput
from retinue.runtimes.model.opaque import PORTABLE_CALL_ID, Opaque
from retinue.transcripts.positions import each

Messages = Iterable[object] | str | bytes
"""A library's own objects or their JSON, or all of them as JSON text."""


def listed(messages: Messages) -> list[Any]:
    if isinstance(messages, str | bytes):
        try:
            messages = json.loads(
                messages.removeprefix("\ufeff") if isinstance(messages, str) else messages
            )
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"The messages are not JSON: {error}.") from None
    if isinstance(messages, Mapping | str) or not isinstance(messages, Iterable):
        raise InvalidInput(f"Expected a list of messages, not {type(messages).__name__}.")
    return list(messages)


def as_json(message: object) -> Any:
    """An SDK's objects are pydantic models, and may stand anywhere inside a plain message."""
    try:
        return msgspec.to_builtins(message, enc_hook=_fields)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"It is not JSON: {error}.") from None


def _fields(value: Any) -> dict[str, Any]:
    if not hasattr(value, "model_fields_set"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return dict(value)


def content(name: str, given: object, read: Callable[[Any], Text | Image | Document]) -> Content:
    """Content is text, or a list of parts."""
    if isinstance(given, str | None):
        return (Text(given),) if given else ()
    return tuple(each(name, given, read))


def texts(parts: Content) -> list[str]:
    if found := [part for part in parts if not isinstance(part, Text)]:
        raise InvalidInput(f"Only a user or a tool can send a file ({found[0].media_type}).")
    return [part.text for part in parts if isinstance(part, Text)]


def file(data: bytes, media_type: str, name: str | None = None) -> Text | Image | Document:
    media_type = signature_type(data) or media_type
    if bare_type(media_type) in IMAGE_TYPES:
        return accept_part(Image(data, bare_type(media_type)))
    document = accept_part(Document(data, media_type, name))
    require_readable([document])
    return document


def decoded(base64: str) -> bytes:
    try:
        return b64decode("".join(base64.split()), validate=True)
    except ValueError as error:
        raise InvalidInput(f"The file is not base64: {error}.") from None


def from_url(url: str, name: str | None = None) -> Text | Image | Document:
    head, _, data = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise held_elsewhere()
    media_type = head[len("data:") : -len(";base64")] or "text/plain"
    return file(decoded(data), media_type, name)


def call(id: str, name: str, arguments: object, item_id: str | None = None) -> ToolCall:
    """A provider is sent the call's id only if every provider would take it."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    opaque = Opaque(call_id=id if PORTABLE_CALL_ID.fullmatch(id) else None, id=item_id)
    return ToolCall(id, name, arguments or "{}", opaque.dump())


def held_elsewhere() -> InvalidInput:
    return InvalidInput(
        "The file is only a URL or an id, and an import fetches nothing. "
        "Put its bytes in its place, or leave it out."
    )


def cannot_keep(kind: object) -> InvalidInput:
    return InvalidInput(f"A session cannot keep {kind!r:.80}. Leave it out, or make it text.")


def unreadable(given: object, known: Mapping[str, str], key: str = "type") -> InvalidInput:
    """Why nothing matched. `known` says what each kind that can be kept must have."""
    if not isinstance(given, dict):
        return InvalidInput(f"Expected an object, not {type(given).__name__}.")
    if not isinstance(kind := given.get(key), str):
        return InvalidInput(f"It has no {key!r}.")
    if kind in known:
        return InvalidInput(f"The {key} {kind!r} needs {known[kind]}.")
    return cannot_keep(kind)
