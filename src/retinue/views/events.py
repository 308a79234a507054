"""What happened in a session, in the words of no protocol. Every edge encodes these events.

Facts say what the engine must remember; events say what a reader wants to know, with all that it
takes to show them. They are never stored. An encoder ignores the kinds that it does not show.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from retinue.core.budget import Budget
from retinue.core.content import (
    Content,
    Message,
    Part,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from retinue.core.facts import Failure, Operation, OutcomeDefined, Purpose, Ticket, Verdict
from retinue.core.status import Status
from retinue.core.usage import Usage

Channel = Literal["message", "thought"]
TicketOutcome = Literal["approved", "denied", "submitted", "expired", "revoked"]


class Peer(NamedTuple):
    """The other run in a delegation. Only its id is known if the fold has not seen it queued."""

    run_id: str
    thread_id: str = ""
    expert_id: str = ""


class _Event(Struct, frozen=True, kw_only=True):
    """`cursor` is that of its fact or, if it tells of a whole commit, of the commit's first."""

    cursor: int = 0
    at: float = 0.0
    turn_id: str = ""
    thread_id: str = ""
    run_id: str = ""
    expert_id: str = ""
    purpose: Purpose | None = None  # of its thread

    @property
    def member_run_id(self) -> str | None:
        """None on a root run."""
        return None if self.run_id == self.turn_id else self.run_id


class Prompted(_Event, frozen=True):
    """A run is queued: by the user or, in the call `call_id`, by the run `sender`.

    One that goes on with an earlier turn may have no content.
    """

    content: Content
    sender: Peer | None = None
    call_id: str | None = None
    outcome: OutcomeDefined | None = None


class EvaluationBegan(_Event, frozen=True):
    """A grader is given the turn's answer."""

    iteration: int


class EvaluationAdvanced(_Event, frozen=True):
    """The grader's request `step` becomes due."""

    iteration: int
    step: int


class EvaluationEnded(_Event, frozen=True):
    """`began` is false if the turn ended before it had an answer to grade."""

    iteration: int
    result: Verdict
    explanation: str
    usage: Usage
    began: bool


class StatusChanged(_Event, frozen=True):
    """A run that has not ended has a new status."""

    status: Status


class RunFinished(_Event, frozen=True):
    """A run ends. `answer` is what its `parent` is told, and is JSON if `structured`.

    `fault` is the model's, if that is what ended it. `by_user` tells a user's interrupt.
    """

    status: Status
    error: Failure | None
    answer: str
    structured: bool
    parent: Peer | None
    fault: Failure | None
    by_user: bool


class Steered(_Event, frozen=True):
    """An instruction is accepted for an active run, from the user or from the run `sender`.

    `content` is the `text`, and any attachments.
    """

    text: str
    sender: Peer | None
    content: Content


class SteerSettled(_Event, frozen=True):
    """The instruction accepted at the cursor `steer` is read, or never will be."""

    text: str
    steer: int
    delivered: bool


class _ReplyEvent(_Event, frozen=True, kw_only=True):
    """Either number names a reply before its first fragment, the same for every reader.

    `reply` counts the run's replies, dropped ones too, for a fold that has seen it queued. `step`
    counts its requests, for a fold with a state. A harness may reply many times in one step.
    """

    reply: int = 0
    step: int = 0


class Streamed(_ReplyEvent, frozen=True):
    """A live fragment of a reply. It is not in the log, and a slow reader may miss it."""

    channel: Channel
    text: str


class Replied(_ReplyEvent, frozen=True):
    """A whole reply, in place of its fragments. A `CallMade` follows for each of its calls."""

    parts: tuple[ReplyPart, ...]


class ReplyDropped(_ReplyEvent, frozen=True):
    """The fragments that this reader got of a reply are void."""

    reason: str


class ReplyCut(_Event, frozen=True):
    """What a reply had streamed when it was interrupted. It is no part of the conversation."""

    text: str


class CallMade(_ReplyEvent, frozen=True):
    """A reply calls a tool. `ticket` is set if the call awaits an answer from the start.

    `operation` is set if the caller is a flow.
    """

    call: ToolCall
    ticket: Ticket | None
    operation: Operation | None = None


