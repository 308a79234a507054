"""What can be asked of a session. New ids, and what was looked up in the index, arrive inside."""

from typing import Any, Literal

from msgspec import Struct

from retinue.core.budget import Budget
from retinue.core.content import CallOutcome, Content, Text, Thinking, ToolCall
from retinue.core.delegation.authority import Role
from retinue.core.delegation.verbs import Verb
from retinue.core.facts import (
    Brief,
    ContentWithheld,
    ExpertDefined,
    Failure,
    HookRuled,
    Observation,
    Operation,
    OutcomeDefined,
    RequestSpec,
    Snapshot,
    Summarised,
    SummaryDrafted,
    Thread,
    TicketClosed,
)
from retinue.core.status import Delivery, OnBusy, RestartPolicy
from retinue.core.step import Fault, Reply

Rulings = tuple[HookRuled, ...]


class Screening(Struct, frozen=True):
    """The hooks that something from outside has passed. `checksum` is of what they replaced."""

    hooks: tuple[str, ...] = ()
    rulings: Rulings = ()
    checksum: str | None = None


# Anyone may commit these.


class Prompt(Struct, frozen=True):
    run_id: str
    request_id: str
    content: Content
    trace: str | None = None
    context: dict[str, Any] = {}
    on_busy: OnBusy = "queue"
    retry_of: str | None = None
    screening: Screening = Screening()
    outcome: OutcomeDefined | None = None  # Its task is the content, unless it has one.
    metered: bool = False


class Answer(Struct, frozen=True):
    """`earlier` is how the ticket closed, if it has. An approval may change the `arguments`."""

    ticket_id: str
    outcome: Literal["approved", "denied", "submitted"]
    by: str | None = None
    reason: str | None = None
    content: Content = ()
    is_error: bool = False
    earlier: TicketClosed | None = None
    arguments: dict[str, Any] | None = None
    screening: Screening = Screening()


class Steer(Struct, frozen=True):
    turn_id: str
    instruction: str
    delivery: Delivery
    screening: Screening = Screening()


class RequireHooks(Struct, frozen=True):
    hooks: tuple[str, ...]


class Rewind(Struct, frozen=True):
    """As in the fact `Rewound`."""

    before: str
    since: int
    speaker: str


class Unpark(Struct, frozen=True):
    """What a run was parked for has come early."""

    run_id: str


class Interrupt(Struct, frozen=True):
    turn_id: str


class SetBrief(Struct, frozen=True):
    turn_id: str
    brief: Brief


class SetBudget(Struct, frozen=True):
    budget: Budget | None


class UpdateSession(Struct, frozen=True):
    title: str | None
    metadata: dict[str, Any]
    unchanged: tuple[str, ...] = ()


class Instruct(Struct, frozen=True):
    text: str


class InterruptThread(Struct, frozen=True):
    """Stop the unfinished runs of a member thread."""

    thread_id: str


class ArchiveThread(Struct, frozen=True):
    thread_id: str


class Revise(Struct, frozen=True):
    """The manifest's next revision is stored in the same commit."""


class SaveWorkspace(Struct, frozen=True):
    """The snapshot is durable already."""

    snapshot: Snapshot


class Observe(Struct, frozen=True):
    turn_id: str
    thread_id: str
    run_id: str
    fact: Observation


class Batch(Struct, frozen=True):
    """Commands that are decided in order, and commit together or not at all."""

    commands: tuple["Command", ...]


class Close(Struct, frozen=True):
    deleting: bool = False


class Tick(Struct, frozen=True):
    """Nothing but what time, or a free slot, brings about."""


# Only the driver commits these. Each is ignored once it is out of date, so it is safe to repeat.


class Recover(Struct, frozen=True):
    """Deal with what the last driver left running."""

    policy: RestartPolicy


class BeginStep(Struct, frozen=True):
    """`unpriced` names the model if its price is unknown. `trace` is the run's span, if any."""

    run_id: str
    step: int
    unpriced: str | None = None
    trace: str | None = None


class Park(Struct, frozen=True):
    """The step's request may not be sent yet. That is no attempt."""

    run_id: str
    step: int
    waiting_for: str
    until: float


class Execute(Struct, frozen=True):
    idempotent: bool


class OpenTicket(Struct, frozen=True):
    """`arguments` is what the ticket shows, if that is not just what the model wrote."""

    kind: Literal["approval", "result"]
    idempotent: bool = False
    timeout: float | None = None
    arguments: dict[str, Any] | None = None
    hooks: tuple[str, ...] = ()


class Decline(Struct, frozen=True):
    message: str
    outcome: CallOutcome = "error"


class Ruled(Struct, frozen=True):
    """A plan that hooks have had a say in. If `hooked`, they will see the call's result too."""

    plan: "Plan"
    rulings: Rulings
    hooked: bool = False


