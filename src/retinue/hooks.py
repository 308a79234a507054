"""What a `Hook`'s methods are shown, for their annotations, and what they may return."""

from retinue.definitions.hooks import (
    Ask,
    Call,
    CallResult,
    Hook,
    ModelReply,
    ModelRequest,
    Parts,
    Reject,
    Retry,
)

__all__ = [
    "Ask",
    "Call",
    "CallResult",
    "Hook",
    "ModelReply",
    "ModelRequest",
    "Parts",
    "Reject",
    "Retry",
]
