"""Images and documents, as the model in use can take them.

A file stays in the transcript for good, so one that the provider refuses would fail every later
request. It is mended if it can be. Otherwise the model is told of it, and why it is not shown.
"""

from collections import deque
from collections.abc import Iterable

from pydantic_ai.messages import BinaryContent
from pydantic_ai.profiles import ModelProfile

from retinue.core.acceptance import IMAGE_TYPES
from retinue.core.content import Document, Image
from retinue.core.documents import PDF, bare_type, is_text, signature_type, text_or_cause

Item = str | BinaryContent

# Anthropic takes 100 images and 32 MB in a request. In base64 this leaves 2.6 MB for text.
MOST_FILES = 100
MOST_BYTES = 22 * 10**6

LEFT_OUT = "[A file was here. It is left out, since one request can hold only so many.]"

_CANNOT_READ = "This model cannot read it."
_PDF_TRAILER = 2**16  # Readers overlook what some programs write after the end.


def attachment(file: Image | Document, profile: ModelProfile) -> list[Item]:
    """Blocks, for as long as it takes to decode the file."""
    if isinstance(file, Document) and is_text(file):
        label = file.name or bare_type(file.media_type)
        return [f"[Attached file: {label}]\n{text_or_cause(file)}"]
    media_type = signature_type(file.data) or bare_type(file.media_type)
    if media_type.startswith("image/"):
        return _image(file, media_type, profile)
    documents = profile.get("supported_document_media_types") or {PDF}
    if not profile.get("supports_document_input", True) or media_type not in documents:
        return _note(file, _CANNOT_READ)
    if media_type == PDF and b"%%EOF" not in file.data[-_PDF_TRAILER:]:
        return _note(file, "It is cut short, or is not a PDF.")
    return _whole(file, media_type)


def _image(file: Image | Document, media_type: str, profile: ModelProfile) -> list[Item]:
    if not profile.get("supports_image_input", True):
        return _note(file, _CANNOT_READ)
    accepted = frozenset(profile.get("supported_image_media_types") or IMAGE_TYPES)
    if media_type in accepted and media_type not in IMAGE_TYPES:  # Such as HEIC, for Gemini
        return _whole(file, media_type)
    from retinue.runtimes.model.images import Unfit, fit  # Loads Pillow.

    if isinstance(fitted := fit(file.data, accepted), Unfit):
        return _note(file, fitted.reason)
    image = BinaryContent(fitted.data or file.data, media_type=fitted.media_type)
    return [f"[The next image: {fitted.change}.]", image] if fitted.change else [image]


def _whole(file: Image | Document, media_type: str) -> list[Item]:
    if len(file.data) > MOST_BYTES:
        return _note(file, f"A request can hold {MOST_BYTES:,} bytes of files.")
    return [BinaryContent(file.data, media_type=media_type)]


def _note(file: Image | Document, why: str) -> list[Item]:
    name = f"{file.name}, " if isinstance(file, Document) and file.name else ""
    label = f"{name}{bare_type(file.media_type)}, {len(file.data)} bytes"
    return [f"[Attached file: {label}. {why} Say that you could not see it.]"]


class Allowance:
    """The files that a request holds, oldest first.

    Leaving one out changes the request from there on, which loses the provider's cache. So when
    there are too many, old ones go until half of the room is free.
    """

    def __init__(self) -> None:
        self._files: deque[BinaryContent] = deque()
        self._bytes = 0
        self._unseen = 0  # how many of the newest the model has yet to answer

    def answered(self) -> None:
        self._unseen = 0

    def admit(self, items: Iterable[Item]) -> list[BinaryContent]:
        """Returns the files that must go to make room."""
        for item in items:
            if isinstance(item, BinaryContent):
                self._files.append(item)
                self._bytes += len(item.data)
                self._unseen += 1
        gone: list[BinaryContent] = []
        if self._over(1):
            while self._over(0.5 if len(self._files) > self._unseen else 1):
                gone.append(self._files.popleft())
                self._bytes -= len(gone[-1].data)
        return gone

    def _over(self, share: float) -> bool:
        return len(self._files) > MOST_FILES * share or self._bytes > MOST_BYTES * share
