"""What an attached file is, and its text if it has any.

Its bytes decide, because labels are guessed from names: `.ts` is called video, `.sql` an
application, and `.log` nothing at all.
"""

import codecs
import re
from contextlib import suppress

from retinue.core.content import Document, storable
from retinue.core.errors import InvalidInput

PDF = "application/pdf"
HEAD = 8192
"""How many of a file's first bytes say whether it is text."""

_SIGNATURES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF.{4}WEBP": "image/webp",
    rb"%PDF-": PDF,
}
_MARKS = {  # UTF-32's begins with UTF-16's.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([\w.:-]+)', re.IGNORECASE)
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape")


class UnknownEncoding(InvalidInput):
    """A file is text, but nothing says in which encoding."""


def signature_type(data: bytes) -> str | None:
    """The media type of an image or a PDF, from its first bytes."""
    return next((t for start, t in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def marked_encoding(data: bytes) -> str | None:
    """The encoding that a byte-order mark names."""
    return next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)


def bare_type(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_text(file: Document) -> bool:
    head, label = file.data[:HEAD], bare_type(file.media_type)
    if signature_type(head) or (label == PDF and b"%PDF" in head):
        return False
    if b"\0" not in head or label.startswith("text/") or _is_unmarked_utf16(head):
        return True
    return (_encoding(file) or "").startswith(("utf-16", "utf-32"))


def text_in(file: Document) -> str:
    """The text of a file that `is_text`. Raises `UnknownEncoding` rather than guess."""
    if encoding := _encoding(file):
        return storable(file.data.decode(encoding, "replace"))
    if _is_unmarked_utf16(file.data[:HEAD]):
        cause, example = "looks like UTF-16, but has no byte-order mark", "utf-16le"
    else:
        try:
            return file.data.decode()
        except UnicodeDecodeError as error:
            line, byte = file.data.count(b"\n", 0, error.start) + 1, file.data[error.start]
            cause, example = f"is not UTF-8: line {line} has the byte 0x{byte:02X}", "windows-1252"
    raise UnknownEncoding(
        f"{title(file)} {cause}. Save it as UTF-8, or name its encoding in its media type, as in "
        f"`text/plain; charset={example}`."
    )


def text_or_cause(file: Document) -> str:
    """For where the sender can no longer be refused: the reader is told instead."""
    try:
        return text_in(file)
    except UnknownEncoding as unknown:
        return f"[{unknown}]"


def title(file: Document) -> str:
    return f"The file {file.name!r:.200}" if file.name else "An attached file"


def _encoding(file: Document) -> str | None:
    """A byte-order mark outranks the label, as in a browser."""
    if marked := marked_encoding(file.data):
        return marked
    if declared := _CHARSET.search(file.media_type):
        with suppress(LookupError, UnicodeError):
            b"a".decode(declared[1], "replace")  # Refuses a codec that is not for text.
            name = codecs.lookup(declared[1]).name
            return None if name in _NOT_CHARSETS else name
    return None


def _is_unmarked_utf16(head: bytes) -> bool:
    """In Latin script every other byte is zero, and none of the rest."""
    fewer, more = sorted((head[0::2].count(0), head[1::2].count(0)))
    return fewer == 0 and more > len(head) // 4
