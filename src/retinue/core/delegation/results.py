"""What the six tools' results have in common."""

from hashlib import sha256
from typing import Any

import msgspec

from retinue.core.state import Run

Result = dict[str, Any]

LONGEST_MESSAGE = 4000


def lane_id(turn_id: str, thread_id: str) -> str:
    return "lane_" + sha256(f"{turn_id} {thread_id}".encode()).hexdigest()[:12]


def describe_run(run: Run) -> Result:
    return {
        "invocationId": run.id,
        "contextId": run.thread_id,
        "agentId": lane_id(run.turn_id, run.thread_id),
        "status": run.status,
    }


def refusal(code: str, message: str) -> str:
    return msgspec.json.encode({"error": code, "message": abridged(message)}).decode()


def abridged(message: str) -> str:
    """A message may quote whatever a model wrote. Its way out comes last, so the middle goes."""
    half = LONGEST_MESSAGE // 2
    return message if len(message) <= LONGEST_MESSAGE else f"{message[:half]}…{message[-half:]}"


def invalid_arguments(message: str) -> str:
    return refusal("invalid_arguments", message)
