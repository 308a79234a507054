"""What a provider needs back verbatim. This is a stored format: add fields, never change one."""

import re
from typing import Any

import msgspec

PORTABLE_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
"""The tool call ids that every provider accepts."""


class Opaque(msgspec.Struct, frozen=True, omit_defaults=True):
    """The `opaque` of a message or part. A part's provider is named only if not its message's."""

    provider: str | None = msgspec.field(default=None, name="p")
    system: str | None = msgspec.field(default=None, name="y")
    url: str | None = msgspec.field(default=None, name="u")
    call_id: str | None = msgspec.field(default=None, name="c")
    id: str | None = msgspec.field(default=None, name="i")
    signature: str | None = msgspec.field(default=None, name="s")
    details: dict[str, Any] | None = msgspec.field(default=None, name="d")
    citations: list[Any] | None = msgspec.field(default=None, name="t")
    segments: "list[tuple[int, str | None]] | None" = msgspec.field(default=None, name="g")
    content: Any = msgspec.field(default=None, name="r")

    def dump(self) -> str | None:
        return None if self == _NOTHING else _encoder.encode(self).decode()

    @staticmethod
    def load(text: str | None) -> "Opaque":
        return _NOTHING if text is None else _decoder.decode(text)


_NOTHING = Opaque()
_encoder = msgspec.json.Encoder(enc_hook=str)
_decoder = msgspec.json.Decoder(Opaque)
