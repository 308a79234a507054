"""A model that says what a test tells it to."""

import asyncio
import inspect
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from retinue.core.content import Message, Thinking, ToolCall, ToolResult
from retinue.core.usage import Usage
from retinue.runtimes.model.history import SOURCES


def call(name: str, arguments_json: str | None = None, /, **arguments: Any) -> ToolCall:
    """A scripted tool call: `call("add", a=1)`, or `call("add", '{"a": 1')` for the exact text."""
    if not isinstance(name, str):
        raise TypeError(f'Name the tool to call, as in call("add", a=1), not {name!r:.80}.')
    if arguments_json is None:
        arguments_json = json.dumps(arguments, ensure_ascii=False)
    elif arguments:
        raise TypeError("Give a call's arguments as JSON text or as keywords, not both.")
    return ToolCall("", name, arguments_json)


def think(text: str) -> Thinking:
    """Scripted reasoning."""
    return Thinking(text)


class Request:
    """What a scripted model was asked."""

    def __init__(self, history: list[ai.ModelMessage], parameters: ModelRequestParameters) -> None:
        self._history = history
        self._parameters = parameters

    @cached_property
    def messages(self) -> list[Message]:
        """The conversation so far."""
        return [message for converted in self._history for message in _sources(converted)]

    @property
    def instructions(self) -> str:
        return "\n\n".join(part.content for part in self._parameters.instruction_parts or ())

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool.name for tool in self._parameters.function_tools]

    @property
    def prompt(self) -> str:
        """The text of the last user message."""
        latest_first = (m for each in reversed(self._history) for m in reversed(_sources(each)))
        return next((message.text for message in latest_first if message.role == "user"), "")

    @property
    def results(self) -> list[ToolResult]:
        """The tool results since the last assistant message."""
        latest = [message for last in self._history[-1:] for message in _sources(last)]
        return [part for m in latest for part in m.parts if isinstance(part, ToolResult)]


def _sources(converted: ai.ModelMessage) -> list[Message]:
    sources: list[Message] = (converted.metadata or {})[SOURCES]
    return sources


_Piece = str | ToolCall | Thinking
_Reply = _Piece | Sequence[_Piece]
_Function = Callable[[Request], _Reply | Awaitable[_Reply]]
_USAGE = Usage(input_tokens=10, output_tokens=5)


class ScriptedModel(Model):
    """A model that needs no key and no network.

    Reply number n answers a conversation that holds n assistant messages, so a script stays right
    across restarts and concurrent sessions. A reply is text, a `call`, a `think`, a list of those,
    or a function, sync or async, from a `Request` to any of them. A function given alone answers
    every request. It may raise pydantic-ai's errors, such as `ModelHTTPError`, to stage a fault.
    A summary changes the count, so a conversation that gets summarised needs such a function.

    Each reply reports `usage`. With `delay`, text streams word by word, that many seconds apart.
    With `record`, `requests` keeps every request.
    """

    def __init__(
        self,
        *replies: _Reply | _Function,
        usage: Usage = _USAGE,
        delay: float | None = None,
        record: bool = False,
    ) -> None:
        # `Model.__init__` only loads the price list, which is slow and of no use here.
        self.requests: list[Request] = []
        self.reports_cost = usage.cost is not None
        self._replies = replies
        self._delay = delay
        self._record = record
        self._usage = usage

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def system(self) -> str:
        return "retinue"

    @property
    def model_name(self) -> str:
        return "scripted"

    @property
    def context_window(self) -> int | None:
        return None  # The inherited one looks in the price list.

    @property
    def _restores_special_tokens(self) -> bool:
        return False  # Finding that out from the profile would load the price list too.

    def prepare_messages(
        self,
        messages: list[ai.ModelMessage],
        model_request_parameters: ModelRequestParameters | None = None,
    ) -> list[ai.ModelMessage]:
        return messages

    async def request(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ai.ModelResponse:
        async with self.request_stream(messages, None, model_request_parameters) as stream:
            async for _ in stream:
                pass
        return stream.get()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: object = None,
    ) -> AsyncIterator[StreamedResponse]:
        request = Request(messages, model_request_parameters)
        if self._record:
            self.requests.append(request)
        reply, usage = await self._answer(request)
        pieces = reply if isinstance(reply, list | tuple) else [reply]
        parts = [_part(piece) for piece in pieces]
        reported = RequestUsage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cost=usage.cost,
        )
        yield _Stream(model_request_parameters, parts, self._delay, reported)

    async def _answer(self, request: Request) -> tuple[_Reply, Usage]:
        scripted = self._next(request._history)
        reply = scripted(request) if callable(scripted) else scripted
        return await reply if inspect.isawaitable(reply) else reply, self._usage

    def _next(self, messages: list[ai.ModelMessage]) -> _Reply | _Function:
        if len(self._replies) == 1 and callable(self._replies[0]):
            return self._replies[0]
        answered = [message.kind for message in messages].count("response")
        if answered >= len(self._replies):
            raise UserError(
                f"the script has run out. It was asked for reply {answered + 1}, "
                f"and has only {len(self._replies)}."
            )
        return self._replies[answered]


def _part(piece: object) -> ai.ModelResponsePart:
    match piece:
        case str():
            return ai.TextPart(piece)
        case Thinking():
            return ai.ThinkingPart(piece.text)
        case ToolCall():
            return ai.ToolCallPart(piece.name, piece.arguments_json, tool_call_id="")
    raise UserError(f"a reply is text, call(), think() or a list of those, not {piece!r}.")


@dataclass
class _Stream(StreamedResponse):
    parts: list[ai.ModelResponsePart]
    delay: float | None
    reported: RequestUsage

    async def _get_event_iterator(self) -> AsyncIterator[ai.ModelResponseStreamEvent]:
        for index, part in enumerate(self.parts):
            if not self.delay or not isinstance(part, ai.TextPart | ai.ThinkingPart):
                yield self._parts_manager.handle_part(vendor_part_id=index, part=part)
                continue
            add = (
                self._parts_manager.handle_text_delta
                if isinstance(part, ai.TextPart)
                else self._parts_manager.handle_thinking_delta
            )
            for word in re.findall(r"\S+\s*|\s+", part.content):
                await asyncio.sleep(self.delay)
                for event in add(vendor_part_id=index, content=word):
                    yield event

    async def close_stream(self) -> None:
        pass

    @property
    def usage(self) -> RequestUsage:
        return self.reported

    @property
    def model_name(self) -> str:
        return "scripted"

    @property
    def provider_name(self) -> str:
        return "retinue"

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return datetime.now(UTC)
