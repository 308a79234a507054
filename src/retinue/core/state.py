"""Control state: all that `decide` needs to know, which is only the unfinished turns."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal, TypeGuard

from msgspec import Struct

from retinue.core.budget import Budget
from retinue.core.content import ToolCall, ToolResult
from retinue.core.facts import (
    Brief,
    Evaluated,
    Failure,
    OutcomeDefined,
    RunParked,
    Snapshot,
    SteerAccepted,
    Thread,
    Ticket,
)
from retinue.core.status import Status
from retinue.core.usage import Usage


class Made(Struct, frozen=True, tag=True, gc=False):
    """A call that the engine itself answers, at once or when its join closes, or only observes."""

    call: ToolCall


class Ticketed(Struct, frozen=True, tag=True):
    call: ToolCall
    ticket: Ticket
    idempotent: bool
    hooks: tuple[str, ...] = ()  # that its result, or other arguments, must pass
    approved: bool = False  # an earlier ticket of the same call was


class Approved(Struct, frozen=True, tag=True):
    call: ToolCall
    idempotent: bool
    arguments: dict[str, Any]  # as its ticket showed them


class Started(Struct, frozen=True, tag=True, gc=False):
    """A call whose effect may have happened."""

    call: ToolCall
    idempotent: bool
    approved: dict[str, Any] | None = None  # the arguments that its ticket showed, if it had one
    crashes: int = 0  # how many drivers have stopped while it was started
    isolated: bool = False
    result: ToolResult | None = None  # it has one, which only hooks have yet to see


class Delegated(Struct, frozen=True, tag=True):
    """A call that ends with one of its run's children: a flow's operation, or a consultation."""

    call: ToolCall
    run_id: str
    hooked: bool = False


class Sleeping(Struct, frozen=True, tag=True):
    call: ToolCall
    until: float
    key: str


OpenCall = Made | Ticketed | Approved | Started | Delegated | Sleeping


def runs_here(held: OpenCall) -> TypeGuard[Started]:
    """Whether the call's tool is for the driver to be running."""
    return isinstance(held, Started) and not held.call.observed


class Join(Struct, frozen=True):
    call_id: str | None  # None at the closing barrier
    run_ids: tuple[str, ...]
    when: Literal["all", "any"]
    timeout: float
    deadline: float | None  # None while suspended
    hooked: bool = False


class FlowState(Struct, frozen=True, gc=False):
    """Counts of a flow's operations, of their results, and of those that its function has read."""

    operations: int = 0
    results: int = 0
    read: int = -1  # It has yet to be called.
    slots: int | None = None
    more: bool = False  # It has operations to begin, which wait for no result.


class Run(Struct, frozen=True, gc=False):
    id: str
    turn_id: str
    thread_id: str
    expert_id: str
    cursor: int
    parent_id: str | None
    slots: int | None
    levels: int | None
    status: Status = Status.QUEUED
    usage: Usage = Usage()
    error: Failure | None = None
    revision: int = 0  # of the manifest, as of its start
    woken: int = 0  # the cursor at which it last changed its status

    step: int = 0  # names the next step, so that a late or repeated answer to another is ignored
    in_step: bool = False  # that step is open
    last_call: str = ""  # of an open step, so that a repeat of it is ignored
    replies: int = 0
    faults: int = 0  # since the last reply
    failing_since: float | None = None  # the time of the first of those
    retry_at: float | None = None
    failed_models: dict[str, str] = {}  # those that it has just fallen back from, with their codes
    parked: RunParked | None = None
    paused: bool = False  # at the session's budget
    crashes: int = 0  # how many drivers have stopped in its steps, since one had an outcome
    context_tokens: int = 0  # in its last request and the reply to that
    added_tokens: int = 0  # our estimate for what has entered the thread since
    answer: str = ""  # the text of the last reply, or the JSON in it if `structured`
    answer_cursor: int = 0
    structured: bool = False
    rejections: int = 0  # of answers that lacked their structure
    vetoes: int = 0  # how many replies in a row hooks have stopped
    handoffs: int = 0
    next_expert: str | None = None  # who takes over when its calls have ended
    trace: str | None = None
    flow: FlowState | None = None

    calls: dict[str, OpenCall] = {}
    detached: frozenset[str] = frozenset()  # those of `calls` that it does not wait for
    late: tuple[str, ...] = ()  # detached calls that have ended, and whose results it has not read
    answered: bool = False  # it has, with calls detached, and has had nothing to read since
    changed_calls: tuple[str, ...] = ()  # that a person approved with other arguments
    joins: dict[str | None, Join] = {}
    steers: tuple[SteerAccepted, ...] = ()
    children: tuple[str, ...] = ()
    told: frozenset[str] = frozenset()  # children whose end it knows of
    lapsed: bool = False  # its barrier timed out, so its next answer is final
    grader_id: str | None = None  # the child whose verdict it waits for

    @property
    def driven(self) -> bool:
        """Whether it counts on a driver, and so must be recovered if that one stops."""
        running = self.status is Status.RUNNING and (not self.parked or self.runs_a_call)
        return running or self.in_step

    @property
    def runs_a_call(self) -> bool:
        return any(map(runs_here, self.calls.values()))

    @property
    def wants_a_step(self) -> bool:
        """Whether it waits for no call, and has something to reply to."""
        waits = len(self.calls) > len(self.detached) or self.answered or self.paused
        return not waits and self.flow is None

    @property
    def at_a_step(self) -> bool:
        """Whether its runtime is being asked, or is about to be."""
        going = self.status is Status.RUNNING and not self.parked
        return self.in_step or (going and self.wants_a_step)

    @property
    def has_unread(self) -> bool:
        """Whether it is a flow whose function has something to go on with."""
        return (flow := self.flow) is not None and (flow.more or flow.read < flow.results)

    def tickets(self) -> list[Ticket]:
        return [call.ticket for call in self.calls.values() if isinstance(call, Ticketed)]


