"""The seam between the engine and a runtime: what one step is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

from msgspec import Struct

from retinue.core.budget import Price
from retinue.core.content import (
    CallOutcome,
    Message,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.core.usage import Usage

OVERFLOW = "context_overflow"
"""The code of a fault that a shorter transcript would mend."""

REJECTED = "model_rejected"
"""The code of a fault that the request's content may have caused, such as an image."""

REFUSAL = "refusal"
"""The code of a fault, or of a reply's end, that the provider's policy caused."""

CONTENT_FAULTS = (OVERFLOW, REJECTED, REFUSAL)

NO_SEARCH = "There is no web_search here. If a task needs it, say that it is missing."
SEARCH_REMEDY = "Give the app one, with App(search=...) or RETINUE_SEARCH, or drop the tool."


class ProviderSearch(Struct, frozen=True, omit_defaults=True):
    """For a model with none, `otherwise` is to `call` the tool, `say` it is missing, or `fail`."""

    otherwise: Literal["call", "say", "fail"]
    allowed_domains: tuple[str, ...] | None = None
    blocked_domains: tuple[str, ...] = ()


class ToolSpec(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A tool as a model sees it. `parameters` is a JSON Schema.

    With `search`, the provider's own search is to stand in for it.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]
    search: ProviderSearch | None = None


class Reply(Struct, frozen=True):
    """A step's whole answer. The engine gives each call its id; a runtime leaves that empty."""

    parts: tuple[ReplyPart, ...]
    usage: Usage
    model: str
    stop: Literal["done", "length", "refusal"] = "done"
    opaque: str | None = None


class Fault(Struct, frozen=True):
    """A step that gave no answer. The engine decides whether, and when, to try again.

    `unreachable` says that the address has never answered, so it is likelier wrong than down.
    """

    code: str
    message: str
    usage: Usage = Usage()
    retryable: bool = False
    retry_after: float | None = None
    unreachable: bool = False


class Traits(Struct, frozen=True):
    """What a runtime knows of its model. Without a `window`, it is only summarised on overflow.

    `price` is for a request that is cut short, and so reports no cost of its own.
    """

    window: int | None = None
    priced: bool = True
    price: Price | None = None


class TranscriptView(Protocol):
    """A thread's conversation so far, in which every call has its result."""

    memo: object
    """The runtime's to use between steps. While it is not None, `messages` has only grown."""

    @property
    def messages(self) -> Sequence[Message]: ...


class Confined(Struct, frozen=True):
    """A command, wrapped so that it runs in a sandbox."""

    argv: Sequence[str]
    pass_fds: Sequence[int]


class Workplace(Protocol):
    """Where a runtime may run a program of its own."""

    @property
    def folder(self) -> str:
        """The session's workspace, on the host."""

    @property
    def home(self) -> str:
        """A folder of the thread's own, which lasts as long as the session."""

    @property
    def has_sandbox(self) -> bool: ...

    def confine(
        self, argv: Sequence[str], readable: Sequence[str]
    ) -> AbstractContextManager[Confined]:
        """The command in the sandbox, with the network, `home` and the `readable` paths added."""


class OpenStep(Protocol):
    """What a step can do before it answers. Each returns once its facts are durable."""

    @property
    def stopped(self) -> bool:
        """Whether its run has ended. If not, a step that is cancelled is losing its driver."""

    async def call(self, said: Sequence[Text | Thinking], call: ToolCall, opaque: str) -> str:
        """Record a call, which is run unless it is only observed. Returns its id. One at a time."""

    async def result(self, call_id: str) -> ToolResult:
        """Wait for the result of a call that the engine runs."""

    async def abandon(self, call_id: str) -> None:
        """Stop waiting for a call. A tool that is already running finishes."""

    async def ask(self, call: ToolCall) -> None:
        """Open a ticket for an observed call. A call has one at most."""

    async def allowed(self, call_id: str) -> bool:
        """Wait for the answer to that ticket."""

    async def finish(self, call_id: str, text: str, outcome: CallOutcome) -> None:
        """Record the result of an observed call, unless it has one."""


class Host(Protocol):
    """The engine, as a runtime sees it during one step."""

    @property
    def instructions(self) -> str: ...

    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    @property
    def note(self) -> str:
        """Text to send after the messages, in this request alone. Most have none."""

    @property
    def output_schema(self) -> Mapping[str, Any] | None:
        """The JSON Schema of the final answer, if it has one. The instructions ask for it too."""

    def show(self, channel: Literal["message", "thought"], text: str) -> None:
        """Pass a live fragment of the answer to whoever is watching."""

    def progress(self, usage: Usage | None = None) -> None:
        """Say that the step has not stalled, and what it has used so far, if that has changed."""

    async def workplace(self) -> Workplace:
        """Opens the workspace, if need be."""

    async def open(self) -> OpenStep:
        """Call this before the step has any effect. If it then fails, it is not taken again."""


class Runtime(Protocol):
    """What produces an expert's messages. It never commits, retries or runs a tool.

    One that can reach neither our tools nor the workspace says so with `remote = True`.
    """

    @property
    def kind(self) -> str:
        """What a thread is bound to for good, such as `model`."""

    @property
    def name(self) -> str:
        """What is answering, such as `openai:gpt-5`. It may change between steps."""

    @property
    def steerable(self) -> bool:
        """Whether an instruction can go in between its model calls."""

    @property
    def stateful(self) -> bool:
        """Whether it keeps the conversation itself, where we can neither summarise nor copy it."""

    async def traits(self) -> Traits: ...

    async def step(self, transcript: TranscriptView, host: Host) -> Reply | Fault: ...

    async def aclose(self) -> None: ...
