"""A provider's errors, as faults: whether another attempt may help, and what to tell the user."""

import logging
import math
import re

from pydantic_ai import exceptions as ai

from retinue.core.content import storable
from retinue.core.step import Fault
from retinue.core.usage import Usage

_log = logging.getLogger("retinue")

_MEANINGS = {
    "model_unavailable": "is unavailable",
    "model_rate_limited": "is rate limited",
    "model_quota_exceeded": "is out of quota or credit",
    "model_unauthorized": "did not accept the API key",
    "model_rejected": "rejected the request",
    "model_misconfigured": "cannot be used",
    "model_failed": "failed",
    "context_overflow": "has no room for the conversation",
}
_RETRYABLE = ("model_unavailable", "model_rate_limited")
_LONGEST_REASON = 1000
_KEY = re.compile(r"\bsk-[\w*-]{8,}")
_VARIABLE = re.compile(r"\b[A-Z][A-Z_]+_(?:KEY|TOKEN|URL)\b")


def classify(model: str, error: Exception, usage: Usage, key: object) -> Fault:
    """The fault for a failed request. `key` is kept out of its message."""
    if isinstance(error, ai.FallbackExceptionGroup):
        return classify(model, error.exceptions[-1], usage, key)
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
    match error:
        case ai.ModelContextWindowExceededError():
            return "context_overflow"
        case ai.ModelQuotaExceededError() | ai.ModelHTTPError(status_code=402):
            return "model_quota_exceeded"
        case ai.ModelAuthenticationError() | ai.ModelHTTPError(status_code=401 | 403):
            return "model_unauthorized"
        case ai.ModelRateLimitError() | ai.ModelHTTPError(status_code=429):
            return "model_rate_limited"
        case ai.ModelHTTPError(status_code=408 | 409):
            return "model_unavailable"
        case ai.ModelRequestRejectedError() | ai.ContentFilterError():
            return "model_rejected"
        case ai.ModelHTTPError(status_code=status) if 300 <= status < 500:
            return "model_rejected"
        case ai.ModelAPIError() | ai.UnexpectedModelBehavior() | ConnectionError() | TimeoutError():
            return "model_unavailable"
        case ai.UserError():
            return "model_misconfigured"
        case _:
            return "model_failed"


def _reason(error: Exception) -> str:
    """The provider's own words, if it gave any."""
    if not isinstance(error, ai.ModelAPIError):
        return str(error) if isinstance(error, ai.UserError) else f"{type(error).__name__}: {error}"
    body = error.body
    for field in ("error", "message"):
        if isinstance(body, dict):
            body = body.get(field, body)
    if isinstance(error, ai.ModelHTTPError):
        return f"{body or 'no reason given'} {error.hint or ''}".strip()
    return str(body or error.message)
