"""What a failed request says of the server, and of whether the call took effect."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

_NEVER_SENT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout
_GAVE_UP_WAITING = 408, 499
_ANSWERS = "application/json", "text/event-stream"

# The SDKs, and so the proxies made with them, give these codes to an answer that never came.
# Servers use the same codes for errors of their own, so the words decide.
_TRANSPORT_CODES = types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT
_NO_ANSWER = re.compile("connection closed|timed out|timeout|stream failed", re.IGNORECASE)


@dataclass
class HttpExchange:
    """The HTTP response to one call, which the SDK's errors leave out. On stdio there is none."""

    response: httpx2.Response | None = None

    def is_in_doubt(self, error: Exception) -> bool:
        """A call may have run unless it never left, or was refused, or the server said no."""
        response = self.response
        if response is None:
            if isinstance(error.__cause__, _NEVER_SENT):
                return False
        elif response.is_client_error:
            return response.status_code in _GAVE_UP_WAITING
        elif not _holds_an_answer(response):
            return True
        if isinstance(error, ConnectionClosedError) or not isinstance(error, MCPError):
            return True
        if error.code in _TRANSPORT_CODES:
            return _NO_ANSWER.search(error.message) is not None
        return error.code == types.PARSE_ERROR  # It was the answer that could not be parsed.


_exchange: ContextVar[HttpExchange] = ContextVar("exchange")


@contextmanager
def exchanging() -> Iterator[HttpExchange]:
    """The SDK sends each request in its caller's context, so calls at once are kept apart."""
    token = _exchange.set(exchange := HttpExchange())
    try:
        yield exchange
    finally:
        _exchange.reset(token)


def note(response: httpx2.Response) -> None:
    _exchange.get(HttpExchange()).response = response


def hint_from(response: httpx2.Response | None) -> str:
    if response is None or not response.is_error:
        return ""
    status = f"(HTTP {response.status_code})"
    if response.status_code != 401:
        return status
    if "authorization" in response.request.headers:
        return f"{status} It refused the token, which may be an OAuth token that has expired."
    is_certain = "resource_metadata" in response.headers.get("www-authenticate", "")
    return (
        f"{status} It wants {'OAuth' if is_certain else 'OAuth or an API key'}. Retinue does not "
        "sign in: get a token, and give it as `credential`, `token_env` or one of `headers`."
    )


def _holds_an_answer(response: httpx2.Response) -> bool:
    media_type: str = response.headers.get("content-type", "")
    return response.status_code == 200 and media_type.lower().startswith(_ANSWERS)
