"""A turn's output: its facts and deltas, as one stream for showing to a person."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import Struct

from retinue.core import facts as f
from retinue.core.content import Text, Thinking, ToolCall, ToolResult
from retinue.core.facts import Fact, Ticket
from retinue.core.scope import Scope, covers
from retinue.core.status import Status


class Delta(Struct, frozen=True):
    """A live fragment of a step's answer or, with a `call_id`, a tool's report of progress."""

    channel: Literal["message", "thought", "progress"]
    text: str
    turn_id: str
    thread_id: str
    run_id: str
    call_id: str | None = None


class _Item(Struct, frozen=True, kw_only=True):
    expert_id: str
    thread_id: str
    run_id: str
    delta: str | None = None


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


class OutputProjection:
    """Projects one turn for one subscriber. Feed it the turn's facts from the first."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._experts: dict[str, str] = {}
        self._root_thread_id = ""
        self._drafting: set[str] = set()  # runs whose deltas have no committed value yet

    def items(self, source: Fact | Delta) -> Iterator[OutputItem]:
        if isinstance(source, f.RunQueued):
            self._experts[source.run_id] = source.expert_id
            self._root_thread_id = self._root_thread_id or source.thread_id
        if (expert_id := self._experts.get(source.run_id)) is None:
            return
        where = {"expert_id": expert_id, "thread_id": source.thread_id, "run_id": source.run_id}
        if isinstance(source, f.TicketOpened):
            yield TicketItem(source.ticket, **where)
        elif covers(self._scope, is_root=source.thread_id == self._root_thread_id, **where):
            if isinstance(source, Delta):
                yield self._fragment(source, where)
            else:
                yield from self._committed(source, where)

    def _fragment(self, delta: Delta, where: dict[str, str]) -> OutputItem:
        if delta.call_id is not None:
            return ProgressItem(delta.call_id, None, delta=delta.text, **where)
        self._drafting.add(delta.run_id)
        kind = MessageItem if delta.channel == "message" else ThoughtItem
        return kind(delta=delta.text, **where)

    def _committed(self, fact: Fact, where: dict[str, str]) -> Iterator[OutputItem]:
        match fact:
            case f.ModelReplied():
                self._drafting.discard(fact.run_id)
                for part in fact.parts:
                    if isinstance(part, ToolCall):
                        yield ToolItem(part, **where)
                    elif isinstance(part, Text) and part.text:
                        yield MessageItem(part.text, **where)
                    elif isinstance(part, Thinking) and part.text:
                        yield ThoughtItem(part.text, **where)
            case f.CallFinished():
                yield ToolItem(fact.result, **where)
            case f.ModelFailed():
                yield from self._void(fact, fact.error.message, where)
            case f.RunRecovered():
                yield from self._void(fact, "Another process took the run over.", where)
            case f.RunQueued():
                yield RunItem(Status.QUEUED, **where)
            case f.RunStarted():
                yield RunItem(Status.RUNNING, **where)
            case f.RunMoved():
                yield RunItem(fact.status, **where)
            case f.RunEnded():
                yield from self._void(fact, f"The run ended: {fact.status}.", where)
                yield RunItem(fact.status, **where)

    def _void(self, fact: Fact, why: str, where: dict[str, str]) -> Iterator[OutputItem]:
        if fact.run_id in self._drafting:
            self._drafting.remove(fact.run_id)
            yield ResetItem(why, **where)
