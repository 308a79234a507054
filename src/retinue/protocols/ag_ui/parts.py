"""The content of AG-UI's messages, to and from the library's parts."""

from base64 import b64encode

from ag_ui import core as ui
from pydantic import BaseModel

from retinue.core.content import Content, Document, Image, Text
from retinue.server.errors import unsupported
from retinue.server.wire import from_base64

ATTACHED_BYTES = 4 * 2**20
"""In one event. The official client drops the stream at an event of 10 MiB."""


def refuse_unknown_fields(model: BaseModel, place: str) -> None:
    for name in model.model_extra or ():
        raise unsupported(f"the field {name!r:.80} of {place}")


def parts_of(message: ui.UserMessage | ui.ToolMessage) -> list[Text | Image | Document]:
    place = f"the message {message.id!r:.80}"
    refuse_unknown_fields(message, place)
    if isinstance(message.content, str):
        return [Text(message.content)]
    return [_read(part, place) for part in message.content]


def _read(part: ui.ContentPart, place: str) -> Text | Image | Document:
    refuse_unknown_fields(part, f"a part of {place}")
    if isinstance(part, ui.TextPart):
        return Text(part.text)
    if not isinstance(part, ui.ImagePart | ui.DocumentPart):
        raise unsupported(f"{part.type} parts, as in {place}", "Send text, images or documents.")
    if not isinstance(source := part.source, ui.DataSource):
        raise unsupported(f"the {source.type} source, as in {place}", "Send it as data.")
    refuse_unknown_fields(source, f"a source in {place}")
    data = from_base64(source.value, f"The {part.type} in {place}")
    if isinstance(part, ui.ImagePart):
        return Image(data, source.mime_type)
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    return Document(data, source.mime_type, name if isinstance(name, str) else None)


class PartWriter:
    """Writes one event's content. An attachment that no longer fits is left out."""

    def __init__(self) -> None:
        self._room = ATTACHED_BYTES

    def content(self, content: Content) -> str | list[ui.ContentPart]:
        match [_written(part) for part in content if self._fits(part)]:
            case []:
                return ""
            case [ui.TextPart(text=text)]:
                return text
            case parts:
                return parts

    def _fits(self, part: Text | Image | Document) -> bool:
        if (size := 0 if isinstance(part, Text) else len(part.data)) > self._room:
            return False
        self._room -= size
        return True


def _written(part: Text | Image | Document) -> ui.ContentPart:
    if isinstance(part, Text):
        return ui.TextPart(text=part.text)
    source = ui.DataSource(value=b64encode(part.data).decode(), mime_type=part.media_type)
    if isinstance(part, Image):
        return ui.ImagePart(source=source)
    return ui.DocumentPart(source=source, metadata={"filename": part.name} if part.name else None)
