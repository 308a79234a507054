"""Anthropic Messages."""

import json
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct
from pydantic_ai import messages as ai
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from retinue.runtimes.model.direct.format import (
    Format,
    Item,
    Reader,
    Show,
    Unusual,
    Writer,
    expect,
    text_in,
)

_REDACTED = "redacted_thinking"


class _Writer(Writer):
    def request(self, message: ai.ModelRequest) -> Iterator[Item]:
        yield {"role": "user", "content": [_user_block(part) for part in message.parts]}

    def response(self, message: ai.ModelResponse) -> Iterator[Item]:
        if blocks := [self._block(message, part) for part in message.parts]:
            yield {"role": "assistant", "content": blocks}

    def _block(self, message: ai.ModelResponse, part: ai.ModelResponsePart) -> Item:
        expect(not part.provider_details)
        match part:
            case ai.TextPart():
                return {"text": part.content, "type": "text"}
            case ai.ToolCallPart():
                call = {"id": part.tool_call_id, "type": "tool_use", "name": part.tool_name}
                return {**call, "input": _arguments(part)}
            case ai.ThinkingPart(signature=signature, id=id) if signature:
                expect(id in (None, _REDACTED))
                expect(self.model.accepts_stateless_artifacts(message, part))
                if id == _REDACTED:
                    return {"data": signature, "type": _REDACTED}
                return {"thinking": part.content, "signature": signature, "type": "thinking"}
        raise Unusual


def _user_block(part: ai.ModelRequestPart) -> Item:
    text = {"text": text_in(part), "type": "text"}
    if not isinstance(part, ai.ToolReturnPart):
        return text
    return {
        "tool_use_id": part.tool_call_id,
        "type": "tool_result",
        "content": [text],
        "is_error": part.outcome != "success",
    }


def _arguments(call: ai.ToolCallPart) -> msgspec.Raw:
    try:  # msgspec would write NaN as null.
        return msgspec.Raw(json.dumps(call.args_as_dict(), ensure_ascii=False, allow_nan=False))
    except ValueError:
        raise Unusual from None


class _CacheWrites(Struct):
    ephemeral_1h_input_tokens: int = 0


class _ServerToolUse(Struct):
    web_search_requests: Literal[0] = 0


class _OutputDetails(Struct):
    thinking_tokens: int = 0


class _Iteration(Struct):
    """Other kinds, such as a compaction, are paid for on top of the totals."""

    type: Literal["message"]
    input_tokens: int
    cache_creation_input_tokens: int
    cache_read_input_tokens: int


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None
    cache_creation: _CacheWrites | None = None
    server_tool_use: _ServerToolUse | None = None
    speed: Literal["standard"] | None = None
    iterations: list[_Iteration] | None = None
    logfire_ai_gateway: None = None
    pydantic_ai_gateway: None = None


class _Message(Struct):
    model: str
    usage: _Usage
    container: None = None
    diagnostics: None = None
    input_transformations: tuple[()] | None = None


class _Text(Struct, tag="text"):
    text: str


class _Thinking(Struct, tag="thinking"):
    thinking: str
    signature: str | None = None


class _Redacted(Struct, tag=_REDACTED):
    data: str


class _ToolUse(Struct, tag="tool_use"):
    id: str
    name: str
    input: dict[str, Any] | None = None


class _TextDelta(Struct, tag="text_delta"):
    text: str


class _ThinkingDelta(Struct, tag="thinking_delta"):
    thinking: str


class _SignatureDelta(Struct, tag="signature_delta"):
    signature: str


class _InputDelta(Struct, tag="input_json_delta"):
    partial_json: str


class _Stop(Struct):
    stop_reason: Literal["end_turn", "stop_sequence", "tool_use", "max_tokens"]
    stop_details: None = None
    container: None = None


class _MessageStart(Struct, tag="message_start"):
    message: _Message


class _BlockStart(Struct, tag="content_block_start"):
    index: int
    content_block: _Text | _Thinking | _Redacted | _ToolUse


class _BlockDelta(Struct, tag="content_block_delta"):
    index: int
    delta: _TextDelta | _ThinkingDelta | _SignatureDelta | _InputDelta


class _BlockStop(Struct, tag="content_block_stop"):
    index: int


