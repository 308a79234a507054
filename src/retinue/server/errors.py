"""Every failure as the one error envelope."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from retinue.core import errors as e
from retinue.core.content import storable
from retinue.server.wire import explain
from retinue.service.writes import Conflict

log = logging.getLogger(__name__)

_MISTAKES = "ticket_wrong_kind", "price_unknown", "rejected"
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


class ErrorDetail(BaseModel):
    type: str
    message: str
    code: str | None = None


class ErrorEnvelope(BaseModel):
    type: Literal["error"]
    error: ErrorDetail
    request_id: str


class ApiError(HTTPException):
    """A refusal that is HTTP's own. The library's errors need no wrapping.

    `details` are further fields of the envelope's `error`, and may replace its `type`.
    """

    def __init__(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, **details: Any
    ) -> None:
        super().__init__(status, message, headers)
        self.details = details


def unsupported(what: str, way_out: str = "") -> ApiError:
    """For a field or an option of the Managed Agents API that is not implemented."""
    message = f"Retinue does not implement {what}. {way_out}".strip()
    return ApiError(400, message, code="unsupported")


def handle_errors(api: FastAPI) -> None:
    expected = HTTPException, RequestValidationError, e.RetinueError, Conflict, ClientDisconnect
    for kind in (*expected, Exception):
        api.add_exception_handler(kind, _respond)


async def _respond(request: Request, raised: Exception) -> JSONResponse:
    error, request_id = translate(raised), request.state.request_id
    if error.status_code >= 500:
        log.error("Request %s failed: %s", request_id, type(raised).__name__)
    return envelope(error, request_id)


def envelope(error: ApiError, request_id: str) -> JSONResponse:
    status = error.status_code
    headers = {"request-id": request_id, **(error.headers or {})}
    if status == 409:  # The SDK would otherwise retry it.
        headers.setdefault("x-should-retry", "false")
    kind = _TYPES.get(status, "invalid_request_error")
    detail = {"type": kind, "message": storable(error.detail), **error.details}
    body = {"type": "error", "error": detail, "request_id": request_id}
    return JSONResponse(body, status, headers)


def translate(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, str(error.detail), error.headers)
        case RequestValidationError():
            return ApiError(400, explain(error.errors()))
        case ClientDisconnect():
            return ApiError(400, "The connection closed before the body had arrived.")
        case Conflict():
            message = "Another request changed this at the same time. Try again."
            return ApiError(409, message, {"x-should-retry": "true"})
        case e.StorageError() | e.AppClosed():
            log.warning("%s", error)  # It names paths and hosts, which are the operator's to see.
            message = "The server cannot use its database just now. Try again."
            return ApiError(503, message, {"retry-after": "1"}, code=error.code)
        case e.RetinueError():
            return ApiError(_status_of(error), str(error), code=error.code)
    return ApiError(500, "The server failed. Its log has the cause, under this request's id.")


def _status_of(error: e.RetinueError) -> int:
    if isinstance(error, e.NotFound) or error.code == "ticket_not_found":
        return 404
    if error.code == "forbidden":
        return 403
    return 400 if isinstance(error, e.InvalidInput) or error.code in _MISTAKES else 409
