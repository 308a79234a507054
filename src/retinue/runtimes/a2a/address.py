"""Where a remote agent is, and what it is to be sent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from retinue.catalog.redaction import redact
from retinue.core.content import storable
from retinue.core.errors import DefinitionError

CARD = "/.well-known/agent-card.json"

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Address:
    url: str
    headers: Mapping[str, str] = field(repr=False)

    @classmethod
    def checked(cls, url: str, headers: Mapping[str, str]) -> Self:
        if not isinstance(url, str) or origin_of(url := url.strip()) is None:
            raise DefinitionError("A2A needs an http:// or https:// URL.")
        if (parts := urlsplit(url)).query or parts.fragment or "@" in parts.netloc:
            raise DefinitionError("A2A: the URL may have no query or password. Use headers.")
        if not isinstance(headers, Mapping) or not all(map(_is_header, headers.items())):
            raise DefinitionError("A2A: headers must map names to text of printable ASCII.")
        stripped = {name: value.strip() for name, value in headers.items()}
        return cls(url.rstrip("/").removesuffix(CARD), stripped)

    @property
    def name(self) -> str:
        return f"a2a:{self.url.partition('://')[2]}"

    def redact(self, text: str) -> str:
        secrets = [value.rpartition(" ")[2] for value in self.headers.values()]
        return storable(redact(text, secrets))


def origin_of(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    is_http = parts.scheme in ("http", "https")
    return (parts.scheme, parts.hostname, port) if is_http and parts.hostname else None


def _is_header(item: tuple[object, object]) -> bool:
    match item:
        case str(name), str(value):
            return (
                bool(_HEADER_NAME.fullmatch(name))
                and value.isascii()
                and value.strip().isprintable()
            )
    return False
