"""Requests that pages of other origins send."""

from collections.abc import Sequence

from fastapi import Request
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from retinue.server.errors import ApiError

_EXPOSED = (
    "content-disposition",
    "idempotent-replayed",
    "mcp-session-id",
    "request-id",
    "retry-after",
)


def with_cors(app: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Opens `/v1` to those origins, without cookies. The console stays closed to them."""
    if not origins:
        return app
    opened = CORSMiddleware(app, origins, ["*"], ["*"], expose_headers=_EXPOSED)

    async def by_path(scope: Scope, receive: Receive, send: Send) -> None:
        await (opened if scope["path"].startswith("/v1/") else app)(scope, receive, send)

    return by_path


def refuse_forgery(request: Request) -> None:
    """For where cookies may count. Any site can make a browser POST, unless the body is JSON.

    For that, and for other methods, the browser asks first, and the app's CORS rules answer.
    """
    headers = request.headers
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method != "POST" or media_type == "application/json":
        return
    if site := headers.get("sec-fetch-site"):  # Browsers send it only to HTTPS and to localhost.
        is_own = site == "same-origin"
    else:
        origin_host = headers.get("origin", "").partition("://")[2]
        is_own = "origin" not in headers or origin_host == headers.get("host")
    if not is_own:
        message = "A page of another origin must POST with content-type: application/json."
        raise ApiError(403, message, code="forbidden")
