"""A provider's response, as our reply."""

import json
import re
from collections.abc import Sequence
from typing import Literal

from pydantic_ai import messages as ai

from retinue.core.content import ReplyPart, Text, Thinking, ToolCall, storable
from retinue.core.step import Reply
from retinue.core.usage import Usage
from retinue.runtimes.model.opaque import PORTABLE_CALL_ID, Opaque
from retinue.runtimes.model.provider_tools import Native, joined, text_from, use_from

_STOPS: dict[str | None, Literal["done", "length", "refusal"]] = {
    "length": "length",
    "content_filter": "refusal",
}

# The details of a response that bear on later requests. The others only describe it.
_REPLAYED_DETAILS = ("container_id", "conversation_id", "input_transformations")

# What precedes a closing tag that an answer only mentions: in prose, in quotes, or within JSON.
_QUOTES_A_TAG = re.compile(r"""<think>|[ `"'(]\Z|\A\s*[{\[]\s*["{\[]""")

_Kept = ai.TextPart | ai.ThinkingPart | ai.ToolCallPart | Native


def reply_from(response: ai.ModelResponse, usage: Usage) -> Reply:
    kept = [part for part in response.parts if isinstance(part, _Kept)]
    parts = [_part(part, response.provider_name) for part in kept]
    if refusal := (response.provider_details or {}).get("refusal"):
        parts.append(Text(storable(str(refusal))))
    return Reply(
        tuple(joined(parts) if parts[1:] else parts),
        usage,
        model=storable(":".join(filter(None, (response.provider_name, response.model_name)))),
        stop=_STOPS.get(response.finish_reason, "done"),
        opaque=_origin(response, kept).dump(),
    )


def with_thinking_apart(response: ai.ModelResponse) -> Sequence[ai.ModelResponsePart]:
    """Where a chat template opens the thinking, the reply has only the tag that closes it."""
    first = response.parts[0] if response.parts else None
    if not isinstance(first, ai.TextPart):
        return response.parts
    thought, tag, answer = first.content.partition("</think>")
    if not tag or _QUOTES_A_TAG.search(thought) or thought.count("```") % 2:
        return response.parts
    thinking = ai.ThinkingPart(thought.strip(), id="content", provider_name=response.provider_name)
    parts: list[ai.TextPart | ai.ThinkingPart] = [thinking, ai.TextPart(answer.lstrip())]
    return [*(part for part in parts if part.content), *response.parts[1:]]


def _part(part: _Kept, provider: str | None) -> ReplyPart:
    opaque = Opaque(
        provider=None if part.provider_name == provider else part.provider_name,
        call_id=(part.tool_call_id or None) if isinstance(part, ai.ToolCallPart) else None,
        id=getattr(part, "id", None),
        signature=part.signature if isinstance(part, ai.ThinkingPart) else None,
        details=part.provider_details or None,
    )
    if isinstance(part, ai.TextPart):
        return text_from(part, opaque)
    if isinstance(part, ai.ThinkingPart):
        return Thinking(storable(part.content), opaque.dump())
    if not isinstance(part, ai.ToolCallPart):
        return use_from(part, opaque)
    arguments = part.args or "{}"
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    return ToolCall("", storable(part.tool_name), storable(arguments), opaque.dump())


def _origin(response: ai.ModelResponse, parts: list[_Kept]) -> Opaque:
    """Who wrote the response, if anything in it means something only to them."""
    reported = response.provider_details or {}
    details = {name: reported[name] for name in _REPLAYED_DETAILS if reported.get(name)}
    if not details and all(map(_portable, parts)):
        return Opaque()
    system = response.canonical_system
    return Opaque(
        provider=response.provider_name,
        system=None if system == response.provider_name else system,
        url=response.provider_url if details or any(map(_is_placed, parts)) else None,
        details=details or None,
    )


def _is_placed(part: _Kept) -> bool:
    """Whether it refers to something that the server keeps."""
    return isinstance(part, Native) or bool(part.id)


def _portable(part: _Kept) -> bool:
    if _is_placed(part) or part.provider_details:
        return False
    if isinstance(part, ai.ToolCallPart):
        return not part.tool_call_id or bool(PORTABLE_CALL_ID.fullmatch(part.tool_call_id))
    return not (isinstance(part, ai.ThinkingPart) and part.signature)