class OutcomeState(Struct, frozen=True):
    defined: OutcomeDefined
    last: Evaluated | None = None

    @property
    def is_open(self) -> bool:
        return self.last is None or self.last.result == "needs_revision"

    @property
    def iteration(self) -> int:
        """The one under way or, once there is a final verdict, the last."""
        return 0 if self.last is None else self.last.iteration + self.is_open


class TurnState(Struct, frozen=True, gc=False):
    """A root run and all that it delegated. `queued` and `active` index `runs`, oldest first."""

    id: str
    request_id: str
    trace: str | None = None  # of whoever prompted
    context: dict[str, Any] = {}
    brief: Brief = Brief()
    runs: dict[str, Run] = {}
    queued: dict[str, Run] = {}
    active: dict[str, Run] = {}
    threads: dict[str, Thread] = {}  # the member threads that have a lane in this turn
    tasks: dict[str, str] = {}  # how each of those threads' latest task begins
    pruned: Usage | None = None  # of the runs that a long flow is done with, and that `runs` lacks
    metered: bool = False
    outcome: OutcomeState | None = None

    @property
    def root(self) -> Run:
        return self.runs[self.id]

    @property
    def open_outcome(self) -> OutcomeState | None:
        return self.outcome if self.outcome and self.outcome.is_open else None

    def lane(self, thread_id: str) -> list[Run]:
        """The thread's unfinished runs, in the order in which they run."""
        unfinished = (*self.active.values(), *self.queued.values())
        return [run for run in unfinished if run.thread_id == thread_id]

    def unfinished_children(self, run: Run) -> list[Run]:
        return [child for id in run.children if not (child := self.runs[id]).status.ended]

    def ancestry(self, run: Run) -> Iterator[Run]:
        """The run, its parent, and so on up to the root."""
        yield run
        while run.parent_id is not None:
            run = self.runs[run.parent_id]
            yield run


class State(Struct, frozen=True, omit_defaults=True, gc=False):
    """A session as of the fact at `head`. Everything but `turns` is stored as its checkpoint."""

    session_id: str
    root: Thread
    head: int = 0
    closed: bool = False
    revision: int = 0  # of the manifest
    snapshot: Snapshot | None = None
    usage: Usage = Usage()
    spent: Decimal = Decimal(0)  # the sum of the costs that are known
    context_tokens: int = 0  # in the root thread's last request and the reply to that
    budget: Budget | None = None
    title: str | None = None
    metadata: dict[str, Any] | None = None  # once it differs from the binding's
    added_instructions: tuple[str, ...] = ()
    archived_threads: tuple[str, ...] = ()
    handed_to: str | None = None
    input_hooks: tuple[str, ...] = ()
    paused_models: dict[str, float] = {}  # and until when
    stored_texts: tuple[str, ...] = ()  # the digests of the latest in any `RequestSpec`
    async_tools: bool = False
    active_seconds: float = 0.0  # for which some run has been running, until `active_since`
    active_since: float | None = None
    outcomes: dict[int, int] = {}  # by the cursor of each definition, that of its latest fact
    turns: dict[str, TurnState] = {}

    @property
    def turn(self) -> TurnState | None:
        """The oldest unfinished turn: the only one that can be active."""
        for turn in self.turns.values():
            return turn
        return None

    @property
    def speaker(self) -> str:
        """The expert who takes the next prompt."""
        return self.handed_to or self.root.expert_id

    def active(self) -> list[Run]:
        for turn in self.turns.values():
            return [*turn.active.values()]
        return []

    def active_for(self, now: float) -> float:
        since = now if self.active_since is None else self.active_since
        return self.active_seconds + max(now - since, 0)

    def running(self, run_id: str) -> Run | None:
        run = turn.active.get(run_id) if (turn := self.turn) else None
        return run if run and run.status is Status.RUNNING else None

    def going_on(self, run_id: str) -> Run | None:
        """The run, if it is running or its step is open, which goes on while it waits."""
        run = turn.active.get(run_id) if (turn := self.turn) else None
        return run if run and (run.status is Status.RUNNING or run.in_step) else None

    def at_step(self, run_id: str, step: int) -> Run | None:
        """The run, if that is the step that it is taking."""
        run = turn.active.get(run_id) if (turn := self.turn) else None
        return run if run and run.driven and run.step == step else None

    def brief_of(self, run_id: str) -> Brief:
        """Only a root run has one."""
        return turn.brief if (turn := self.turns.get(run_id)) else Brief()

    def likely_request(self, run: Run) -> Usage:
        """What a run's next request uses, by the log alone and at the session's average price."""
        context = run.context_tokens or (0 if run.parent_id else self.context_tokens)
        tokens = context + run.added_tokens
        cost = self.spent * tokens / max(self.usage.total_tokens, 1)
        return Usage(tokens, requests=1, cost=round(cost, 8), estimated=True)

    def sleeps(self) -> list[Sleeping]:
        flows = (run for run in self.active() if run.flow)
        return [held for run in flows for held in run.calls.values() if isinstance(held, Sleeping)]

    def tickets(self) -> list[Ticket]:
        return [ticket for run in self.active() for ticket in run.tickets()]


def task_summary(text: str) -> str:
    return text if len(text) <= 240 else text[:239] + "…"