class Progressed(_Event, frozen=True):
    """A running tool's live report."""

    call_id: str
    text: str


class CallJoining(_Event, frozen=True):
    """A call waits for members."""

    call_id: str


class CallReturned(_Event, frozen=True):
    """A call's one result. `ticket_outcome` is set if its ticket closed in the same commit."""

    result: ToolResult
    ticket_outcome: TicketOutcome | None


class TicketRaised(_Event, frozen=True):
    ticket: Ticket


class TicketSettled(_Event, frozen=True):
    ticket_id: str
    outcome: TicketOutcome
    by: str | None
    reason: str | None


class Retrying(_Event, frozen=True):
    """A request failed, and is made again at a time."""

    error: Failure
    retry_at: float


class UsageAdded(_Event, frozen=True):
    """`model` is the one that was asked, where the log says."""

    usage: Usage
    model: str | None


class Compacted(_Event, frozen=True):
    """For the model, a summary replaces the thread's earlier messages."""

    summary: str


class Noted(_Event, frozen=True):
    """Something that a person may want to know of, and that no program need act on."""

    label: str
    text: str = ""


class TurnsHidden(_Event, frozen=True):
    """The turn `before` and later ones leave the conversation."""

    before: str


class Inherited(_Event, frozen=True):
    """A message that a branch took over from its source."""

    message: Message


class Instructed(_Event, frozen=True):
    """The root thread gains instructions."""

    text: str


class MemberSpawned(_Event, frozen=True):
    """A member thread begins."""


class ConnectionFailed(_Event, frozen=True):
    """An MCP server cannot be reached."""

    server: str
    message: str


class BudgetChanged(_Event, frozen=True):
    budget: Budget | None


class Relabelled(_Event, frozen=True):
    """The session's title, and all of its metadata, from here on."""

    title: str | None
    metadata: dict[str, Any]
    unchanged: tuple[str, ...] = ()


class Redefined(_Event, frozen=True):
    """The session's stored definition from here on."""

    definition_json: str


class Deleted(_Event, frozen=True):
    """The session is being deleted, and these are its last events."""


class UsageTotalled(_Event, frozen=True):
    """All that the session has used, as it comes to rest."""

    usage: Usage
    active_seconds: float
    budget: Budget | None


class RequestBegan(_Event, frozen=True):
    """A request to a model becomes due."""

    step: int


class RequestEnded(_Event, frozen=True):
    step: int
    usage: Usage
    failed: bool


class Activity(NamedTuple):
    """Whether work goes on. What is idle has settled: it has ended, awaits `ticket_ids`, or is
    `paused` at the budget."""

    phase: Literal["idle", "running", "terminated"]
    ticket_ids: tuple[str, ...] = ()
    paused: bool = False


class ActivityChanged(_Event, frozen=True):
    """The session or, with a `thread_number`, a thread begins to work, settles or is closed.

    `error` is set if it settles because its run failed. `resumed` tells that work goes on after a
    fault or a restart. `thread_number` tells apart the threads of one commit.
    """

    activity: Activity
    error: Failure | None
    resumed: bool
    thread_number: int | None


Event = (
    Prompted
    | EvaluationBegan
    | EvaluationAdvanced
    | EvaluationEnded
    | StatusChanged
    | RunFinished
    | Steered
    | SteerSettled
    | Streamed
    | Replied
    | ReplyDropped
    | ReplyCut
    | CallMade
    | Progressed
    | CallJoining
    | CallReturned
    | TicketRaised
    | TicketSettled
    | Retrying
    | UsageAdded
    | Compacted
    | Noted
    | TurnsHidden
    | Inherited
    | Instructed
    | MemberSpawned
    | ConnectionFailed
    | BudgetChanged
    | Relabelled
    | Redefined
    | Deleted
    | UsageTotalled
    | RequestBegan
    | RequestEnded
    | ActivityChanged
)


def said_in(parts: Iterable[Part], channel: Channel) -> str:
    """What a reply's fragments on a channel come to."""
    kind = Text if channel == "message" else Thinking
    return "".join(part.text for part in parts if isinstance(part, kind))
