"""OpenAI Responses."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct
from pydantic_ai import messages as ai
from pydantic_ai.models import Model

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

_PHASES = ("commentary", "final_answer")
_FROM_CHAT = ("content", "reasoning", "reasoning_content")  # the ids of thinking that has none


class _Writer(Writer):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._reasons = model.profile.get("openai_supports_encrypted_reasoning_content", False)
        self._has_phases = model.profile.get("openai_supports_phase", False)

    def request(self, message: ai.ModelRequest) -> Iterator[Item]:
        for part in message.parts:
            text = text_in(part)
            if isinstance(part, ai.ToolReturnPart):
                output = text if part.outcome == "success" else part.model_response_str()
                yield {"type": "function_call_output", "call_id": _call_id(part), "output": output}
            else:
                yield {"role": "user", "content": text}

    def response(self, message: ai.ModelResponse) -> Iterator[Item]:
        """A model that reasons is given its items' ids back, by the server that gave them."""
        with_ids = self._reasons and self.model.accepts_server_state(message)
        items: list[Item] = []
        for part in message.parts:
            own = part.provider_name == self.model.system
            expect(own or not part.provider_name or not with_ids)
            id = getattr(part, "id", None) if with_ids else None
            match part:
                case ai.TextPart():
                    self._add_text(items, part, id, own)
                case ai.ToolCallPart(provider_details=None):
                    call = {"name": part.tool_name, "arguments": part.args_as_json_str()}
                    call |= {"call_id": _call_id(part), "type": "function_call"}
                    items.append({**call, "id": id} if id else call)
                case ai.ThinkingPart(provider_details=None) if id and id not in _FROM_CHAT:
                    expect(self.model.accepts_stateless_artifacts(message, part))
                    _add_reasoning(items, part, id)
                case _:
                    raise Unusual
        return iter(items)

    def _add_text(self, items: list[Item], part: ai.TextPart, id: str | None, own: bool) -> None:
        details = part.provider_details or {}
        expect(details.keys() <= {"phase"})
        if id:
            if not (items and items[-1].get("id") == id):
                expect(all(item.get("id") != id for item in items))
                item = {"role": "assistant", "id": id, "content": [], "type": "message"}
                items.append({**item, "status": "completed"})
            expect(items[-1]["type"] == "message")
            text = {"text": part.content, "type": "output_text", "annotations": []}
            items[-1]["content"].append(text)
        else:
            items.append({"role": "assistant", "content": part.content})
        if own and self._has_phases and details.get("phase") in _PHASES:
            items[-1]["phase"] = details["phase"]


def _add_reasoning(items: list[Item], part: ai.ThinkingPart, id: str) -> None:
    """Each paragraph of an item's summary is a part, and the first has the signature."""
    if not (items and items[-1].get("id") == id):
        expect(part.signature and all(item.get("id") != id for item in items))
        item: Item = {"summary": [], "encrypted_content": part.signature, "type": "reasoning"}
        items.append({**item, "id": id})
    expect(items[-1]["type"] == "reasoning")
    if part.content:
        items[-1]["summary"].append({"text": part.content, "type": "summary_text"})


def _call_id(part: ai.ToolCallPart | ai.ToolReturnPart) -> str:
    expect("|" not in part.tool_call_id)  # pydantic-ai reads that as two ids.
    return part.tool_call_id


class _Searches(Struct):
    num_requests: Literal[0] = 0


class _ToolUsage(Struct):
    web_search: _Searches | None = None


class _Response(Struct):
    model: str
    status: str
    usage: dict[str, Any] | None = None
    service_tier: str | None = None
    created_at: float | None = None
    background: bool | None = None
    tool_usage: _ToolUsage | None = None
    conversation: None = None
    incomplete_details: None = None
    input_transformations: tuple[()] | None = None


class _Message(Struct, tag="message"):
    id: str
    phase: Literal["commentary", "final_answer"] | None = None


class _Reasoning(Struct, tag="reasoning"):
    id: str
    encrypted_content: str | None = None


class _Call(Struct, tag="function_call"):
    id: str
    call_id: str
    name: str
    arguments: str
    namespace: None = None


class _Paragraph(Struct):
    text: str


class _Event(Struct, kw_only=True):
    error: None = None


class _Created(_Event, tag="response.created"):
    response: _Response


class _InProgress(_Event, tag="response.in_progress"):
    response: _Response


class _Completed(_Event, tag="response.completed"):
    response: _Response


class _ItemAdded(_Event, tag="response.output_item.added"):
    item: _Message | _Reasoning | _Call


class _ItemDone(_Event, tag="response.output_item.done"):
    item: _Message | _Reasoning | _Call


class _TextDelta(_Event, tag="response.output_text.delta"):
    item_id: str
    content_index: int
    delta: str


class _TextDone(_Event, tag="response.output_text.done"):
    item_id: str
    content_index: int
    logprobs: tuple[()] | None = None


