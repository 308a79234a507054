"""Images and documents, as the model in use can take them.

A file stays in the transcript for good, so one that the provider refuses would fail every later
request. The model is told of such a file instead.
"""

from pydantic_ai.messages import BinaryContent
from pydantic_ai.profiles import ModelProfile

from retinue.core.content import Document, Image

_IMAGES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})
_TEXT_SUBTYPES = ("json", "xml", "yaml", "toml", "javascript", "sql")


def attachment(file: Image | Document, profile: ModelProfile) -> str | BinaryContent:
    media_type = file.media_type.partition(";")[0].strip().lower()
    label = f"{file.name}, {media_type}" if isinstance(file, Document) and file.name else media_type
    if media_type.startswith("text/") or media_type.endswith(_TEXT_SUBTYPES):
        return f"[Attached file: {label}]\n{file.data.decode('utf-8-sig', 'replace')}"
    if file.data and _readable(media_type, profile):
        return BinaryContent(file.data, media_type=media_type)
    return f"[Attached file: {label}, {len(file.data)} bytes. This model cannot read it.]"


def _readable(media_type: str, profile: ModelProfile) -> bool:
    if media_type.startswith("image/"):
        images = profile.get("supported_image_media_types", _IMAGES)
        return profile.get("supports_image_input", True) and media_type in images
    documents = profile.get("supported_document_media_types") or {"application/pdf"}
    return profile.get("supports_document_input", True) and media_type in documents
