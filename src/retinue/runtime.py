"""What it takes to write a runtime of your own, for `Expert(runtime=...)`."""

from retinue.core.step import (
    OVERFLOW,
    REFUSAL,
    REJECTED,
    Confined,
    Fault,
    Host,
    OpenStep,
    Reply,
    Runtime,
    ToolSpec,
    Traits,
    TranscriptView,
    Workplace,
)

__all__ = [
    "OVERFLOW",
    "REFUSAL",
    "REJECTED",
    "Confined",
    "Fault",
    "Host",
    "OpenStep",
    "Reply",
    "Runtime",
    "ToolSpec",
    "Traits",
    "TranscriptView",
    "Workplace",
]