class _ArgumentsDelta(_Event, tag="response.function_call_arguments.delta"):
    item_id: str
    delta: str


class _ArgumentsDone(_Event, tag="response.function_call_arguments.done"):
    item_id: str
    arguments: str


class _ParagraphAdded(_Event, tag="response.reasoning_summary_part.added"):
    item_id: str
    summary_index: int
    part: _Paragraph


class _ThoughtDelta(_Event, tag="response.reasoning_summary_text.delta"):
    item_id: str
    summary_index: int
    delta: str


_REPEATS = (
    "response.content_part.added",
    "response.content_part.done",
    "response.reasoning_summary_part.done",
    "response.reasoning_summary_text.done",
    "keepalive",
)
"""These say nothing that the deltas do not."""

_Repeat = msgspec.defstruct("_Repeat", [], bases=(_Event,))
_KINDS: Any = _Created | _InProgress | _Completed | _ItemAdded | _ItemDone | _TextDelta | _TextDone
_KINDS |= _ArgumentsDelta | _ArgumentsDone | _ParagraphAdded | _ThoughtDelta
for _tag in _REPEATS:
    _KINDS |= msgspec.defstruct("_Repeat", [], bases=(_Repeat,), tag=_tag)
_decoder = msgspec.json.Decoder(_KINDS)


class _Reader(Reader):
    def __init__(self, model: Model, show: Show) -> None:
        super().__init__(model, show)
        self._open = False  # between the response's creation and its completion
        self._phases: dict[str, str | None] = {}
        self._texts: dict[tuple[str, int], list[str]] = {}
        self._thoughts: dict[tuple[str, int], tuple[ai.ThinkingPart, list[str]]] = {}
        self._calls: dict[str, list[str]] = {}
        self._calls_done: set[str] = set()

    def read(self, name: bytes | None, data: bytes) -> None:
        match _decoder.decode(data):
            case _Created(response) if not (self._open or self.finish_reason):
                self._open = True
                self._under_way(response)
            case _ if not self._open or (
                name and not name.startswith((b"response.", b"keepalive"))
            ):
                raise Unusual
            case _TextDelta(id, index, text):
                self.say(self._text(id, index), "message", text)
            case _ArgumentsDelta(id, piece) if id in self._calls and id not in self._calls_done:
                self._calls[id].append(piece)
            case _ThoughtDelta(id, index, text) | _ParagraphAdded(id, index, _Paragraph(text)):
                self.say(self._thought(id, index)[1], "thought", text)
            case _ItemAdded(item):
                self._add(item)
            case _ItemDone(_Reasoning(id, signature)) if signature:
                self._thought(id, 0)[0].signature = signature
            case _ItemDone(_Call(id, _, _, whole)) | _ArgumentsDone(id, whole):
                expect(id in self._calls and "".join(self._calls[id]) == whole)
                self._calls_done.add(id)
            case _TextDone(id, index):
                expect((id, index) in self._texts)
            case _InProgress(response):
                self._under_way(response)
            case _Completed(response):
                self._complete(response)
            case event:
                expect(isinstance(event, _ItemDone | _Repeat))

    def _under_way(self, response: _Response) -> None:
        expect(response.status == "in_progress" and not (response.background or response.usage))
        self.model_name = response.model

    def _complete(self, response: _Response) -> None:
        if response.status != "completed" or response.background or not response.usage:
            raise Unusual
        self.model_name = response.model or self.model_name
        if response.service_tier:
            self.details["service_tier"] = response.service_tier
        count(self, response.usage, "responses", "input_tokens", "output_tokens")
        self._open, self.finish_reason = False, "stop"

    def _add(self, item: _Message | _Reasoning | _Call) -> None:
        match item:
            case _Message(id, phase):
                expect(id not in self._phases)
                self._phases[id] = phase
            case _Call(id, call_id, name, arguments):
                expect(id and call_id and name and id not in self._calls)
                part = ai.ToolCallPart(name, None, call_id, id=id, provider_name=self.model.system)
                self._calls[id] = self.begin(part)
                self._calls[id].append(arguments)

    def _text(self, id: str, index: int) -> list[str]:
        if (pieces := self._texts.get((id, index))) is None:
            expect(id in self._phases)
            part = ai.TextPart("", id=id, provider_name=self.model.system)
            part.provider_details = {"phase": self._phases[id]} if self._phases[id] else None
            pieces = self._texts[id, index] = self.begin(part)
        return pieces

    def _thought(self, id: str, index: int) -> tuple[ai.ThinkingPart, list[str]]:
        if (id, index) not in self._thoughts:
            expect(id not in self._calls)
            part = ai.ThinkingPart("", id=id, provider_name=self.model.system)
            self._thoughts[id, index] = part, self.begin(part)
        return self._thoughts[id, index]


FORMAT = Format("input", "responses", _Writer, _Reader)
