"""OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any, Literal, cast

import msgspec
from msgspec import Struct
from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from retinue.runtimes.model.chunks import Chunks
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
from retinue.runtimes.model.direct.openai_usage import count


class _Writer(Writer):
    _has_thought = _has_called_without = False

    def request(self, message: ai.ModelRequest) -> Iterator[Item]:
        for part in message.parts:
            text = text_in(part)
            if isinstance(part, ai.ToolReturnPart):
                text = text if part.outcome == "success" else part.model_response_str()
                yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": text}
            else:
                yield {"role": "user", "content": text}

    def response(self, message: ai.ModelResponse) -> Iterator[Item]:
        texts, calls = [], []
        thoughts: dict[str, list[str]] = {}
        for part in message.parts:
            match part:
                case ai.TextPart():
                    texts.append(part.content)
                case ai.ToolCallPart(provider_details=None):
                    function = {"name": part.tool_name, "arguments": part.args_as_json_str()}
                    calls.append(
                        {"id": part.tool_call_id, "type": "function", "function": function}
                    )
                case ai.ThinkingPart(id="reasoning" | "reasoning_content" as field):
                    expect(part.provider_name == self.model.system)
                    thoughts.setdefault(field, []).append(part.content)
                case _:
                    raise Unusual
        # Given both, pydantic-ai adds an empty thought to such calls, and later takes it away.
        self._has_thought |= bool(thoughts)
        self._has_called_without |= bool(calls and not thoughts)
        expect(not (self._has_thought and self._has_called_without))
        if texts or calls:
            item: Item = {"role": "assistant"}
            item |= {field: "\n\n".join(each) for field, each in thoughts.items()}
            item["content"] = "\n\n".join(texts) if texts else None
            yield {**item, "tool_calls": calls} if calls else item


class _Function(Struct):
    name: str | None = None
    arguments: str | None = None


class _Fragment(Struct):
    function: _Function
    index: int | None = None
    id: str | None = None
    extra_content: None = None


class _Delta(Struct):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Fragment] | None = None
    refusal: Literal[""] | None = None
    annotations: tuple[()] | None = None


class _Choice(Struct):
    delta: _Delta
    finish_reason: Literal["", "stop", "tool_calls", "length"] | None = None
    logprobs: None = None


class _Chunk(Struct):
    choices: list[_Choice]
    model: str | None = None
    created: int | None = None
    usage: dict[str, Any] | None = None
    service_tier: str | None = None
    system_fingerprint: str | None = None
    moderation: None = None
    error: None = None


_decoder = msgspec.json.Decoder(_Chunk)


class _Reader(Reader):
    chunks: Chunks

    def __init__(self, model: Model, show: Show) -> None:
        super().__init__(model, show)
        self.chunks = Chunks()
        self._counted = False
        self._field = ""  # which of a delta's fields the last part came from
        self._pieces: list[str] = []
        self._blank: list[str] = []  # the start of a text, until it is clear that no tag follows
        self._calls: dict[int | None, list[str]] = {}

    def read(self, name: bytes | None, data: bytes) -> None:
        chunk = _decoder.decode(data)
        if name or len(chunk.choices) > 1:
            raise Unusual
        self.model_name = chunk.model or self.model_name
        self.chunks.fingerprint = chunk.system_fingerprint or self.chunks.fingerprint
        if chunk.service_tier:
            self.details["service_tier"] = chunk.service_tier
        if chunk.usage is not None:
            self._count(chunk.usage)
        for choice in chunk.choices:
            delta = choice.delta
            if delta.reasoning:
                self._think("reasoning", delta.reasoning)
            elif delta.reasoning_content:
                self._think("reasoning_content", delta.reasoning_content)
            if delta.content:
                self._write(delta.content)
            for fragment in delta.tool_calls or ():
                self._call(fragment)
            if choice.finish_reason:
                self.finish_reason = "length" if choice.finish_reason == "length" else "stop"
                self.chunks.finished = True

    def whole(self) -> ai.ModelResponse:
        expect(self._counted and not self._blank)
        return super().whole()

    def _count(self, usage: dict[str, Any]) -> None:
        if usage.get("prompt_tokens") or usage.get("completion_tokens"):
            repeats = self.model.profile.get("openai_chat_streaming_repeats_usage_totals")
            expect(repeats or not self._counted)
            count(self, usage, "chat", "prompt_tokens", "completion_tokens")
            self._counted = True

    def _think(self, field: str, text: str) -> None:
        if self._field != field:
            expect(not self._field.startswith("reasoning"))
            self._turn_to(field, ai.ThinkingPart("", id=field, provider_name=self.model.system))
        self.say(self._pieces, "thought", text)

    def _write(self, text: str) -> None:
        """A text that opens with a tag may be thinking."""
        if self._field != "content":
            self._blank.append(text)
            if text.isspace():
                return
            text, self._blank = "".join(self._blank), []
            expect(not text.lstrip().startswith("<"))
            self._turn_to("content", ai.TextPart(""))
        self.say(self._pieces, "message", text)

    def _call(self, fragment: _Fragment) -> None:
        expect(not self._blank)
        self.chunks.mend(cast(Any, fragment))
        name, arguments = fragment.function.name, fragment.function.arguments
        if fragment.index not in self._calls and name and fragment.id:
            self._turn_to("tool_calls", ai.ToolCallPart(name, None, fragment.id))
            self._calls[fragment.index] = self._pieces
        else:
            expect(fragment.index in self._calls and not name)
        self._calls[fragment.index].append(arguments or "")

    def _turn_to(self, field: str, part: ai.TextPart | ai.ThinkingPart | ai.ToolCallPart) -> None:
        expect(not self._blank)
        self._field, self._pieces = field, self.begin(part)


FORMAT = Format("messages", "chat.completions", _Writer, _Reader)
