"""The seam between the engine and a runtime: what one step is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from retinue.core.content import Message, ReplyPart
from retinue.core.usage import Usage

OVERFLOW = "context_overflow"
"""The code of a fault that a shorter transcript would mend."""


class ToolSpec(Struct, frozen=True):
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


class Reply(Struct, frozen=True):
    """A step's whole answer. The engine gives each call its id; a runtime leaves that empty."""

    parts: tuple[ReplyPart, ...]
    usage: Usage
    model: str
    stop: Literal["done", "length", "refusal"] = "done"
    opaque: str | None = None


class Fault(Struct, frozen=True):
    """A step that gave no answer. The engine decides whether, and when, to try again."""

    code: str
    message: str
    usage: Usage = Usage()
    retryable: bool = False
    retry_after: float | None = None


class Traits(Struct, frozen=True):
    """What a runtime knows of its model. Without a `window`, it is only summarised on overflow."""

    window: int | None = None
    priced: bool = True


class TranscriptView(Protocol):
    """A thread's conversation so far, in which every call has its result."""

    memo: object
    """The runtime's to use between steps. While it is not None, `messages` has only grown."""

    @property
    def messages(self) -> Sequence[Message]: ...


class Host(Protocol):
    """The engine, as a runtime sees it during one step."""

    @property
    def instructions(self) -> str: ...

    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    def show(self, channel: Literal["message", "thought"], text: str) -> None:
        """Pass a live fragment of the answer to whoever is watching."""

    def progress(self, usage: Usage | None = None) -> None:
        """Say that the step has not stalled, and what it has used so far, if that has changed."""


class Runtime(Protocol):
    """What produces an expert's messages. It never commits, retries or runs a tool."""

    @property
    def kind(self) -> str:
        """What a thread is bound to for good, such as `model`."""

    @property
    def name(self) -> str:
        """What is answering, such as `openai:gpt-5`. It may change between steps."""

    @property
    def steerable(self) -> bool:
        """Whether an instruction can go in between its model calls."""

    async def traits(self) -> Traits: ...

    async def step(self, transcript: TranscriptView, host: Host) -> Reply | Fault: ...

    async def aclose(self) -> None: ...
