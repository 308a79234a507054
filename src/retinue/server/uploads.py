"""Multipart bodies. All the parts go, as they arrive, into one nameless file in the data folder.

Starlette's forms keep up to 1 MiB of each part in memory, and accept a body that is cut short.
"""

import io
import os
import tempfile
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import IO, Annotated, Any, TypeVar, cast

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from retinue.catalog.contents import CHUNK
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.server.wire import explain
from retinue.service.host import Host
from retinue.threads import to_thread

M = TypeVar("M", bound=BaseModel)

_FIELD_BYTES = 4096
_OTHER_FIELDS = 8
_AS_IS = (b"", b"binary", b"8bit", b"7bit")


@dataclass(frozen=True)
class Part:
    field: str
    filename: str
    media_type: str
    start: int
    size: int


class Upload:
    """Once it has been read, `fingerprint` stands for the parts, whatever the boundary was."""

    def __init__(self, spool: IO[bytes], most_parts: int) -> None:
        self._spool, self._most_parts = spool, most_parts
        self._parts: list[Part] = []
        self._digest = sha256()
        self._headers: list[tuple[bytearray, bytearray]] = []
        self._start = self._size = 0
        self._ended = False

    @property
    def fingerprint(self) -> bytes:
        return sha256(self._digest.digest() + repr(self._parts).encode()).digest()

    def files(self, names: Collection[str]) -> list[Part]:
        return [part for part in self._parts if part.field in names]

    def open(self, part: Part) -> IO[bytes]:
        """It holds no descriptor and no buffer of its own, so thousands can be open at once."""
        return cast(IO[bytes], _Window(self._spool, part))

    def fields(self, model: type[M], *, besides: Collection[str]) -> M:
        """The parts that are not files, validated."""
        values: dict[str, str] = {}
        for part in self._parts:
            if part.field in besides:
                continue
            if part.field in values or part.size > _FIELD_BYTES or len(values) == _OTHER_FIELDS:
                raise InvalidInput(f"{part.field!r:.80}: send a field once, as a short text.")
            values[part.field] = self.open(part).read().decode(errors="replace")
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise InvalidInput(explain(error.errors())) from None

    async def read(self, request: Request) -> None:
        _, options = parse_options_header(request.headers["content-type"])
        if not (boundary := options.get(b"boundary")):
            raise InvalidInput("The content-type multipart/form-data needs a boundary.")
        try:
            parser, arrived = self._parser(boundary), bytearray()
            async for chunk in request.stream():
                arrived += chunk
                if len(arrived) >= CHUNK or not chunk:  # The last chunk is empty.
                    await to_thread(parser.write, bytes(arrived))
                    arrived.clear()
        except FormParserError as error:
            raise InvalidInput(f"The body is not valid multipart/form-data: {error}.") from None
        if not self._ended:
            raise InvalidInput("The multipart body ends before its closing boundary.")

    def _parser(self, boundary: bytes) -> MultipartParser:
        headers = self._headers
        return MultipartParser(
            boundary,
            {
                "on_part_begin": headers.clear,
                "on_header_begin": lambda: headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, start, end: headers[-1][0].extend(data[start:end]),
                "on_header_value": lambda data, start, end: headers[-1][1].extend(data[start:end]),
                "on_part_data": lambda data, start, end: self._write(data[start:end]),
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _write(self, data: bytes) -> None:
        self._spool.write(data)
        self._digest.update(data)
        self._size += len(data)

    def _end_part(self) -> None:
        if len(self._parts) == self._most_parts:
            raise LimitExceeded("The upload has too many files (Limits.skill_entries).")
        headers = {bytes(name).lower(): bytes(value).strip() for name, value in self._headers}
        if headers.get(b"content-transfer-encoding", b"").lower() not in _AS_IS:
            raise InvalidInput("Send each part as it is, with no Content-Transfer-Encoding.")
        _, options = parse_options_header(headers.get(b"content-disposition"))
        texts = options.get(b"name"), options.get(b"filename"), headers.get(b"content-type")
        field, filename, media_type = ((text or b"").decode(errors="replace") for text in texts)
        self._parts.append(Part(field, filename, media_type, self._start, self._size))
        self._start, self._size = self._start + self._size, 0

    def _end(self) -> None:
        self._spool.flush()
        self._ended = True


class _Window(io.RawIOBase):
    """One part of the spool, as a file of its own."""

    def __init__(self, spool: IO[bytes], part: Part) -> None:
        self._spool, self._part, self._at = spool, part, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, (0, self._at, self._part.size)[whence] + offset)
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._part.size - self._at)
        wanted = left if size < 0 else min(size, left)
        data = (
            os.pread(self._spool.fileno(), wanted, self._part.start + self._at) if wanted else b""
        )
        self._at += len(data)
        return data


@asynccontextmanager
async def spooled(request: Request, host: Host) -> AsyncIterator[Upload]:
    """Reads the body. Inside the block, a route gets it as `Uploaded`."""
    most_parts = host.options.limits.skill_entries + _OTHER_FIELDS
    with tempfile.TemporaryFile(dir=host.folder) as spool:
        upload = request.state.upload = Upload(spool, most_parts)
        try:
            await upload.read(request)
        except OSError as error:
            raise host.explain(error) from error
        yield upload


async def _uploaded(request: Request) -> Upload:
    upload: Upload | None = getattr(request.state, "upload", None)
    if upload is None:
        raise InvalidInput("Send the body as multipart/form-data.")
    return upload


Uploaded = Annotated[Upload, Depends(_uploaded)]


def described(fields: type[BaseModel], name: str, *, many: bool = False) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes these fields, and one file or many as `name`."""
    schema, file = fields.model_json_schema(), {"type": "string", "format": "binary"}
    schema["properties"][name] = {"type": "array", "items": file} if many else file
    content = {"multipart/form-data": {"schema": {**schema, "required": [name]}}}
    return {"requestBody": {"required": True, "content": content}}
