"""What a random flow does, and what its recorded results should make of that.

`outcome` shares no logic with `retinue.engine.flows`: it runs nothing, and only compares cursors.
"""

from dataclasses import dataclass, field
from itertools import count
from zlib import crc32

STEPS = {"plain": 8, "repeatable": 4, "deadly": 0.15, "gated": 2, "gated_briefly": 1}
KINDS = {"step": 4, "run": 3, "ask": 1, "sleep": 1}


@dataclass(frozen=True)
class Operation:
    kind: str
    key: str
    target: str = ""  # a step's tool, or a run's expert
    thread: str | None = None
    seconds: float | None = None  # of a sleep, or until a question expires


@dataclass(frozen=True)
class Group:
    """`each` gives every part what the last one gave. `settle` is a `gather` that never fails."""

    kind: str
    parts: tuple


def random_plan(rng, experts):
    serial, steps, kinds = count(1), _skewed(rng, STEPS), _skewed(rng, KINDS)
    kinds["run"] *= bool(experts)

    def operation():
        key = f"op {next(serial)}"
        match _draw(rng, kinds):
            case "step":
                return Operation("step", key, _draw(rng, steps))
            case "run":
                return Operation("run", key, rng.choice(experts), rng.choice([None, "named"]))
            case "ask":
                return Operation("ask", key, seconds=rng.choice([None, 30, 300]))
        return Operation("sleep", key, seconds=rng.choice([0, 1, 30, 600]))

    def plan(size):
        if size == 1:
            return operation()
        cuts = sorted(rng.sample(range(1, size), rng.randint(1, min(size - 1, 3))))
        sizes = [end - start for start, end in zip([0, *cuts], [*cuts, size], strict=True)]
        kind = rng.choice(["each", "each", "gather", "settle", "first"])
        return Group(kind, tuple(map(plan, sizes)))

    return plan(rng.randint(1, 8))


def _skewed(rng, weights):
    """So that some plans are mostly of one thing."""
    return {name: weight * rng.choice([0.1, 1, 1, 10]) for name, weight in weights.items()}


def _draw(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def short(value):
    """So that what a flow hands on depends on all that it has read, and stays small."""
    return f"{crc32(repr(value).encode()):08x}"


@dataclass
class Ended:
    cursor: int  # of the result that decided it
    value: str  # or the key of the operation that failed
    failed: bool = False


@dataclass
class Waiting:
    wanted: dict = field(default_factory=dict)  # by key: the operation, and what it is given


def outcome(plan, given, results):
    """`results` has an `Ended` for each key that the flow has read."""
    if isinstance(plan, Operation):
        return results.get(plan.key) or Waiting({plan.key: (plan, given)})
    if plan.kind == "each":
        for part in plan.parts:
            last = outcome(part, given, results)
            if isinstance(last, Waiting) or last.failed:
                break
            given = last.value
        return last
    parts = [outcome(part, given, results) for part in plan.parts]
    ended = [part for part in parts if isinstance(part, Ended)]
    decisive = {"first": ended, "gather": [part for part in ended if part.failed], "settle": []}
    if decisive[plan.kind]:
        return min(decisive[plan.kind], key=lambda part: part.cursor)
    if waiting := [part for part in parts if isinstance(part, Waiting)]:
        return Waiting({key: pair for part in waiting for key, pair in part.wanted.items()})
    return Ended(max(part.cursor for part in ended), short([part.value for part in ended]))
