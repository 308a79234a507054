"""A Chat Completions stream as OpenAI would have sent it, whichever server did.

Servers differ in how they tell one call from the next. Some give every call index 0, or none. Some
repeat the id or the name on each fragment, make up a new id for each, or give calls the same id.
"""

import json
from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from pydantic_ai.models import StreamedResponse

if TYPE_CHECKING:
    from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, ChoiceDeltaToolCall


@dataclass
class _Call:
    number: int
    name: str = ""
    id: str | None = None
    pieces: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        if not (self.pieces and self.pieces[-1].rstrip().endswith("}")):
            return False
        try:
            json.loads("".join(self.pieces))
        except (ValueError, RecursionError):
            return False
        return True


class Chunks:
    """Mends one stream in passing. `fingerprint` is what the server calls itself.

    `finished` says whether it gave a finish reason. pydantic-ai makes one up where it did not.
    """

    def __init__(self) -> None:
        self.fingerprint: str | None = None
        self.finished = False
        self._count = 0
        self._last: _Call | None = None
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str | None], _Call] = {}

    @staticmethod
    def of(stream: StreamedResponse) -> "Chunks | None":
        """None for a stream of another format. Call it before the stream is first read."""
        if (validated := getattr(stream, "validate_chunks", None)) is None:
            return None
        if isinstance(validated, _Mending):
            return validated.chunks
        mending = cast(Any, stream).validate_chunks = _Mending(Chunks(), validated)
        return mending.chunks

    async def mended(
        self, chunks: AsyncIterable["ChatCompletionChunk"]
    ) -> AsyncIterator["ChatCompletionChunk"]:
        async for chunk in chunks:
            self.fingerprint = chunk.system_fingerprint or self.fingerprint
            if chunk.usage and not (chunk.usage.prompt_tokens or chunk.usage.completion_tokens):
                chunk.usage = None  # The last total counts, and this is none.
            for choice in chunk.choices or ():
                self.finished |= bool(choice.finish_reason)
                for fragment in (choice.delta and choice.delta.tool_calls) or ():
                    self.mend(fragment)
            yield chunk

    def mend(self, fragment: "ChoiceDeltaToolCall") -> None:
        """Give it its call's number, and take from it what that call has already."""
        function = fragment.function
        name, arguments = (function.name or "", function.arguments or "") if function else ("", "")
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        index, call_id = fragment.index, fragment.id or None
        call = (call_id and self._by_id.get((index, call_id))) or self._by_index.get(index)
        if call is None and not (name or call_id):
            call = self._last
        if call is None or _starts_another(call, call_id, name, arguments):
            call = _Call(self._count)
            self._count += 1
        self._last = self._by_index[index] = self._by_id[index, call_id] = call

        if not call.pieces and arguments == "{}":  # A placeholder, or else the same as none.
            arguments = ""
        elif arguments.startswith("{") and call.is_whole() and arguments == "".join(call.pieces):
            arguments = ""  # The last fragment repeats the whole.
        name = "" if name == call.name else name
        fragment.index, fragment.id = call.number, None if call.id else call_id
        if function:
            function.name, function.arguments = name or None, arguments or None
        call.id, call.name = call.id or call_id, call.name + name
        call.pieces += filter(None, [arguments])


@dataclass(frozen=True)
class _Mending:
    """Stands in for a stream's `validate_chunks`."""

    chunks: Chunks
    validated: Callable[[], AsyncIterable["ChatCompletionChunk"]]

    def __call__(self) -> AsyncIterator["ChatCompletionChunk"]:
        return self.chunks.mended(self.validated())


def _starts_another(call: _Call, call_id: str | None, name: str, arguments: str) -> bool:
    if not (name and call.name):
        return False
    if call_id and call.id and call_id != call.id:
        return name != call.name or not arguments or _opens(call, arguments)
    if not call.is_whole():
        return False
    return name != call.name or (_opens(call, arguments) and arguments != "".join(call.pieces))


def _opens(call: _Call, arguments: str) -> bool:
    """Whether these begin an object of their own, and not a value inside the call's."""
    inside = call.pieces and call.pieces[-1].rstrip().endswith((":", "[", ","))
    return arguments.lstrip().startswith("{") and not inside
