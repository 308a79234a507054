"""What lets releases share a database.

A session records the oldest reader that understands it, and an older process leaves it alone. What
an older process may safely ignore needs no newer reader, and is kept when it writes the row again.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from retinue.core.errors import StorageError
from retinue.core.facts import Fact

FIRST_READER = 5  # Format 4 knew no readers, and is kept out by the schema.
READER = 5
"""What this process understands. A release raises it when `reader_of` gains a case."""

_encode = msgspec.msgpack.Encoder().encode


def reader_of(fact: Fact) -> int:
    """The oldest reader that would neither fail on a fact nor misread it.

    A kind of fact that is added after format 5 gets a case here, as does a new field that changes
    what a fact means.
    """
    return FIRST_READER


class Unknown(Struct, frozen=True):
    """The fields of a stored struct that its class lacks, and those of the structs `within` it."""

    fields: dict[str, Any] = {}
    within: "dict[str, Unknown]" = {}


class Version(Struct, frozen=True):
    """Of one session: the reader that it needs, and what else its checkpoint holds."""

    reader: int = FIRST_READER
    unknown: Unknown | None = None

    def after(self, facts: Iterable[Fact]) -> "Version":
        needed = max(map(reader_of, facts), default=self.reader)
        return replace(self, reader=needed) if needed > self.reader else self


def too_new(session_id: str, reader: int) -> StorageError:
    return StorageError(
        f"A newer Retinue has written to session {session_id}, which now needs reader {reader}; "
        f"this one is reader {READER}. Upgrade this process. The session was not changed.",
        code="session_too_new",
    )


def is_too_new(error: BaseException | None) -> bool:
    return isinstance(error, StorageError) and error.code == "session_too_new"


def unknown_in(stored: bytes, decoded: Struct) -> Unknown | None:
    return None if _encode(decoded) == stored else _unknown(msgspec.msgpack.decode(stored), decoded)


def encode_with(value: Struct, unknown: Unknown | None) -> bytes:
    body = _encode(value)
    return body if unknown is None else _encode(_merged(msgspec.msgpack.decode(body), unknown))


def _unknown(stored: object, decoded: object) -> Unknown | None:
    if not (isinstance(stored, dict) and isinstance(decoded, Struct)):
        return None
    known = dict(zip(decoded.__struct_encode_fields__, astuple(decoded), strict=True))
    tag = decoded.__struct_config__.tag_field
    fields = {name: value for name, value in stored.items() if name not in known and name != tag}
    within = {name: found for name in known if (found := _unknown(stored.get(name), known[name]))}
    return Unknown(fields, within) if fields or within else None


def _merged(known: dict[str, Any], unknown: Unknown) -> dict[str, Any]:
    """A struct that has been removed takes its unknown fields with it."""
    kept = (name for name in unknown.within if isinstance(known.get(name), dict))
    return known | unknown.fields | {n: _merged(known[n], unknown.within[n]) for n in kept}
