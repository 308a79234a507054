"""JSON for responses that FastAPI does not build: the library's own types, and long lists."""

import msgspec
from fastapi import Response
from pydantic import BaseModel


def _fields(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    raise NotImplementedError(type(value).__name__)


encode = msgspec.json.Encoder(enc_hook=_fields).encode


def respond(body: object) -> Response:
    return Response(encode(body), media_type="application/json")
