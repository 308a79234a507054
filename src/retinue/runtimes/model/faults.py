"""A provider's errors, as faults: whether another attempt may help, and what to tell the user."""

import json
import logging
import math
import re
from contextlib import suppress

import httpx2
from pydantic_ai import exceptions as ai

from retinue.core.content import storable
from retinue.core.step import OVERFLOW, REFUSAL, REJECTED, Fault
from retinue.core.usage import Usage
from retinue.runtimes.model import wordings

_log = logging.getLogger("retinue")

_MEANINGS = {
    "model_unavailable": "is unavailable",
    "model_rate_limited": "is rate limited",
    "model_quota_exceeded": "is out of quota or credit",
    "model_unauthorized": "did not accept the API key",
    REJECTED: "rejected the request",
    REFUSAL: "refused the request on policy",
    "model_misconfigured": "cannot be used",
    "model_failed": "failed",
    OVERFLOW: "has no room for the conversation",
}
_RETRYABLE = ("model_unavailable", "model_rate_limited")
_NO_SUCH_API = (404, 405, 410, 501)
_LONGEST_REASON = 1000
_KEY = re.compile(r"\bsk-[\w*-]{8,}")
_VARIABLE = re.compile(r"\b[A-Z][A-Z_]+_(?:KEY|TOKEN|URL)\b")
_answered: set[str | None] = set()


def note_answer(address: str | None) -> None:
    """An address that has answered once is not a wrong one, so later failures are outages."""
    _answered.add(address)


def classify(model: str, address: str | None, error: Exception, usage: Usage, key: object) -> Fault:
    """The fault for a failed request. `key` is kept out of its message."""
    if isinstance(error, ai.FallbackExceptionGroup):
        return classify(model, address, error.exceptions[-1], usage, key)
    if isinstance(error, ai.ModelHTTPError):
        note_answer(address)
    unconnected = isinstance(error, ai.ModelConnectionError) and error.phase == "connect"
    code = _code(error)
    if code == "model_failed":
        _log.debug("%s raised an unexpected error", model, exc_info=error)
    reason = _reason(error)
    if isinstance(key, str) and len(key) >= 8:  # A shorter one is a placeholder, such as "none".
        reason = reason.replace(key, "[key]")
    reason = _KEY.sub("[key]", reason)[:_LONGEST_REASON]
    status = f" (HTTP {error.status_code})" if isinstance(error, ai.ModelHTTPError) else ""
    wait = error.retry_after if isinstance(error, ai.ModelAPIError) else None
    return Fault(
        code,
        storable(f"{model} {_MEANINGS[code]}{status}: {reason}"),
        usage,
        retryable=code in _RETRYABLE,
        retry_after=wait if wait is not None and 0 <= wait < math.inf else None,
        unreachable=unconnected and address not in _answered,
    )


def misconfigured(model: str, error: Exception) -> Fault:
    """The fault for a model that could not be loaded."""
    reason = str(error)
    if reason.startswith("Unknown model"):
        reason = f"{reason.rstrip('.')}{'' if reason.endswith('?') else '.'}"
        reason += " Name a model as provider:model, with a provider such as openai or anthropic."
    elif variable := _VARIABLE.search(reason):  # The rest is advice on pydantic-ai's own API.
        reason = f"set the {variable[0]} environment variable."
    return Fault("model_misconfigured", storable(f"{model} cannot be used: {reason}"))


def _code(error: Exception) -> str:
    """What the type or status says, unless the provider's words say more."""
    code = _code_by_type(error)
    if not isinstance(error, ai.ModelAPIError) or isinstance(error, ai.ModelConnectionError):
        return code
    words = _words(error)
    if code == OVERFLOW or wordings.OVER_ALLOWANCE.search(words):
        return OVERFLOW
    if code in ("model_rate_limited", "model_quota_exceeded") or _status(error) == 401:
        return code
    if wordings.FULL_WINDOW.search(words):
        return OVERFLOW
    # Above 500 it is a gateway or a filter that is down, whatever it mentions.
    if _status(error) > 500 and code == "model_unavailable":
        return code
    if _status(error) != 500 and wordings.POLICY.search(words):
        return REFUSAL
    if code == "model_unauthorized":
        return code
    if wordings.UNUSABLE_CONTENT.search(words):
        return REJECTED
    if wordings.UNUSABLE_SETUP.search(words) and not wordings.IN_THE_MESSAGES.search(words):
        return "model_misconfigured"
    return code


