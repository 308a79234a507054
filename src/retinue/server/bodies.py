"""Reading a request's body within the limits, before anything is built from it."""

import json
import re
from collections.abc import AsyncGenerator
from itertools import accumulate
from math import isfinite
from typing import Any, NoReturn

from fastapi import Request

from retinue.core.content import storable
from retinue.server.errors import ApiError
from retinue.server.settings import Settings

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class BoundedRequest(Request):
    """An upload is only ever streamed; any other body is JSON, and is read whole."""

    def __init__(self, request: Request, settings: Settings, *, may_upload: bool) -> None:
        super().__init__(request.scope, request.receive)
        self._settings = settings
        self._parsed: list[Any] = []  # The body may be `null`.
        self._media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self.is_upload = may_upload and self._media_type == "multipart/form-data"

    async def stream(self) -> AsyncGenerator[bytes]:
        setting = "upload_bytes" if self.is_upload else "body_bytes"
        room = getattr(self._settings, setting)
        declared = self.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > room:
            self._refuse(413, "is over {:,} bytes", setting)
        async for chunk in super().stream():
            if (room := room - len(chunk)) < 0:
                self._refuse(413, "is over {:,} bytes", setting)
            yield chunk

    async def json(self) -> Any:
        if not self._parsed:
            body = await self.body()
            if self._media_type != "application/json":
                raise ApiError(400, "Send the body as JSON, with content-type: application/json.")
            self._measure(body)
            self._parsed = [_parse(body)]
        return self._parsed[0]

    def _measure(self, body: bytes) -> None:
        """Parsed, a small value takes many times the memory of its text, so count them first."""
        most = self._settings.body_values
        outline, strings = _STRING.subn(b"", body, count=2 * most + 1)
        if strings > 2 * most or sum(map(outline.count, b",[{")) > most:
            self._refuse(413, "holds more than {:,} values", "body_values")
        brackets = outline.translate(None, _NOT_BRACKETS)[: 2 * most]
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if max(depths, default=0) > self._settings.body_nesting:
            self._refuse(400, "nests deeper than {} levels", "body_nesting")

    def _refuse(self, status: int, how: str, setting: str) -> NoReturn:
        limit = how.format(getattr(self._settings, setting))
        message = f"The body {limit} (the server's RETINUE_{setting.upper()})."
        raise ApiError(status, message, code="limit_exceeded")


def _parse(body: bytes) -> Any:
    try:
        text = body.decode("utf-8-sig")
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except ValueError as error:
        raise ApiError(400, f"The body is not valid JSON: {error}.") from None
    if _SURROGATE.search(text):
        return json.loads(storable(json.dumps(value, ensure_ascii=False)))
    return value


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return number
