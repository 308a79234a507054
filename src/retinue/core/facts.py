"""What can happen in a session. These types are the stored format, and the events clients read.

Stored facts must decode for ever: add fields with defaults, and never rename a tag or a field.
Facts, and the state made of them, hold no cycles, so `gc=False` spares the collector from them.
"""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec import Struct

from retinue.core.budget import Budget
from retinue.core.content import Content, Message, ReplyPart, Text, ToolCall, ToolResult
from retinue.core.serialisable import Serialisable
from retinue.core.status import Delivery, HookPoint, Status
from retinue.core.usage import Usage

FLOW = "flow"
"""The runtime of a thread whose runs follow a plan in Python, and the `model` of their answers."""

Purpose = Literal["advisor", "grader"]
"""What a thread is for, if it takes one task that no model has written."""

Verdict = Literal["satisfied", "needs_revision", "max_iterations_reached", "failed", "interrupted"]

UNDATED = 0.0  # msgspec leaves out a default float only if it is the very same object.


class Thread(Struct, frozen=True, omit_defaults=True):
    """One conversation with one expert. `owners` runs from the root thread to its spawner."""

    id: str
    expert_id: str
    runtime: str
    steerable: bool
    owners: tuple[str, ...] = ()
    stateful: bool = False
    purpose: Purpose | None = None


class Ticket(Struct, Serialisable, frozen=True):
    """What a run awaits from outside: approval of a call, or its result. Its id is the call's."""

    id: str
    kind: Literal["approval", "result"]
    tool: str
    arguments: dict[str, Any]
    session_id: str
    expert_id: str
    thread_id: str
    run_id: str
    deadline: float | None = None


class Failure(Struct, Serialisable, frozen=True):
    """Why a run did not succeed."""

    code: str
    message: str


class ClientTool(Struct, frozen=True):
    """An external tool that a client declares. `parameters_json` is a JSON Schema."""

    name: str
    description: str
    parameters_json: str


class Brief(Struct, frozen=True, omit_defaults=True):
    """What a client adds to the root expert for one turn."""

    tools: tuple[ClientTool, ...] = ()
    instructions: str = ""


