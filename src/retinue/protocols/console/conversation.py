"""A thread's events, as the runs and entries that its page shows.

An entry's id derives from the log. The page replaces what it has under that id, so an entry can be
sent any number of times and still shows once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from retinue.core.content import Part, ProviderToolUse, Text, Thinking, ToolCall, ToolResult
from retinue.core.facts import Failure, Operation, OutcomeDefined
from retinue.core.status import Status
from retinue.views import events as e


@dataclass(frozen=True)
class PromptEntry:
    id: str
    cursor: int
    parts: Sequence[Part]


@dataclass(frozen=True)
class TextEntry:
    """Text or thinking: the part at `index` of a reply."""

    id: str
    cursor: int
    index: int
    part: Text | Thinking


@dataclass(frozen=True)
class CallEntry:
    """`cursor` and `index` say where the call is stored, and the `result_` pair its result.

    `key` is what a flow calls it.
    """

    id: str
    cursor: int
    index: int
    call: ToolCall
    stage: Literal["running", "joining", "awaiting"] = "running"
    key: str = ""
    progress: str = ""
    answer: e.TicketSettled | None = None
    result: ToolResult | None = None
    result_cursor: int = 0
    result_index: int = 0

    @property
    def member_thread(self) -> str | None:
        """The thread that took the task, if this call delegated one."""
        if self.result and self.call.name in ("spawn_expert", "continue_expert"):
            thread = ToolCall("", "", self.result.text).arguments.get("contextId")
            return thread if isinstance(thread, str) else None
        return None


@dataclass(frozen=True)
class SteerEntry:
    id: str
    cursor: int
    parts: Sequence[Part]
    fate: Literal["pending", "delivered", "undelivered"] = "pending"


@dataclass(frozen=True)
class NoticeEntry:
    id: str
    cursor: int
    label: str
    text: str = ""


@dataclass(frozen=True)
class SpeakerEntry:
    """The expert whose replies follow."""

    id: str
    cursor: int
    expert_id: str


@dataclass(frozen=True)
class CutEntry:
    """What a reply had said when it was interrupted."""

    id: str
    cursor: int
    text: str


Entry = PromptEntry | TextEntry | CallEntry | SteerEntry | NoticeEntry | SpeakerEntry | CutEntry


@dataclass
class ShownRun:
    """`entries` are those that have changed since they were last taken."""

    id: str
    queued_at: float | None = None  # None for the messages that a branch inherited
    is_editable: bool = False
    status: Status = Status.QUEUED
    error: Failure | None = None
    speaker: str = ""
    speakers: int = 0
    entries: dict[str, Entry] = field(default_factory=dict)
    steers: dict[int, SteerEntry] = field(default_factory=dict)
    draft: dict[str, list[str]] = field(default_factory=dict)


class Conversation:
    """Feed it one thread's events in order. Those of a run that was queued earlier are skipped."""

    def __init__(self) -> None:
        self._runs: dict[str, ShownRun] = {}
        self._changed: dict[str, ShownRun] = {}
        self._open_calls: dict[str, CallEntry] = {}

    def add(self, event: e.Event) -> None:
        if isinstance(event, e.Prompted):
            is_editable = bool(event.content) and not event.outcome  # Its rubric would be lost.
            self._runs[event.run_id] = ShownRun(event.run_id, event.at, is_editable)
        elif isinstance(event, e.Inherited):
            self._runs.setdefault(event.run_id, ShownRun(f"inherited-{event.cursor}"))
        elif isinstance(event, e.TurnsHidden):
            return self._rewound(event)
        if (run := self._runs.get(event.run_id)) is None:
            return None
        self._changed[run.id] = run
        _move(run, event)
        if (
            isinstance(event, e.Streamed | e.Replied | e.ReplyCut)
            and run.speaker != event.expert_id
        ):
            run.speaker, run.speakers = event.expert_id, run.speakers + 1
            id = f"{run.id}-speaker-{run.speakers}"
            run.entries[id] = SpeakerEntry(id, event.cursor, run.speaker)
        run.entries |= {entry.id: entry for entry in self._entries(run, event)}
        return None

    def _rewound(self, event: e.TurnsHidden) -> None:
        """It belongs to no run, and so stands as one of its own."""
        id = f"evt_{event.cursor}"
        text = f"The model no longer sees the turn {event.before}, nor those from there to here."
        run = ShownRun(f"rewound-{event.cursor}", status=Status.SUCCEEDED)
        run.entries[id] = NoticeEntry(id, event.cursor, "Rewound", text)
        self._runs[run.id] = self._changed[run.id] = run

    def take(self) -> list[ShownRun]:
        """Copies of the runs that have changed since the last call, oldest first."""
        taken = []
        for run in (run for run in self._runs.values() if run.id in self._changed):
            draft = {channel: ["".join(pieces)] for channel, pieces in run.draft.items()}
            taken.append(replace(run, steers=dict(run.steers), draft=draft))
            run.entries = {}
        self._runs = {id: run for id, run in self._runs.items() if not run.status.ended}
        self._changed.clear()
        return taken

    def _entries(self, run: ShownRun, event: e.Event) -> Sequence[Entry]:
        id, cursor = f"evt_{event.cursor}", event.cursor
        match event:
            case e.Prompted(outcome=OutcomeDefined(rubric=rubric, cursor=at)) if event.content:
                graded = NoticeEntry(f"evt_{at}", at, "To be graded against a rubric", rubric)
                return [PromptEntry(id, cursor, event.content), graded]
            case e.Prompted():
                return [PromptEntry(id, cursor, event.content)] if event.content else ()
            case e.Inherited(message=message) if message.role == "user":
                return [PromptEntry(id, cursor, message.parts)]
            case e.Inherited():
                return self._parts(cursor, event.message.parts)
            case e.Replied():
                return self._parts(cursor, event.parts)
            case e.ReplyCut():
                return [CutEntry(id, cursor, event.text)]
            case e.CallMade(operation=Operation(key=key)):
                return self._revise(event.call.id, key=key)
            case e.CallReturned() if event.result.call_id in self._open_calls:
                return self._parts(cursor, [event.result])
            case e.Progressed():
                return self._revise(event.call_id, progress=event.text)
            case e.CallJoining():
                return self._revise(event.call_id, stage="joining")
            case e.TicketRaised():
                return self._revise(event.ticket.id, stage="awaiting")
            case e.TicketSettled():
                return self._revise(event.ticket_id, stage="running", answer=event)
            case e.Steered():
                run.steers[cursor] = SteerEntry(id, cursor, event.content)
            case e.SteerSettled():
                steer = run.steers.pop(event.steer)
                return [replace(steer, fate="delivered" if event.delivered else "undelivered")]
            case e.Retrying():
                label = "The model failed, and is asked again"
                return [NoticeEntry(id, cursor, label, event.error.message)]
            case e.Compacted():
                return [NoticeEntry(id, cursor, "Earlier messages were summarised", event.summary)]
            case e.Noted():
                return [NoticeEntry(id, cursor, event.label, event.text)]
        return ()

    def _parts(self, cursor: int, parts: Sequence[Part]) -> Sequence[Entry]:
        entries: list[Entry] = []
        for index, part in enumerate(map(_as_any_other, parts)):
            id = f"evt_{cursor}-{index}"
            match part:
                case Text() | Thinking() if part.text.strip():
                    entries.append(TextEntry(id, cursor, index, part))
                case ToolCall():
                    self._open_calls[part.id] = CallEntry(id, cursor, index, part)
                    entries.append(self._open_calls[part.id])
                case ToolResult():  # A page may begin between an inherited call and its result.
                    unseen = CallEntry(id, cursor, index, ToolCall(part.call_id, part.name, ""))
                    call = self._open_calls.pop(part.call_id, unseen)
                    done = replace(call, result=part, result_cursor=cursor, result_index=index)
                    entries.append(done)
        return entries

    def _revise(self, call_id: str, **changes: Any) -> Sequence[Entry]:
        if call_id not in self._open_calls:
            return ()
        call = self._open_calls[call_id] = replace(self._open_calls[call_id], **changes)
        return [call]


def _as_any_other(part: Part) -> Part:
    """A provider's calls of its own tools, and their results, lie within a reply."""
    if not isinstance(part, ProviderToolUse):
        return part
    if part.step == "call":
        return ToolCall(part.call_id, part.name, part.text)
    said = (Text(part.text),)
    return ToolResult(part.call_id, part.name, said, "error" if part.step == "error" else "ok")


def _move(run: ShownRun, event: e.Event) -> None:
    match event:
        case e.Streamed():
            run.draft.setdefault(event.channel, []).append(event.text)
        case e.Replied() | e.ReplyDropped() | e.ReplyCut():
            run.draft = {}
        case e.StatusChanged():
            run.status = event.status
        case e.RunFinished():
            run.status, run.error = event.status, event.error
