"""Content blocks, to and from the library's parts."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from retinue.core.content import Document, Image, Part, Text
from retinue.core.documents import is_text, text_in
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.server.context import Call
from retinue.server.errors import ApiError, unsupported
from retinue.server.wire import Id, Wire, from_base64, released_in

Json = dict[str, Any]


class TextBlock(Wire):
    type: Literal["text"]
    text: str


class InlineSource(Wire):
    type: Literal["base64", "text"]
    media_type: str
    data: str


class FileSource(Wire):
    __module__ = released_in("managed.content")

    type: Literal["file"]
    file_id: Id


class URLSource(Wire):
    type: Literal["url"]
    url: str


Source = Annotated[InlineSource | FileSource | URLSource, Field(discriminator="type")]


class ImageBlock(Wire):
    type: Literal["image"]
    source: Source


class DocumentBlock(Wire):
    type: Literal["document"]
    source: Source
    title: str | None = None
    context: str | None = None


class NoCitations(Wire):
    enabled: Literal[False]


class SearchResultBlock(Wire):
    """It reaches the model as text."""

    type: Literal["search_result"]
    source: str
    title: str
    content: list[TextBlock]
    citations: NoCitations | None = None


AnyBlock = TextBlock | ImageBlock | DocumentBlock | SearchResultBlock
Block = Annotated[AnyBlock, Field(discriminator="type")]


class BlockReader:
    """Reads one request's blocks. All the files that they name count against one limit."""

    def __init__(self, call: Call) -> None:
        self._files = call.catalog.files
        self._for_worker = call.key.environment is not None
        self._room = call.server.limits.prompt_bytes

    async def parts(self, blocks: Sequence[AnyBlock]) -> list[Text | Image | Document]:
        parts: list[Text | Image | Document] = []
        for block in blocks:
            match block:
                case TextBlock():
                    parts.append(Text(block.text))
                case ImageBlock():
                    parts.append(Image(*await self._read(block.source)))
                case DocumentBlock():
                    parts += [Text(block.context)] if block.context else []
                    parts.append(Document(*await self._read(block.source), block.title))
                case SearchResultBlock():
                    lines = [block.title, block.source, *(each.text for each in block.content)]
                    parts.append(Text("\n".join(lines)))
        return parts

    async def text(self, file_id: str) -> str:
        file = Document(*await self._read(FileSource(type="file", file_id=file_id)), file_id)
        if not is_text(file):
            raise InvalidInput(f"The file {file_id} is not text. Upload Markdown or plain text.")
        return text_in(file)

    async def _read(self, source: Source) -> tuple[bytes, str]:
        match source:
            case InlineSource(type="text"):
                return source.data.encode(), source.media_type
            case InlineSource():
                return from_base64(source.data, "source.data: this"), source.media_type
            case FileSource() if self._for_worker:  # It could read it back from the events.
                raise ApiError(403, "A worker's key opens no file. Send the content as base64.")
            case FileSource():
                file = await self._files.get(source.file_id)
                self._room -= file.size
                if self._room < 0:
                    raise LimitExceeded(
                        f"With {file.id}, the files in this request are over Limits.prompt_bytes. "
                        "Mount it as a resource of the session instead."
                    )
                return await self._files.read(file), file.media_type
        raise unsupported("the url source", "Send it as base64, or upload it as a file.")


def blocks_of(parts: Iterable[Part]) -> list[Json]:
    """Thinking, calls and results have events of their own, and are left out."""
    blocks: list[Json] = []
    for part in parts:
        if isinstance(part, Text):
            blocks.append({"type": "text", "text": part.text})
        elif isinstance(part, Image):
            blocks.append({"type": "image", "source": _inline(part)})
        elif isinstance(part, Document):
            blocks.append({"type": "document", "source": _inline(part), "title": part.name})
    return blocks


def _inline(part: Image | Document) -> Json:
    return {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
