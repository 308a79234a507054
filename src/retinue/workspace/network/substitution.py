"""Secrets in place of their placeholders on the way out, and the reverse on the way back."""

import binascii
import json
import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote

from retinue.catalog.redaction import escaped_forms
from retinue.core.manifest import PinnedSecret
from retinue.workspace.network.peers import Headers, header, without

LARGEST_BODY = 2**20  # that is searched for placeholders
_PIECE = 2**16
_SHORTEST_BASE64 = 8  # Fewer characters would turn up by chance.


class Unreadable(Exception):
    """An answer that could hold a secret, in a form that cannot be searched."""


class Substitution:
    """For one request, and its answer. `values` has each secret of its host, by placeholder."""

    def __init__(self, values: Mapping[str, tuple[PinnedSecret, str]], *, sends: bool) -> None:
        self._sent = values if sends else {}
        self._hidden = {
            form: placeholder.encode()
            for placeholder, (_, value) in values.items()
            for form in _forms(value)
        }
        longest_first = sorted(self._hidden, key=len, reverse=True)
        self._any = re.compile(b"|".join(map(re.escape, longest_first)))

    def target(self, target: bytes) -> bytes:
        return self._filled(target, "headers", _for_a_url)

    def headers(self, headers: Headers) -> Headers:
        """The answer is asked for as it is, so that it can be searched."""
        kept = without(headers, b"accept-encoding")
        return [
            *((name, self._header(value)) for name, value in kept),
            (b"Accept-Encoding", b"identity"),
        ]

    def body(self, body: bytes, headers: Headers) -> bytes:
        kind = header(headers, b"content-type")
        escape = _for_a_url if b"urlencoded" in kind else _for_json if b"json" in kind else str
        return self._filled(body, "body", escape)

    def hide(self, data: bytes) -> bytes:
        return self._any.sub(lambda found: self._hidden[found[0]], data)

    def answer_headers(self, headers: Headers) -> Headers:
        if header(headers, b"content-encoding") not in (b"", b"identity", b"gzip"):
            raise Unreadable
        kept = without(headers, b"content-encoding")
        return [(self.hide(name), self.hide(value)) for name, value in kept]

    async def answer(self, chunks: AsyncIterator[bytes], headers: Headers) -> AsyncIterator[bytes]:
        """Only what may be the start of a secret is held back, so a stream of events flows."""
        held = b""
        async for chunk in (
            _unzipped(chunks) if b"gzip" in header(headers, b"content-encoding") else chunks
        ):
            data = held + chunk
            cut = self._undecided_from(data)
            held = data[cut:]
            yield self.hide(data[:cut])
        yield self.hide(held)

    def _undecided_from(self, data: bytes) -> int:
        near_the_end = range(max(0, len(data) - max(map(len, self._hidden))), len(data))
        starts = (i for i in near_the_end if any(f.startswith(data[i:]) for f in self._hidden))
        cut = next(starts, len(data))
        across = (found for found in self._any.finditer(data) if found.start() < cut < found.end())
        return next((found.start() for found in across), cut)

    def _header(self, value: bytes) -> bytes:
        scheme, _, encoded = value.partition(b" ")
        if scheme.lower() == b"basic":
            with suppress(binascii.Error):
                pair = b64decode(encoded, validate=True)
                return b"Basic " + b64encode(self._filled(pair, "headers", str))
        return self._filled(value, "headers", str)

    def _filled(self, data: bytes, place: str, escape: Callable[[str], str]) -> bytes:
        for placeholder, (secret, value) in self._sent.items():
            if getattr(secret, place):
                data = data.replace(placeholder.encode(), escape(value).encode())
        return data


def _for_a_url(value: str) -> str:
    return quote(value, safe="")


def _for_json(value: str) -> str:
    return json.dumps(value)[1:-1]


def _forms(value: str) -> Iterator[bytes]:
    """In Base64 too, at each of the three alignments, less the ends that neighbours share."""
    texts = *escaped_forms(value), _for_a_url(value), _for_json(value).replace("/", "\\/")
    yield from (text.encode() for text in texts)
    for offset in range(3):
        data = bytes(offset) + value.encode()
        own = b64encode(data)[(offset * 8 + 5) // 6 : len(data) * 8 // 6]
        if len(own) >= _SHORTEST_BASE64:
            yield from (own, own.replace(b"+", b"-").replace(b"/", b"_"))


async def _unzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A piece at a time, however far it expands."""
    member = zlib.decompressobj(16 + zlib.MAX_WBITS)
    async for chunk in chunks:
        while (piece := member.decompress(chunk, _PIECE)) or member.unused_data:
            yield piece
            chunk = member.unused_data or member.unconsumed_tail
            if member.unused_data:
                member = zlib.decompressobj(16 + zlib.MAX_WBITS)
