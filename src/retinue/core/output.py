"""A turn's output: its facts and deltas, as one stream for showing to a person."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, ClassVar, Literal

from msgspec import Struct

from retinue.core.content import ToolCall, ToolResult
from retinue.core.facts import Ticket
from retinue.core.serialisable import Serialisable
from retinue.core.status import Status


class Delta(Struct, frozen=True, gc=False):
    """A live fragment of a step's answer or, with a `call_id`, a tool's report of progress."""

    channel: Literal["message", "thought", "progress"]
    text: str
    turn_id: str
    thread_id: str
    run_id: str
    call_id: str | None = None


class _Item(Struct, Serialisable, frozen=True, kw_only=True):
    channel: ClassVar[str]
    expert_id: str
    thread_id: str
    run_id: str
    delta: str | None = None

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return chain([("channel", self.channel)], super().__iter__())


class MessageItem(_Item, frozen=True):
    """What an expert says: fragments in `delta`, then all of it, committed, in `value`."""

    channel: ClassVar[Literal["message"]] = "message"
    value: str | None = None


class ThoughtItem(_Item, frozen=True):
    """Reasoning that the provider exposed: fragments in `delta`, then all of it in `value`."""

    channel: ClassVar[Literal["thought"]] = "thought"
    value: str | None = None


class ToolItem(_Item, frozen=True):
    """A call and, later, its result."""

    channel: ClassVar[Literal["tool"]] = "tool"
    value: ToolCall | ToolResult


class ProgressItem(_Item, frozen=True):
    """What a running tool reports, in `delta`."""

    channel: ClassVar[Literal["progress"]] = "progress"
    call_id: str
    value: None = None


class RunItem(_Item, frozen=True):
    """A run's new status."""

    channel: ClassVar[Literal["run"]] = "run"
    value: Status


class TicketItem(_Item, frozen=True):
    """An open ticket."""

    channel: ClassVar[Literal["ticket"]] = "ticket"
    value: Ticket


class ResetItem(_Item, frozen=True):
    """The run's deltas since its last `value` are void. `value` says why."""

    channel: ClassVar[Literal["reset"]] = "reset"
    value: str


OutputItem = MessageItem | ThoughtItem | ToolItem | ProgressItem | RunItem | TicketItem | ResetItem