class _MessageDelta(Struct, tag="message_delta"):
    delta: _Stop
    usage: _Usage
    input_transformations: tuple[()] | None = None


class _MessageStop(Struct, tag="message_stop"):
    pass


class _Ping(Struct, tag="ping"):
    pass


_EVENTS = _MessageStart, _BlockStart, _BlockDelta, _BlockStop, _MessageDelta, _MessageStop, _Ping
_DECODERS = {
    str(kind.__struct_config__.tag).encode(): msgspec.json.Decoder(kind) for kind in _EVENTS
}
_COUNTS = "input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"


class _Reader(Reader):
    ends_with_done = False

    def __init__(self, model: Model, show: Show) -> None:
        super().__init__(model, show)
        self._counts: dict[str, int] | None = None  # until the message starts
        self._thinking_tokens = 0
        self._cached_for_an_hour = 0  # of the tokens written to the cache, which cost more
        self._index = -1
        self._part: ai.TextPart | ai.ThinkingPart | ai.ToolCallPart | None = None
        self._pieces: list[str] | None = None  # until a block of text has its first delta

    def read(self, name: bytes | None, data: bytes) -> None:
        if name is None or name not in _DECODERS:
            raise Unusual
        match _DECODERS[name].decode(data):
            case _BlockDelta(index, delta) if index == self._index:
                self._add(delta)
            case _Ping():
                pass
            case _MessageStart(message) if self._counts is None:
                self.model_name, self._counts = message.model, {}
                if writes := message.usage.cache_creation:
                    self._cached_for_an_hour = writes.ephemeral_1h_input_tokens
                self._count(message.usage)
            case _ if self._counts is None:
                raise Unusual
            case _BlockStart(index, block) if index > self._index:
                self._index = index
                self._start(block)
            case _MessageDelta(stop, usage):
                self.finish_reason = "length" if stop.stop_reason == "max_tokens" else "stop"
                self._count(usage)
            case _BlockStop() | _MessageStop():
                pass
            case _:
                raise Unusual

    def _start(self, block: _Text | _Thinking | _Redacted | _ToolUse) -> None:
        provider = self.model.system
        match block:
            case _Text(text=""):
                self._part, self._pieces = ai.TextPart(""), None
                return
            case _Thinking(thinking="", signature=signature):
                self._part = ai.ThinkingPart("", signature=signature, provider_name=provider)
            case _Redacted(data):
                self._part = ai.ThinkingPart(
                    "", id=_REDACTED, signature=data, provider_name=provider
                )
            case _ToolUse(id, name, input) if id and name and not input:
                self._part = ai.ToolCallPart(name, None, id)
            case _:
                raise Unusual
        self._pieces = self.begin(self._part)

    def _add(self, delta: _TextDelta | _ThinkingDelta | _SignatureDelta | _InputDelta) -> None:
        if (part := self._part) is None:
            raise Unusual
        if self._pieces is None:
            self._pieces = self.begin(part)
        match delta, part:
            case _TextDelta(text), ai.TextPart():
                self.say(self._pieces, "message", text)
            case _InputDelta(piece), ai.ToolCallPart():
                self._pieces.append(piece)
            case _ThinkingDelta(thought), ai.ThinkingPart():
                self.say(self._pieces, "thought", thought)
            case _SignatureDelta(signature), ai.ThinkingPart(signature=None | "") as thinking:
                thinking.signature = signature
            case _:
                raise Unusual

    def _count(self, usage: _Usage) -> None:
        """A later count replaces an earlier one, and one that is left out stands."""
        assert self._counts is not None
        self._counts |= {name: n for name in _COUNTS if (n := getattr(usage, name)) is not None}
        uncached, output, written, read = (self._counts.get(name, 0) for name in _COUNTS)
        self._cached_for_an_hour = min(self._cached_for_an_hour, written)
        if details := usage.output_tokens_details:
            self._thinking_tokens = details.thinking_tokens or self._thinking_tokens
        self.usage = RequestUsage(
            input_tokens=uncached + written + read,
            cache_write_tokens=written,
            cache_write_1h_tokens=self._cached_for_an_hour,
            cache_read_tokens=read,
            output_tokens=output,
            output_reasoning_tokens=self._thinking_tokens,
        )


FORMAT = Format("messages", "beta.messages", _Writer, _Reader)
