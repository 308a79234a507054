"""What the direct path needs of a format: how to write messages, and how to read a stream."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic_ai import messages as ai
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from retinue.runtimes.model.chunks import Chunks

Channel = Literal["message", "thought"]
Show = Callable[[Channel, str], None]
Item = dict[str, Any]

# For some open models pydantic-ai breaks special tokens with these, and mends them in a reply.
_ZERO_WIDTH = re.compile(r"[\u200b-\u200d\u2060\ufeff]|\\u(200[b-d]|2060|feff)", re.IGNORECASE)


class Unusual(Exception):
    """This is for pydantic-ai to write, or to read."""


def expect(ordinary: object) -> None:
    if not ordinary:
        raise Unusual


def text_in(part: ai.ModelRequestPart) -> str:
    """Of a prompt or a result that holds nothing else."""
    if isinstance(part, ai.UserPromptPart | ai.ToolReturnPart) and isinstance(part.content, str):
        return part.content
    raise Unusual


class Writer(ABC):
    """Writes one history. A reply is given to it once, and the last request may be given again."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def request(self, message: ai.ModelRequest) -> Iterator[Item]: ...

    @abstractmethod
    def response(self, message: ai.ModelResponse) -> Iterator[Item]: ...


class Reader(ABC):
    """Reads one stream. An event's struct gives `None` as the type of what would be unusual."""

    ends_with_done: ClassVar[bool] = True
    chunks: Chunks | None = None

    def __init__(self, model: Model, show: Show) -> None:
        self.model, self.model_name = model, model.model_name
        self.provider_name, self.provider_url = model.system, model.base_url
        self.usage = RequestUsage()
        self.finish_reason: ai.FinishReason | None = None
        self.details: dict[str, Any] = {}  # those that bear on the price
        self._show = show
        self._mended = model.profile.get("may_tokenize_special_tokens_in_content", False)
        self._parts: list[tuple[ai.TextPart | ai.ThinkingPart | ai.ToolCallPart, list[str]]] = []

    @abstractmethod
    def read(self, name: bytes | None, data: bytes) -> None:
        """Take one event."""

    def begin(self, part: ai.TextPart | ai.ThinkingPart | ai.ToolCallPart) -> list[str]:
        """Add a part, and give the list that gathers its text or its arguments."""
        pieces: list[str] = []
        self._parts.append((part, pieces))
        return pieces

    def say(self, pieces: list[str], channel: Channel, text: str) -> None:
        if text:
            if self._mended and not text.isascii():
                expect(not _ZERO_WIDTH.search(text))
            pieces.append(text)
            self._show(channel, text)

    def get(self) -> ai.ModelResponse:
        """Without its parts, as that is enough for a price."""
        return ai.ModelResponse(
            [],
            usage=self.usage,
            model_name=self.model_name,
            provider_name=self.provider_name,
            provider_url=self.provider_url,
            provider_details=self.details,
            finish_reason=self.finish_reason,
        )

    def whole(self) -> ai.ModelResponse:
        expect(self.finish_reason)
        for part, pieces in self._parts:
            if isinstance(part, ai.ToolCallPart):
                part.args = "".join(pieces)
                expect(not (self._mended and _ZERO_WIDTH.search(part.args)))
            else:
                part.content = "".join(pieces)
        response = self.get()
        response.parts = [part for part, _ in self._parts]
        return response


class Format(NamedTuple):
    key: str  # under which a body has its messages
    resource: str  # of the SDK's client, whose `create` sends them
    writer: type[Writer]
    reader: type[Reader]
