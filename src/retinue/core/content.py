"""Messages and their parts, the same for every provider.

`opaque` holds what a provider needs back verbatim, such as a thinking signature. Only the runtime
that wrote it reads it.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from retinue.core.serialisable import Serialisable


class _Part(
    Struct, Serialisable, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False
):
    pass


class Citation(_Part, frozen=True):
    """A page that a provider's search has found, and that a reply rests on."""

    url: str
    title: str = ""


class Text(_Part, frozen=True, tag="text"):
    """Plain text."""

    text: str
    opaque: str | None = None
    citations: tuple[Citation, ...] = ()


class Image(_Part, frozen=True, tag="image"):
    """An image, such as `Image(png_bytes, "image/png")`."""

    data: bytes
    media_type: str


class Document(_Part, frozen=True, tag="document"):
    """A file for the model to read, such as `Document(pdf_bytes, "application/pdf")`."""

    data: bytes
    media_type: str
    name: str | None = None


Content = tuple[Text | Image | Document, ...]


class Thinking(_Part, frozen=True, tag="thinking"):
    """Reasoning that the provider exposed."""

    text: str
    opaque: str | None = None


class ToolCall(_Part, frozen=True, tag="tool_call"):
    """A model's request to run a tool. `id` is ours, and stays the same across retries.

    An `observed` call is to a harness's own tool, which the harness runs.
    """

    id: str
    name: str
    arguments_json: str
    opaque: str | None = None
    observed: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments, or none if the model did not write a JSON object."""
        try:
            return msgspec.json.decode(self.arguments_json, type=dict)
        except (msgspec.DecodeError, RecursionError):
            return {}


def with_arguments(call: ToolCall, arguments: Mapping[str, Any]) -> ToolCall:
    return replace(call, arguments_json=msgspec.json.encode(arguments).decode())


CallOutcome = Literal["ok", "error", "denied", "cancelled", "indeterminate"]


class ToolResult(_Part, frozen=True, tag="tool_result"):
    """The one result of a call. If `shown` is set, the model sees only that many bytes of text.

    `note` is what the model reads first, such as that a person changed the call's arguments.
    """

    call_id: str
    name: str
    content: Content
    outcome: CallOutcome = "ok"
    shown: int | None = None
    note: str | None = None

    @property
    def is_error(self) -> bool:
        return self.outcome != "ok"

    @property
    def text(self) -> str:
        return text_of(self.content)


class ProviderToolUse(_Part, frozen=True, tag="provider_tool_use"):
    """A call that a provider has made of its own tool, such as its search, or what that returned.

    `text` is the call's arguments as JSON, or the result as people are shown it.
    """

    step: Literal["call", "result", "error"]
    call_id: str
    name: str
    text: str
    opaque: str | None = None


ReplyPart = Text | Thinking | ToolCall | ProviderToolUse
Part = Text | Image | Document | Thinking | ToolCall | ToolResult | ProviderToolUse


class Message(_Part, frozen=True):
    """One completed message of a thread. A `tool` message holds exactly one result.

    In a team that hands off, `expert_id` says who wrote a reply. Otherwise its thread's expert did.
    """

    role: Literal["user", "assistant", "tool", "summary"]
    parts: tuple[Part, ...]
    opaque: str | None = None
    expert_id: str | None = None

    @property
    def text(self) -> str:
        """What the message says, without thinking, calls and attachments."""
        return text_of(self.parts)


def result_in(message: Message) -> ToolResult | None:
    return message.parts[0] if message.parts and type(message.parts[0]) is ToolResult else None


def text_of(parts: Iterable[Part]) -> str:
    return "\n\n".join([part.text for part in parts if isinstance(part, (Text, ToolResult))])


_SURROGATE = re.compile("[\ud800-\udfff]")


def storable(text: str) -> str:
    """The text with each lone surrogate, which UTF-8 cannot hold, replaced by U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def size_of(content: Content) -> int:
    return sum(len(p.text.encode() if isinstance(p, Text) else p.data) for p in content)