def _code_by_type(error: Exception) -> str:
    match error:
        case ai.ModelContextWindowExceededError():
            return OVERFLOW
        case ai.ModelQuotaExceededError() | ai.ModelHTTPError(status_code=402):
            return "model_quota_exceeded"
        case ai.ContentFilterError() | ai.ModelHTTPError(status_code=451):
            return REFUSAL
        case ai.ModelAuthenticationError() | ai.ModelHTTPError(status_code=401 | 403):
            return "model_unauthorized"
        case ai.ModelRateLimitError() | ai.ModelHTTPError(status_code=429):
            return "model_rate_limited"
        case ai.ModelHTTPError(status_code=408 | 409 | 424 | 498 | 499):
            return "model_unavailable"
        case ai.ModelFeatureUnsupportedError(feature=feature):
            return REJECTED if feature.endswith("_input") else "model_misconfigured"
        case ai.ModelNotFoundError() | ai.ModelSchemaTooComplexError() | ai.UserError():
            return "model_misconfigured"
        case ai.ModelHTTPError(status_code=status) if status < 400 or status in _NO_SUCH_API:
            return "model_misconfigured"
        case ai.ModelRequestRejectedError():
            return REJECTED
        case ai.ModelHTTPError(status_code=status) if status < 500:
            return REJECTED
        case ai.ModelConnectionError() if _cannot_be_sent(error):
            return "model_misconfigured"
        case ai.ModelAPIError() | ai.UnexpectedModelBehavior() | ConnectionError() | TimeoutError():
            return "model_unavailable"
        case _:
            return "model_failed"


def _status(error: Exception) -> int:
    return error.status_code if isinstance(error, ai.ModelHTTPError) else 0


def _cannot_be_sent(error: BaseException | None) -> bool:
    """Whether the address has no scheme, or the key is not fit for a header."""
    if isinstance(error, httpx2.UnsupportedProtocol | httpx2.LocalProtocolError):
        return True
    return error is not None and _cannot_be_sent(error.__cause__)


def _words(error: ai.ModelAPIError) -> str:
    """Not the whole body, which may quote the conversation."""
    parameter = error.body.get("param") if isinstance(error.body, dict) else None
    labels = (error.provider_error_code, error.provider_error_type, parameter)
    return " ".join([*map(str, filter(None, labels)), _reason(error)[:_LONGEST_REASON]]).lower()


def _reason(error: Exception) -> str:
    """The provider's own words, if it gave any."""
    if not isinstance(error, ai.ModelAPIError):
        return str(error) if isinstance(error, ai.UserError) else f"{type(error).__name__}: {error}"
    if isinstance(error, ai.ModelHTTPError):
        return f"{_message_in(error.body) or 'no reason given'} {error.hint or ''}".strip()
    if _cannot_be_sent(error):
        return "its address must start with http:// or https://, and its key must be one line."
    return _message_in(error.body) or error.message


def _message_in(body: object) -> str:
    """A gateway wraps the error of the server behind it: OpenRouter's is under `metadata.raw`."""
    if isinstance(body, str) and body.startswith("{"):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    match body:
        case {"metadata": {"raw": raw}} if raw:
            return _message_in(raw)
        case {"message": inner} | {"Message": inner} if inner:
            return _message_in(inner)
        case {"error": inner} | {"Error": inner} | {"detail": inner} | [inner] if inner:
            return _message_in(inner)
    return str(body or "")
