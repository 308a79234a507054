"""Checking the history that a session is to begin with, and putting it in the form that is stored.

It stays in every later request, so whatever a provider or the store would refuse is refused here.
"""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar, get_args

import msgspec
from msgspec.structs import replace

from retinue.core.acceptance import accept_content, accept_name, accept_prompt
from retinue.core.content import (
    CallOutcome,
    Document,
    Image,
    Message,
    Part,
    ProviderToolUse,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    storable,
)
from retinue.core.errors import InvalidInput, LimitExceeded
from retinue.core.limits import Limits
from retinue.core.rules.replies import MOST_SURPLUS_CALLS
from retinue.runtimes.model import ModelRuntime
from retinue.runtimes.model.opaque import Opaque
from retinue.transcripts.conversation import Conversation
from retinue.transcripts.inheritance import Inheritance
from retinue.transcripts.positions import at, each

_Holder = TypeVar("_Holder", bound=Message | ReplyPart)

_PARTS: dict[str, tuple[type, ...]] = {
    "user": (Text, Image, Document),
    "assistant": (Text, Thinking, ToolCall, ProviderToolUse),
    "tool": (ToolResult,),
    "summary": (Text,),
}


def accept_history(history: Sequence[Message], limits: Limits, runtime: str) -> Inheritance:
    """`runtime` is the kind that is to go on with it."""
    if isinstance(history, list | tuple):
        history = Inheritance(history, range(len(history)))
    if not isinstance(history, Inheritance):
        raise InvalidInput(f"history must be a list of messages, not {type(history).__name__}.")
    conversation = Conversation()
    for message, origin in zip(history.messages, history.origins, strict=True):
        with at(history.position(origin)):
            message = _message(message, limits)
            conversation.add(
                _for_a_model(message) if runtime == ModelRuntime.kind else message, origin
            )
    if sum(len(text.encode()) for text in history.instructions) > limits.added_instructions_bytes:
        raise LimitExceeded(
            f"The instructions that were added come to over {limits.added_instructions_bytes:,} "
            "bytes (Limits.added_instructions_bytes)."
        )
    return dataclasses.replace(
        history, messages=conversation.messages, origins=conversation.origins
    )


def _message(given: object, limits: Limits) -> Message:
    if not isinstance(given, Message):
        raise InvalidInput(
            f"Expected a Message, not {type(given).__name__}. Convert another library's with "
            "from_openai, from_anthropic or from_pydantic_ai, from retinue.transcripts."
        )
    if not isinstance(role := given.role, str) or role not in _PARTS:
        raise InvalidInput(f"A role is one of {', '.join(_PARTS)}, not {role!r:.80}.")
    if given.expert_id is not None:
        accept_name(given.expert_id, "expert id")
    parts = each(".parts", given.parts, lambda part: _part(part, role, limits))
    if role == "tool" and len(parts) != 1:
        raise InvalidInput(f"A tool message holds one result, not {len(parts)}.")
    calls = [part for part in parts if isinstance(part, ToolCall)]
    if len(calls) > limits.tool_calls_per_reply + MOST_SURPLUS_CALLS:
        raise LimitExceeded(f"{len(calls):,} calls are too many (Limits.tool_calls_per_reply).")
    accept_content(
        [_measured(p) for p in parts if not isinstance(p, ToolResult)], limits, "message"
    )
    return replace(given, parts=tuple(parts), opaque=_opaque(given.opaque))


def _part(part: object, role: str, limits: Limits) -> Part:
    if not isinstance(part, _PARTS[role]):
        kinds = " or ".join(kind.__name__ for kind in _PARTS[role])
        raise InvalidInput(f"The role {role!r} takes {kinds}, not {type(part).__name__}.")
    match part:
        case Text(text=str(text)) | Thinking(text=str(text)):
            return replace(part, text=storable(text), opaque=_opaque(part.opaque))
        case ProviderToolUse(
            step="call" | "result" | "error", call_id=str(), name=str(), text=str()
        ):
            id, name = accept_name(part.call_id, "call's id"), accept_name(part.name, "tool's name")
            return ProviderToolUse(part.step, id, name, storable(part.text), _opaque(part.opaque))
        case Image() | Document():
            return accept_prompt(part, limits, "file")[0]
        case ToolCall(id=str(id), name=str(name), arguments_json=str(arguments)):
            name = accept_name(name, "tool's name")
            return ToolCall(id, name, storable(arguments), _opaque(part.opaque))
        case ToolResult(call_id=str(), shown=int() | None) if part.outcome in get_args(CallOutcome):
            return replace(part, content=accept_content(part.content, limits, "result"))
    raise InvalidInput(f"A field of {part!r:.200} has the wrong type or value.")


def _measured(part: ReplyPart | Image | Document) -> str | Text | Image | Document:
    if isinstance(part, ToolCall):
        return part.arguments_json
    return part.text if isinstance(part, Thinking | ProviderToolUse) else part


def _opaque(given: object) -> str | None:
    if not isinstance(given, str | None):
        raise InvalidInput(f"`opaque` is text that a runtime wrote, not {given!r:.80}.")
    return given and storable(given)


def _for_a_model(message: Message) -> Message:
    """What another kind of runtime left in `opaque` means nothing to a model, and is dropped."""

    def readable(holder: _Holder) -> _Holder:
        try:
            Opaque.load(holder.opaque)
        except (msgspec.DecodeError, RecursionError):
            return replace(holder, opaque=None)
        return holder

    parts = (readable(p) if isinstance(p, ReplyPart) else p for p in message.parts)
    return replace(readable(message), parts=tuple(parts))