Plan = Execute | OpenTicket | Decline | Ruled | Verb
"""What is to become of one call in a reply."""


class Attempt(Struct, frozen=True):
    """How a step's request was made: to `model`, which is one of the `models` that it may use."""

    model: str | None = None
    models: tuple[str, ...] = ()
    request: RequestSpec | None = None
    rulings: Rulings = ()


class Grader(Struct, frozen=True):
    """The thread and the run that grade a reply, if it turns out to be the answer."""

    thread: Thread
    run_id: str


class RecordReply(Struct, frozen=True):
    """`plans` go with the reply's calls, in order. `defined` is set if the expert has changed.

    An answer that should have a structure comes with its `output`, or with an `objection`.
    `withheld` is what had to be left out to get this reply or, if it is a refusal, its cause.
    """

    run_id: str
    step: int
    reply: Reply
    plans: tuple[Plan, ...] = ()
    role: Role = Role()
    defined: ExpertDefined | None = None
    output: str | None = None
    objection: str | None = None
    withheld: ContentWithheld | None = None
    attempt: Attempt = Attempt()
    grader: Grader | None = None


class RecordSummary(Struct, frozen=True):
    run_id: str
    step: int
    summary: SummaryDrafted | Summarised
    withheld: ContentWithheld | None = None
    attempt: Attempt = Attempt()


class RecordFault(Struct, frozen=True):
    """`jitter` is a random number from 0 to 1. `withheld` is the cause of a refusal."""

    run_id: str
    step: int
    fault: Fault
    jitter: float = 0.0
    withheld: ContentWithheld | None = None
    attempt: Attempt = Attempt()


class RecordOpening(Struct, frozen=True):
    run_id: str
    step: int


class RecordCall(Struct, frozen=True):
    """An open step makes a call, after what it has `said`. An observed one has no plan."""

    run_id: str
    step: int
    said: tuple[Text | Thinking, ...]
    call: ToolCall
    plan: Plan | None
    role: Role
    model: str
    opaque: str
    rulings: Rulings = ()


class AskApproval(Struct, frozen=True):
    """For an observed call, whose arguments here are the ones to show."""

    run_id: str
    step: int
    call: ToolCall


class EndCall(Struct, frozen=True):
    """An open step has the result of a call that it ran or, with no `content`, gives one up."""

    run_id: str
    step: int
    call_id: str
    content: Content | None = None
    outcome: CallOutcome = "ok"
    rulings: Rulings = ()


class Isolate(Struct, frozen=True):
    """The call is about to run, and no other that is under suspicion is running."""

    run_id: str
    call_id: str


class RecordResult(Struct, frozen=True):
    run_id: str
    call_id: str
    content: Content
    outcome: CallOutcome = "ok"
    rulings: Rulings = ()
    read_at: float | None = None


class Proceed(Struct, frozen=True):
    """An approved call that no function runs, such as a delegation, goes on by its own plan."""

    run_id: str
    call_id: str
    plan: Plan
    role: Role


class Delegate(Struct, frozen=True):
    """`thread` is new unless it is `stored`, or the turn has opened it."""

    thread: Thread
    stored: bool
    task: Content
    retry_of: str | None = None


class Answered(Struct, frozen=True):
    """What a flow returned. It is JSON if `structured`."""

    text: str
    structured: bool


class AdvanceFlow(Struct, frozen=True):
    """A flow has read so many results. It then stops some calls, begins operations, and may end.

    A sleep has no plan. With `more`, it has others to begin at once, and is to be asked again.
    """

    run_id: str
    step: int
    read: int
    role: Role
    stop: tuple[str, ...] = ()
    begin: tuple[tuple[Operation, Plan | Delegate | None], ...] = ()
    end: Answered | Failure | None = None
    trace: str | None = None
    slots: int | None = None
    more: bool = False


class Fail(Struct, frozen=True):
    """The run may not go on, so `call_id`, whose start is committed, was not run."""

    run_id: str
    error: Failure
    call_id: str | None = None


ThreadCommand = Instruct | InterruptThread | ArchiveThread | Rewind
StepCommand = BeginStep | Park | RecordReply | RecordSummary | RecordFault
OpenStepCommand = RecordOpening | RecordCall | AskApproval | EndCall
CallCommand = Isolate | RecordResult | Proceed
DriverCommand = Recover | StepCommand | OpenStepCommand | CallCommand | AdvanceFlow | Fail
SessionCommand = SetBudget | UpdateSession | RequireHooks | Revise | Observe | Close
Command = (
    Prompt
    | Answer
    | Steer
    | Interrupt
    | SetBrief
    | Batch
    | Tick
    | Unpark
    | ThreadCommand
    | SessionCommand
    | SaveWorkspace
    | DriverCommand
)
