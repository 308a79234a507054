"""Stored bytes, sent a piece at a time, as something that a browser saves and never runs."""

import os
import re
from functools import partial
from typing import IO, Any
from urllib.parse import quote

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from retinue.catalog.contents import CHUNK

BINARY = "application/octet-stream"
MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}( ?;[ -~]{0,99}[!-~])?", re.ASCII)

DESCRIBED: dict[int | str, dict[str, Any]] = {200: {"content": {"*/*": {}}}}


class _Download(StreamingResponse):
    def __init__(self, file: IO[bytes], headers: dict[str, str]) -> None:
        super().__init__(iter(partial(file.read, CHUNK), b""), headers=headers)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


def download(file: IO[bytes], name: str, media_type: str) -> StreamingResponse:
    """The file is open already, so deleting it meanwhile cannot cut the response short."""
    headers = {
        "content-type": media_type if MEDIA_TYPE.fullmatch(media_type) else BINARY,
        "content-length": str(os.fstat(file.fileno()).st_size),
        "content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "content-security-policy": "sandbox",
        "x-content-type-options": "nosniff",
    }
    return _Download(file, headers)
