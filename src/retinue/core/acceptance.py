"""Checking what callers send, and putting it in the form that is stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from retinue.core.content import Content, Document, Image, Text, size_of, storable
from retinue.core.documents import PDF, bare_type, is_text, signature_type, text_in, title
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.core.limits import Limits

PromptContent = str | Text | Image | Document | Sequence[str | Text | Image | Document]

IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")
DOCUMENT_TYPES = (
    PDF,
    "application/msword",
    "application/vnd.ms-excel",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
)
"""Those, besides text and images, that some model reads."""
LONGEST_NAME = 200


def accept_content(given: PromptContent, limits: Limits, what: str = "prompt") -> Content:
    items = given if isinstance(given, list | tuple) else [given]
    content = tuple(accept_part(item) for item in items)
    if (size := size_of(content)) > limits.prompt_bytes:
        raise LimitExceeded(
            f"The {what} is {size:,} bytes, and the limit is {limits.prompt_bytes:,} "
            "(Limits.prompt_bytes). Send less at once."
        )
    return content


def accept_prompt(given: PromptContent, limits: Limits, what: str = "prompt") -> Content:
    parts = accept_content(given, limits, what)
    content = tuple(part for part in parts if not isinstance(part, Text) or part.text.strip())
    if not content:
        raise InvalidInput(f"The {what} is blank.")
    for part in content:
        if isinstance(part, Document) and is_text(part):
            text_in(part)  # Raises while the sender can still say what its encoding is.
    return content


def require_readable(content: Iterable[Text | Image | Document]) -> None:
    """Refuses a file that no model could read, such as an archive."""
    for part in content:
        if isinstance(part, Document) and not is_text(part):
            media_type = signature_type(part.data) or bare_type(part.media_type)
            if media_type not in DOCUMENT_TYPES and not media_type.startswith("image/"):
                raise InvalidInput(
                    f"{title(part)} holds NUL bytes, so it is not text, and models cannot read "
                    f"{media_type}. Attach it to the workspace, for an expert with the tool `bash`."
                )


def accept_text(given: object, limits: Limits, what: str) -> str:
    if not isinstance(given, str):
        raise InvalidInput(f"The {what} must be text, not {type(given).__name__}.")
    accept_content(given, limits, what)
    return storable(given)


def accept_part(given: object) -> Text | Image | Document:
    match given:
        case str(text) | Text(text=str(text)):
            return Text(storable(str.__str__(text)))
        case Image(data=bytes(data), media_type=str(media_type)) if data:
            if media_type.lower() not in IMAGE_TYPES:
                known = ", ".join(IMAGE_TYPES)
                raise InvalidInput(f"Models cannot read {media_type!r} images. Use one of {known}.")
            return Image(data, media_type.lower())
        case Document(data=bytes(data), media_type=str(media_type), name=str() | None) if data:
            name = given.name and storable(given.name)
            return Document(data, accept_name(media_type, "media type").lower(), name)
        case Image() | Document():
            raise InvalidInput(f"{type(given).__name__} needs some bytes and a media type.")
    raise InvalidInput(f"Expected text, an Image or a Document, not {type(given).__name__}.")


def is_name(given: object) -> bool:
    """Whether this could be an id. Anything else can be looked up without asking the store."""
    if not isinstance(given, str):
        return False
    return len(given) <= LONGEST_NAME and given.isprintable() and bool(given.strip())


def accept_name(given: str, what: str) -> str:
    if not is_name(given):
        raise InvalidInput(
            f"The {what} must be 1 to {LONGEST_NAME} printable characters, not {given!r:.80}."
        )
    return given


def accept_metadata(
    given: Mapping[str, Any] | None, limits: Limits, what: str = "Metadata"
) -> dict[str, Any]:
    copied = {} if given is None else _json_object(given, limits, what, "metadata_bytes")
    return {accept_name(key, f"{what.lower()} key"): value for key, value in copied.items()}


def accept_arguments(given: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    return _json_object(given, limits, "The value of arguments", "prompt_bytes")


def _json_object(given: object, limits: Limits, what: str, limit: str) -> dict[str, Any]:
    """A copy, of at most as many bytes as the limit of that name says."""
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{what} must be a mapping, not {type(given).__name__}.")
    room = most = getattr(limits, limit)

    def copy(value: object, depth: int) -> Any:
        nonlocal room
        if depth > limits.nesting and isinstance(value, Mapping | list | tuple):
            raise LimitExceeded(f"{what} nests deeper than {limits.nesting} (Limits.nesting).")
        room -= len(value.encode(errors="replace")) + 2 if isinstance(value, str) else 2
        if room < 0:
            raise LimitExceeded(f"{what} is over {most:,} bytes (Limits.{limit}).")
        match value:
            case str():
                return storable(str.__str__(value))
            case Mapping() if all(isinstance(key, str) for key in value):
                return {copy(key, depth): copy(item, depth + 1) for key, item in value.items()}
            case list() | tuple():
                return [copy(item, depth + 1) for item in value]
            case None | bool() | int() | float() if value is None or abs(value) < 2**63:
                return msgspec.to_builtins(value)
        raise InvalidInput(f"{what} must be JSON with text keys; {value!r:.80} is not.")

    return dict(copy(given, 1))


def nests_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels < 1 or any(nests_deeper(item, levels - 1) for item in items)
