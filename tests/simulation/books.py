"""The simulation's own picture of a session. It shares no logic with `retinue.core`."""

from collections import Counter
from dataclasses import dataclass, field

ENDED = ("succeeded", "failed", "interrupted", "cancelled")
SCHEDULED = "prompt by schedule"


class Violation(AssertionError):
    """An invariant does not hold. The message begins with its name."""


def require(holds, invariant, detail):
    if not holds:
        raise Violation(f"{invariant}: {detail}")


def tally(usage):
    return Counter(
        input=usage.input_tokens,
        output=usage.output_tokens,
        requests=usage.requests,
        cost=usage.cost or 0,
    )


@dataclass(eq=False)
class Thread:
    id: str
    expert: str
    steerable: bool
    stateful: bool
    owner: "Thread | None" = None
    runs: list = field(default_factory=list)
    texts: dict = field(default_factory=dict)  # what its model should read, by cursor

    def lane(self):
        return [run for run in self.runs if not run.ended]


@dataclass(eq=False)
class Join:
    runs: list
    when: str
    timeout: float
    deadline: float | None

    def satisfied(self):
        return (all if self.when == "all" else any)(run.ended for run in self.runs)


@dataclass(eq=False)
class Flow:
    plan: object = None
    operations: dict = field(default_factory=dict)  # by call
    children: dict = field(default_factory=dict)  # by call
    results: list = field(default_factory=list)  # each with its key, in the log's order
    read: int = -1  # how many of those. Its function has yet to be called.
    more: bool = False

    def begun(self):
        return {operation.key for operation in self.operations.values()}


@dataclass(eq=False, repr=False)
class Run:
    id: str
    turn: str
    thread: Thread
    parent: "Run | None"
    task: str
    flow: Flow | None = None
    status: str = "queued"
    error: str | None = None
    moved: int = 0  # the cursor at which its status last changed
    boundary: int = 0  # the cursor of the last fact that its next model call must have seen
    over_budget: bool = False  # as of that fact
    answered: bool = False  # its last reply made no call
    answer: str = ""
    in_step: bool = False  # its harness has been prompted, and has not answered
    asking: bool = False  # a request of its was seen under way, and has yet to be counted
    cut: bool = False  # its latest request was counted as cut short
    faults: list = field(default_factory=list)  # since its last reply
    parked_until: float | None = None
    refused: bool = False  # a request was, since its last reply
    recoveries: int = 0
    lapsed: bool = False
    usage: Counter = field(default_factory=Counter)
    children: list = field(default_factory=list)
    untold: list = field(default_factory=list)
    calls: dict = field(default_factory=dict)  # the stage of each that is open
    joins: dict = field(default_factory=dict)
    steers: dict = field(default_factory=dict)  # accepted and not yet delivered, by cursor

    def __repr__(self):
        return f"{self.id} ({self.thread.expert}, {self.status})"

    @property
    def ended(self):
        return self.status in ENDED

    def ancestors(self):
        return [self.parent, *self.parent.ancestors()] if self.parent else []

    def ahead(self):
        lane = self.thread.lane()
        return lane[: lane.index(self)]

    def waits_on(self):
        return [child for child in self.children if not child.ended] + self.ahead()

    def reaches(self, goal):
        """Whether it cannot end before `goal` has."""
        seen, frontier = set(), [self]
        while frontier:
            fresh = [run for run in frontier.pop().waits_on() if run not in seen]
            seen.update(fresh)
            frontier += fresh
        return goal in seen

    def has(self, *stages):
        return any(stage in stages for stage in self.calls.values())

    def count(self, stage):
        return sum(each == stage for each in self.calls.values())

    def has_unread(self):
        return bool(self.flow) and (self.flow.more or self.flow.read < len(self.flow.results))

    def delegated(self):
        return [self.flow.children[id] for id, stage in self.calls.items() if stage == "delegated"]

    def sleeps(self):
        asleep = (id for id, stage in self.calls.items() if stage == "asleep")
        return [self.flow.operations[id].until for id in asleep]

    def at_a_request(self):
        otherwise = self.calls or self.parked_until or self.in_step or self.flow
        return self.status == "running" and not otherwise

    def needs_a_process(self):
        return self.in_step or (self.status == "running" and not self.parked_until)

    def stuck(self, *, or_soon=False):
        """Whether only a ticket, or the end of a sleep, can move it.

        A harness that was woken only to be told of an approval will `soon` be waiting again.
        """
        if self.status == "queued":
            return any(run.stuck(or_soon=or_soon) for run in self.ahead()[:1])
        pending = [run for join in self.joins.values() for run in join.runs if not run.ended]
        told = self.has("allowed") and not self.has("started", "approved")
        soon = told and (self.has("ticketed") or bool(self.joins))
        waits = self.status in ("awaiting", "joining") or (or_soon and soon)
        return waits and all(run.stuck(or_soon=or_soon) for run in pending + self.delegated())


class Books:
    def __init__(self, rights, limits):
        self.rights = rights
        self.limits = limits
        self.threads = {}
        self.runs = {}
        self.calls = {}  # every call ever made
        self.results = {}
        self.isolated = set()
        self.tickets = {}  # the open ones
        self.asked = set()  # calls that a hook wants approved
        self.approved = set()
        self.steers = {}  # by instruction: accepted, delivered or undelivered
        self.requests = {}
        self.usage = Counter()
        self.budget = None

    def over_budget(self):
        return (
            bool(self.budget) and self.usage["input"] + self.usage["output"] >= self.budget.tokens
        )

    def is_gated(self, call_id):
        call = self.calls[call_id]
        return call.observed or call.name.startswith("gated") or call_id in self.asked

    def unfinished(self):
        return [run for run in self.runs.values() if not run.ended]

    def of_turn(self, turn):
        return [run for run in self.runs.values() if run.turn == turn]

    def free_slots(self, run):
        """How many more runs may work below this one."""
        running = (other for other in self.runs.values() if other.status == "running")
        below = sum(run in other.ancestors() for other in running)
        return self.rights[run.thread.expert].concurrency - below

    def could_start(self, run):
        waiting = run.status == "ready" or (run.status == "queued" and not run.ahead())
        return waiting and all(self.free_slots(above) > 0 for above in run.ancestors())
