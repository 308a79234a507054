"""The blocks of a prompt, as the library's parts."""

from collections.abc import Sequence
from mimetypes import guess_type
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema as s

from retinue.core.acceptance import IMAGE_TYPES, accept_prompt, require_readable
from retinue.core.content import Content, Document, Image, Text, size_of, storable
from retinue.core.documents import signature_type
from retinue.core.errors import InvalidInput
from retinue.core.limits import Limits
from retinue.server.wire import from_base64

Part = Text | Image | Document


def prompt_in(blocks: Sequence[object], limits: Limits) -> Content:
    """It blocks, since it reads the files that the user has linked to."""
    parts, room = list[Part](), limits.prompt_bytes
    for block in blocks:
        parts.append(_part(block, room))
        room -= size_of((parts[-1],))
    return accept_prompt(parts, limits)


def _part(block: object, room: int) -> Part:
    match block:
        case s.TextContentBlock():
            return Text(storable(block.text))
        case s.ImageContentBlock():
            return Image(from_base64(block.data, "An image in the prompt"), block.mime_type)
        case s.EmbeddedResourceContentBlock(resource=s.TextResourceContents() as file):
            return _file(storable(file.text).encode(), "text/plain", file.uri)
        case s.EmbeddedResourceContentBlock(resource=s.BlobResourceContents() as file):
            data = from_base64(file.blob, "A resource in the prompt")
            return _file(data, file.mime_type, file.uri)
        case s.ResourceContentBlock():
            return _linked(block, room) or Text(storable(f"[{block.name}]({block.uri})"))
    raise InvalidInput("A prompt may hold text, images and resources, but no audio.")


def _linked(link: s.ResourceContentBlock, room: int) -> Part | None:
    """A file of this machine, if it fits and a model can read it. The team may have no tool to."""
    try:
        address = urlsplit(link.uri)
        if address.scheme != "file" or address.netloc not in ("", "localhost"):
            return None
        path = Path(url2pathname(address.path))
        if not path.is_file() or path.stat().st_size > room:
            return None
        part = _file(path.read_bytes(), link.mime_type, link.uri)
        require_readable([part])
    except (OSError, ValueError, InvalidInput):
        return None
    return part


def _file(data: bytes, label: str | None, uri: str) -> Part:
    if not data:
        return Text(storable(f"[{uri} is empty.]"))
    if (signed := signature_type(data)) in IMAGE_TYPES:
        return Image(data, signed)
    return Document(data, signed or label or guess_type(uri)[0] or "application/octet-stream", uri)