class RequestSpec(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a request held besides its thread's messages. A fact has one only if that has changed.

    `instructions`, `tools` and `settings` are digests, and `texts` has each one's text unless an
    earlier fact does. `left_out` is as in `ContentWithheld`. A request for a summary has its
    `covers` and the window that it was made to fit.
    """

    model: str
    instructions: str = ""
    tools: str = ""
    settings: str = ""
    note: str = ""
    left_out: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    summary: tuple[int, int] | None = None
    texts: dict[str, str] = {}


class Operation(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that a flow does, as a call. A sleep lasts `until`, and a run is `run_id`."""

    key: str
    kind: Literal["step", "run", "ask", "sleep"]
    call: ToolCall
    until: float | None = None
    run_id: str | None = None


class _Fact(Struct, Serialisable, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The facts of one commit share a `commit_cursor`, which is the cursor of the first."""

    cursor: int = 0
    commit_cursor: int = 0
    at: float = UNDATED
    turn_id: str = ""
    thread_id: str = ""
    run_id: str = ""

    @property
    def id(self) -> str:
        return f"evt_{self.cursor}"

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return chain([("id", self.id)], super().__iter__())

    if not TYPE_CHECKING:  # Each fact declares its own as a literal, which narrows a union.

        @property
        def type(self) -> str:
            return self.__struct_config__.tag


class ThreadOpened(_Fact, frozen=True, tag="thread.opened"):
    """A thread begins or, if `restored`, comes back from an earlier turn."""

    type: ClassVar[Literal["thread.opened"]]
    thread: Thread
    restored: bool = False


class ExpertDefined(_Fact, frozen=True, tag="thread.expert_defined"):
    """From here on the thread runs on this definition. `digest` covers its instructions too."""

    type: ClassVar[Literal["thread.expert_defined"]]
    model: str
    tools: tuple[str, ...]
    digest: str


class InstructionsAdded(_Fact, frozen=True, tag="thread.instructions_added"):
    """From its next model call on, the root thread reads this after its expert's instructions."""

    type: ClassVar[Literal["thread.instructions_added"]]
    text: str


class ThreadArchived(_Fact, frozen=True, tag="thread.archived"):
    """A member thread takes no more runs."""

    type: ClassVar[Literal["thread.archived"]]


class MessageInherited(_Fact, frozen=True, tag="thread.message_inherited"):
    """A message that a branch took over from its source, or that was imported."""

    type: ClassVar[Literal["thread.message_inherited"]]
    message: Message


class RunQueued(_Fact, frozen=True, tag="run.queued"):
    """A prompt, or a delegated task, is accepted.

    `slots` bounds the running descendants of the parent, and `levels` how much deeper this run may
    delegate. Both are None on a root run. `trace` is the W3C traceparent of whoever prompted.
    `call_id` is the parent's call that delegated the task. A turn that goes on with the turn
    `retry_of` needs no content. `checksum` recognises a repeat of a prompt that a hook replaced.

    A `metered` turn pauses at the session's budget, where another would fail, and records the
    session's usage whenever it comes to rest.
    """

    type: ClassVar[Literal["run.queued"]]
    expert_id: str
    content: Content
    request_id: str | None = None
    parent_id: str | None = None
    slots: int | None = None
    levels: int | None = None
    trace: str | None = None
    call_id: str | None = None
    context: dict[str, Any] = {}
    retry_of: str | None = None
    checksum: str | None = None
    flow: bool = False
    metered: bool = False


class TurnBriefed(_Fact, frozen=True, tag="turn.briefed"):
    """From its next model call on, the turn's root run has this brief, in place of any other."""

    type: ClassVar[Literal["turn.briefed"]]
    brief: Brief


class OutcomeDefined(_Fact, frozen=True, tag="outcome.defined"):
    """The turn's answers to `task` are graded against a rubric, at most `max_iterations` times."""

    type: ClassVar[Literal["outcome.defined"]]
    rubric: str
    max_iterations: int
    task: Content = ()


class EvaluationBegan(_Fact, frozen=True, tag="outcome.evaluation_began"):
    """The root run has answered, and waits for the run `grader_id`. Iterations count from 0."""

    type: ClassVar[Literal["outcome.evaluation_began"]]
    iteration: int
    grader_id: str


class Evaluated(_Fact, frozen=True, tag="outcome.evaluated"):
    """A verdict on the turn's work, and what its grader used. Only `needs_revision` is not final.

    It has no `grader_id` if the turn ended before its answer was ready.
    """

    type: ClassVar[Literal["outcome.evaluated"]]
    iteration: int
    result: Verdict
    explanation: str
    usage: Usage = Usage()
    grader_id: str | None = None


class RunStarted(_Fact, frozen=True, tag="run.started"):
    """The run's prompt enters its thread. It works with that `revision` of the manifest.

    `speaker` is its expert, if there has been a hand-off since it was queued.
    """

    type: ClassVar[Literal["run.started"]]
    revision: int = 0
    speaker: str | None = None


class RunMoved(_Fact, frozen=True, tag="run.moved"):
    """An active run changes its status."""

    type: ClassVar[Literal["run.moved"]]
    status: Status


class RunParked(_Fact, frozen=True, tag="run.parked"):
    """A running run waits until a time, and needs no process meanwhile. It then becomes ready."""

    type: ClassVar[Literal["run.parked"]]
    waiting_for: str
    until: float


class RunPaused(_Fact, frozen=True, tag="run.paused"):
    """A run of a metered turn takes no step until the session's budget has room again."""

    type: ClassVar[Literal["run.paused"]]


class RunRecovered(_Fact, frozen=True, tag="run.recovered"):
    """A new driver goes on with a run that the last one left running."""

    type: ClassVar[Literal["run.recovered"]]


class RunTraced(_Fact, frozen=True, tag="run.traced"):
    """The run has a span, by its W3C traceparent, under which any process nests its work."""

    type: ClassVar[Literal["run.traced"]]
    trace: str


class RunEnded(_Fact, frozen=True, tag="run.ended"):
    """A run ends. `by` is the run that stopped it, if one did."""

    type: ClassVar[Literal["run.ended"]]
    status: Status
    error: Failure | None = None
    by: str | None = None


class StepOpened(_Fact, frozen=True, tag="model.step_opened"):
    """A harness is about to be prompted. From here on, the step may have had effects."""

    type: ClassVar[Literal["model.step_opened"]]


class FlowAdvanced(_Fact, frozen=True, tag="flow.advanced"):
    """A flow has read the first `read` of its run's results, and begins these operations.

    While `slots` steps are running, one that is approved waits. With `more`, it has other
    operations to begin, and goes on without waiting for a result.
    """

    type: ClassVar[Literal["flow.advanced"]]
    read: int
    operations: tuple[Operation, ...] = ()
    slots: int | None = None
    more: bool = False

    @property
    def calls(self) -> list[ToolCall]:
        return [operation.call for operation in self.operations]


class ModelReplied(_Fact, frozen=True, tag="model.replied"):
    """A step's whole answer or, if `interim`, what an open step has said up to one of its calls.

    `output` is the JSON in it, if it has the structure asked for. `expert_id` is set in a team that
    hands off.
    """

    type: ClassVar[Literal["model.replied"]]
    parts: tuple[ReplyPart, ...]
    usage: Usage
    model: str
    opaque: str | None = None
    output: str | None = None
    interim: bool = False
    expert_id: str | None = None
    request: RequestSpec | None = None

    @property
    def message(self) -> Message:
        return Message("assistant", self.parts, self.opaque, self.expert_id)

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class ReplyRejected(_Fact, frozen=True, tag="model.reply_rejected"):
    """A hook stopped a step's answer, which is stored nowhere. A notice has its place."""

    type: ClassVar[Literal["model.reply_rejected"]]
    usage: Usage
    model: str
    opaque: str | None = None
    expert_id: str | None = None
    request: RequestSpec | None = None

    @property
    def message(self) -> Message:
        notice = Text("[This reply was withheld.]")
        return Message("assistant", (notice,), self.opaque, self.expert_id)


class ModelFailed(_Fact, frozen=True, tag="model.failed"):
    """A step gave no answer, and whatever it streamed is void.

    Until `paused_until`, the session prefers other models to this `model`. If `falls_back`, the
    next of them is tried at once.
    """

    type: ClassVar[Literal["model.failed"]]
    error: Failure
    usage: Usage
    retry_at: float | None = None
    model: str | None = None
    paused_until: float | None = None
    falls_back: bool = False
    request: RequestSpec | None = None


class RequestCut(_Fact, frozen=True, tag="model.request_cut"):
    """An interrupt or a crash cut a request short. The provider bills it all the same.

    `shown` is the text that it had streamed. It is for people, and no model reads it.
    """

    type: ClassVar[Literal["model.request_cut"]]
    usage: Usage
    request: RequestSpec | None = None
    shown: str = ""


class ContentWithheld(_Fact, frozen=True, tag="thread.content_withheld"):
    """For the model, notes replace content that its provider refused. The history keeps it.

    `messages` are replaced whole, and `attachments` lose only those. Both are cursors of messages.
    """

    type: ClassVar[Literal["thread.content_withheld"]]
    messages: tuple[int, ...] = ()
    attachments: tuple[int, ...] = ()


class NoteAdded(_Fact, frozen=True, tag="model.note_added"):
    """Retinue itself tells the model something, such as what its children answered."""

    type: ClassVar[Literal["model.note_added"]]
    text: str


class AnswerRejected(_Fact, frozen=True, tag="model.answer_rejected"):
    """The last answer lacks the structure asked for. The model reads `text`, and tries again."""

    type: ClassVar[Literal["model.answer_rejected"]]
    text: str


class SummaryDrafted(_Fact, frozen=True, tag="thread.summary_drafted"):
    """Part of a summary that takes several steps: it has read `offset` characters so far."""

    type: ClassVar[Literal["thread.summary_drafted"]]
    text: str
    covers: int
    offset: int
    usage: Usage
    request: RequestSpec | None = None


class Summarised(_Fact, frozen=True, tag="thread.summarised"):
    """For the model, `text` replaces the thread's messages up to the cursor `covers`.

    The facts past the cursor `since` are enough to rebuild what the model sees from here on.
    """

    type: ClassVar[Literal["thread.summarised"]]
    text: str
    covers: int
    since: int
    usage: Usage
    request: RequestSpec | None = None


class HandedOff(_Fact, frozen=True, tag="thread.handed_off"):
    """The expert `to` speaks on the root thread, once the calls of the present reply have ended."""

    type: ClassVar[Literal["thread.handed_off"]]
    to: str
    reason: str = ""


class Rewound(_Fact, frozen=True, tag="thread.rewound"):
    """The turn `before` and later ones, whose facts begin at `since`, leave the conversation.

    `speaker` is who was to answer that turn.
    """

    type: ClassVar[Literal["thread.rewound"]]
    before: str
    since: int
    speaker: str


class HookRuled(_Fact, frozen=True, tag="hook.ruled"):
    """A hook's verdict on something else in this commit. One that changes nothing leaves no fact.

    `arguments_json` is what the call `call_id` runs with, if the hook replaced its arguments.
    """

    type: ClassVar[Literal["hook.ruled"]]
    hook: str
    point: HookPoint
    verdict: Literal["replaced", "asked", "retry", "rejected", "failed"]
    reason: str = ""
    call_id: str | None = None
    arguments_json: str | None = None


class HooksRequired(_Fact, frozen=True, tag="session.hooks_required"):
    """From here on, a prompt or a steer must have passed the `on_input` of each of these."""

    type: ClassVar[Literal["session.hooks_required"]]
    hooks: tuple[str, ...]


class CallStarted(_Fact, frozen=True, tag="call.started"):
    """A tool is about to run."""

    type: ClassVar[Literal["call.started"]]
    call_id: str
    idempotent: bool = False


class CallIsolated(_Fact, frozen=True, tag="call.isolated"):
    """A call that was running when two processes died runs again, apart from others like it."""

    type: ClassVar[Literal["call.isolated"]]
    call_id: str


class AdvisorConsulted(_Fact, frozen=True, tag="call.advisor_consulted"):
    """A call ends with the run `advisor_id`. If `hooked`, its result is held for hooks."""

    type: ClassVar[Literal["call.advisor_consulted"]]
    call_id: str
    advisor_id: str
    hooked: bool = False


class ResultHeld(_Fact, frozen=True, tag="call.result_held"):
    """What a delegation tool gives, which hooks have yet to see before it is the call's result."""

    type: ClassVar[Literal["call.result_held"]]
    result: ToolResult


class CallFinished(_Fact, frozen=True, tag="call.finished"):
    """A call gets its one result. `read_at` is set if a flow read it before this commit."""

    type: ClassVar[Literal["call.finished"]]
    result: ToolResult
    read_at: float | None = None


class CallDetached(_Fact, frozen=True, tag="call.detached"):
    """The call goes on, and its run stops waiting for it. A notice has the place of its result."""

    type: ClassVar[Literal["call.detached"]]
    call_id: str
    tool: str


class ResultDelivered(_Fact, frozen=True, tag="call.result_delivered"):
    """The result of a detached call enters the thread, as a message of its own."""

    type: ClassVar[Literal["call.result_delivered"]]
    call_id: str


class TicketOpened(_Fact, frozen=True, tag="ticket.opened"):
    """A call awaits an answer from outside. A result, or other arguments, must pass `hooks`."""

    type: ClassVar[Literal["ticket.opened"]]
    ticket: Ticket
    idempotent: bool = False
    hooks: tuple[str, ...] = ()


class TicketClosed(_Fact, frozen=True, tag="ticket.closed"):
    """A ticket is answered, or can no longer be. `digest` identifies the answer.

    An approval with changes has the `arguments` that run, and the `original` ones of its ticket.
    """

    type: ClassVar[Literal["ticket.closed"]]
    ticket_id: str
    outcome: Literal["approved", "denied", "submitted", "expired", "revoked"]
    by: str | None = None
    reason: str | None = None
    digest: str | None = None
    arguments: dict[str, Any] | None = None
    original: dict[str, Any] | None = None


class SteerAccepted(_Fact, frozen=True, tag="steer.accepted"):
    """An instruction for an active run. `by` is the run that sent it, if one did.

    A prompt that became a steer keeps its `attachments`, its `request_id` and its `checksum`.
    """

    type: ClassVar[Literal["steer.accepted"]]
    instruction: str
    delivery: Delivery
    by: str | None = None
    attachments: Content = ()
    request_id: str | None = None
    checksum: str | None = None

    @property
    def content(self) -> Content:
        return (Text(self.instruction), *self.attachments) if self.instruction else self.attachments


class SteerDelivered(_Fact, frozen=True, tag="steer.delivered"):
    """The instruction accepted at the cursor `steer` enters the thread."""

    type: ClassVar[Literal["steer.delivered"]]
    steer: int


class SteerUndelivered(_Fact, frozen=True, tag="steer.undelivered"):
    """The run ended before it could read the instruction accepted at the cursor `steer`."""

    type: ClassVar[Literal["steer.undelivered"]]
    steer: int


class JoinOpened(_Fact, frozen=True, tag="join.opened"):
    """A run waits for children: in a call to `wait_experts` or, with none, at the barrier.

    If `hooked`, the call's result is held for hooks.
    """

    type: ClassVar[Literal["join.opened"]]
    call_id: str | None
    run_ids: tuple[str, ...]
    when: Literal["all", "any"]
    timeout: float
    hooked: bool = False


class JoinTimed(_Fact, frozen=True, tag="join.timed"):
    """A join's timeout is suspended (None) while only tickets can move it, or starts afresh."""

    type: ClassVar[Literal["join.timed"]]
    call_id: str | None
    deadline: float | None


class JoinClosed(_Fact, frozen=True, tag="join.closed"):
    """A run is told which children have ended.

    `clipped` maps each child whose answer was shown only in part to the cursor of that answer.
    """

    type: ClassVar[Literal["join.closed"]]
    call_id: str | None
    told: tuple[str, ...]
    timed_out: bool = False
    clipped: dict[str, int] = {}


class BudgetSet(_Fact, frozen=True, tag="session.budget_set"):
    """The session's budget from here on."""

    type: ClassVar[Literal["session.budget_set"]]
    budget: Budget | None


class AsyncToolsEnabled(_Fact, frozen=True, tag="session.async_tools_enabled"):
    """From here on, a root run that is steered detaches its open calls, and so reads it at once."""

    type: ClassVar[Literal["session.async_tools_enabled"]]


class UsageMetered(_Fact, frozen=True, tag="session.usage_metered"):
    """The session's totals and its budget, as a metered turn comes to rest."""

    type: ClassVar[Literal["session.usage_metered"]]
    usage: Usage
    active_seconds: float
    budget: Budget | None = None


class SessionUpdated(_Fact, frozen=True, tag="session.updated"):
    """The session's title, and all of its metadata, from here on. Some may be `unchanged`."""

    type: ClassVar[Literal["session.updated"]]
    title: str | None
    metadata: dict[str, Any]
    unchanged: tuple[str, ...] = ()


class SessionRedefined(_Fact, frozen=True, tag="session.redefined"):
    """A client has changed the session's stored definition, which now reads like this."""

    type: ClassVar[Literal["session.redefined"]]
    definition_json: str


class ManifestRevised(_Fact, frozen=True, tag="session.manifest_revised"):
    """Runs that begin from here on work with this revision of the manifest."""

    type: ClassVar[Literal["session.manifest_revised"]]
    revision: int


class RepositoryCheckedOut(_Fact, frozen=True, tag="workspace.repository_checked_out"):
    """A repository of the manifest enters the workspace, at this commit."""

    type: ClassVar[Literal["workspace.repository_checked_out"]]
    mount: str
    commit: str


class SandboxStarted(_Fact, frozen=True, tag="workspace.sandbox_started"):
    """The session's lasting shells are now in this sandbox. Any earlier one ends."""

    type: ClassVar[Literal["workspace.sandbox_started"]]
    sandbox_id: str


class HostRefused(_Fact, frozen=True, tag="workspace.host_refused"):
    """A command asked for a host that it may not reach, and nothing was sent."""

    type: ClassVar[Literal["workspace.host_refused"]]
    host: str
    reason: str


class Snapshot(Struct, frozen=True):
    """A state of a session's files, in storage. Its id begins with its number in the session."""

    id: str
    sha256: str

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[0])


class WorkspaceSaved(_Fact, frozen=True, tag="workspace.saved"):
    """The workspace has changed, and whoever drives the session next starts from this snapshot."""

    type: ClassVar[Literal["workspace.saved"]]
    snapshot: Snapshot


class AttachmentMoved(_Fact, frozen=True, tag="mcp.attachment_moved"):
    """The connection to an MCP server changes its state."""

    type: ClassVar[Literal["mcp.attachment_moved"]]
    server: str
    state: Literal["requested", "connecting", "active", "draining", "removed", "failed"]
    error: str | None = None


class SessionEnded(_Fact, frozen=True, tag="session.closed"):
    """The session is closed for good, perhaps as the first step in `deleting` it."""

    type: ClassVar[Literal["session.closed"]]
    deleting: bool = False


Observation = (
    RepositoryCheckedOut | SandboxStarted | HostRefused | AttachmentMoved | SessionRedefined
)
"""Facts that are kept for the record, and decide nothing."""

Spending = ModelReplied | ReplyRejected | ModelFailed | RequestCut | SummaryDrafted | Summarised
"""Facts that carry the usage of a request."""

Fact = (
    ThreadOpened
    | ExpertDefined
    | InstructionsAdded
    | ThreadArchived
    | MessageInherited
    | RunQueued
    | TurnBriefed
    | OutcomeDefined
    | EvaluationBegan
    | Evaluated
    | RunStarted
    | RunMoved
    | RunParked
    | RunPaused
    | RunRecovered
    | RunTraced
    | RunEnded
    | Spending
    | StepOpened
    | FlowAdvanced
    | ContentWithheld
    | NoteAdded
    | AnswerRejected
    | CallStarted
    | CallIsolated
    | AdvisorConsulted
    | ResultHeld
    | CallFinished
    | CallDetached
    | ResultDelivered
    | HandedOff
    | Rewound
    | HookRuled
    | HooksRequired
    | TicketOpened
    | TicketClosed
    | SteerAccepted
    | SteerDelivered
    | SteerUndelivered
    | JoinOpened
    | JoinTimed
    | JoinClosed
    | BudgetSet
    | AsyncToolsEnabled
    | UsageMetered
    | SessionUpdated
    | ManifestRevised
    | WorkspaceSaved
    | Observation
    | SessionEnded
)
