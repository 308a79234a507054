"""A thread's facts and deltas, as the runs and entries that its page shows.

An entry's id derives from the log. The page replaces what it has under that id, so an entry can be
sent any number of times and still shows once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from retinue.core import facts as f
from retinue.core.content import Part, Text, Thinking, ToolCall, ToolResult
from retinue.core.facts import Fact
from retinue.core.output import Delta
from retinue.core.status import Status


@dataclass(frozen=True)
class Prompt:
    id: str
    cursor: int
    parts: Sequence[Part]


@dataclass(frozen=True)
class Said:
    """Text or thinking: the part at `index` of a reply."""

    id: str
    cursor: int
    index: int
    part: Text | Thinking


@dataclass(frozen=True)
class Call:
    """`cursor` and `index` say where the call is stored, and `result_cursor` its result."""

    id: str
    cursor: int
    index: int
    call: ToolCall
    stage: Literal["running", "joining", "awaiting"] = "running"
    progress: str = ""
    answer: f.TicketClosed | None = None
    result: ToolResult | None = None
    result_cursor: int = 0

    @property
    def member_thread(self) -> str | None:
        """The thread that took the task, if this call delegated one."""
        if self.result and self.call.name in ("spawn_expert", "continue_expert"):
            thread = ToolCall("", "", self.result.text).arguments.get("contextId")
            return thread if isinstance(thread, str) else None
        return None


@dataclass(frozen=True)
class Steer:
    id: str
    cursor: int
    instruction: str
    fate: Literal["pending", "delivered", "undelivered"] = "pending"


@dataclass(frozen=True)
class Notice:
    id: str
    cursor: int
    label: str
    text: str = ""


Entry = Prompt | Said | Call | Steer | Notice


@dataclass
class Run:
    """`entries` are those that have changed since they were last taken."""

    id: str
    queued_at: float | None = None  # None for the messages that a branch inherited
    status: Status = Status.QUEUED
    error: f.Failure | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    steers: dict[int, Steer] = field(default_factory=dict)
    draft: dict[str, list[str]] = field(default_factory=dict)


class Conversation:
    """Feed it one thread's facts in order. Those of a run that was queued earlier are skipped."""

    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}
        self._changed: dict[str, Run] = {}
        self._open_calls: dict[str, Call] = {}

    def add(self, source: Fact | Delta) -> None:
        if isinstance(source, f.RunQueued):
            self._runs[source.run_id] = Run(source.run_id, source.at)
        elif isinstance(source, f.MessageInherited):
            self._runs.setdefault(source.run_id, Run(f"inherited-{source.cursor}"))
        if (run := self._runs.get(source.run_id)) is None:
            return
        self._changed[run.id] = run
        if isinstance(source, Delta):
            entries = self._preview(run, source)
        else:
            _move(run, source)
            entries = self._entries(run, source)
        run.entries |= {entry.id: entry for entry in entries}

    def take(self) -> list[Run]:
        """Copies of the runs that have changed since the last call, oldest first."""
        taken = []
        for run in (run for run in self._runs.values() if run.id in self._changed):
            draft = {channel: ["".join(pieces)] for channel, pieces in run.draft.items()}
            taken.append(replace(run, steers=dict(run.steers), draft=draft))
            run.entries = {}
        self._runs = {id: run for id, run in self._runs.items() if not run.status.ended}
        self._changed.clear()
        return taken

    def _preview(self, run: Run, delta: Delta) -> Sequence[Entry]:
        if delta.call_id:
            return self._revise(delta.call_id, progress=delta.text)
        run.draft.setdefault(delta.channel, []).append(delta.text)
        return ()

    def _entries(self, run: Run, fact: Fact) -> Sequence[Entry]:
        match fact:
            case f.RunQueued():
                return [Prompt(fact.id, fact.cursor, fact.content)]
            case f.ModelReplied():
                return self._parts(fact, fact.parts)
            case f.MessageInherited(message=message) if message.role == "user":
                return [Prompt(fact.id, fact.cursor, message.parts)]
            case f.MessageInherited():
                return self._parts(fact, fact.message.parts)
            case f.CallFinished():
                return self._parts(fact, [fact.result])
            case f.JoinOpened(call_id=str(call_id)):
                return self._revise(call_id, stage="joining")
            case f.TicketOpened():
                return self._revise(fact.ticket.id, stage="awaiting")
            case f.TicketClosed():
                return self._revise(fact.ticket_id, stage="running", answer=fact)
            case f.SteerAccepted():
                run.steers[fact.cursor] = Steer(fact.id, fact.cursor, fact.instruction)
                return ()
            case f.SteerDelivered():
                return [replace(run.steers.pop(fact.steer), fate="delivered")]
            case f.SteerUndelivered():
                return [replace(run.steers.pop(fact.steer), fate="undelivered")]
        return [Notice(fact.id, fact.cursor, *notice)] if (notice := _notice(fact)) else ()

    def _parts(self, fact: Fact, parts: Sequence[Part]) -> Sequence[Entry]:
        entries: list[Entry] = []
        for index, part in enumerate(parts):
            id = f"{fact.id}-{index}"
            match part:
                case Text() | Thinking() if part.text.strip():
                    entries.append(Said(id, fact.cursor, index, part))
                case ToolCall():
                    self._open_calls[part.id] = Call(id, fact.cursor, index, part)
                    entries.append(self._open_calls[part.id])
                case ToolResult():  # A page may begin between an inherited call and its result.
                    unseen = Call(id, fact.cursor, index, ToolCall(part.call_id, part.name, ""))
                    call = self._open_calls.pop(part.call_id, unseen)
                    entries.append(replace(call, result=part, result_cursor=fact.cursor))
        return entries

    def _revise(self, call_id: str, **changes: Any) -> Sequence[Entry]:
        if call_id not in self._open_calls:
            return ()
        call = self._open_calls[call_id] = replace(self._open_calls[call_id], **changes)
        return [call]


def _move(run: Run, fact: Fact) -> None:
    if isinstance(fact, f.ModelReplied | f.ModelFailed | f.RunRecovered | f.RunEnded):
        run.draft = {}
    match fact:
        case f.RunStarted():
            run.status = Status.RUNNING
        case f.RunMoved():
            run.status = fact.status
        case f.RunEnded():
            run.status, run.error = fact.status, fact.error


def _notice(fact: Fact) -> tuple[str, str] | None:
    match fact:
        case f.ModelFailed(retry_at=float()):
            return "The model failed, and is asked again", fact.error.message
        case f.RunRecovered():
            return "Picked up after a restart", ""
        case f.NoteAdded():
            return "Retinue told the model", fact.text
        case f.AnswerRejected():
            return "The answer lacked the structure that was asked for", fact.text
        case f.Summarised():
            return "Earlier messages were summarised", fact.text
    return None
