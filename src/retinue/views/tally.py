"""What a session's experts have used, and how its turns have ended."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

from retinue.core import facts as f
from retinue.core.status import Status
from retinue.core.usage import Usage

_MAKES_DUE = f.RunStarted | f.RunMoved | f.RunRecovered | f.CallFinished | f.Spending
"""A run's request is timed from the last of these."""


class Bucket(NamedTuple):
    """`hour` counts from the Unix epoch."""

    hour: int
    expert: str
    model: str


@dataclass(frozen=True)
class Sums:
    """`seconds` is how long the `replies` took, and `cost` leaves out the `unpriced` requests."""

    turns: int = 0
    failures: int = 0
    requests: int = 0
    replies: int = 0
    seconds: float = 0.0
    tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def latency(self) -> float | None:
        return self.seconds / self.replies if self.replies else None


class Share(Struct):
    """One expert's. `spent` is the sum of the costs that are known."""

    usage: Usage = Usage()
    spent: Decimal = Decimal(0)
    models: list[str] = []


class _Run(Struct):
    expert: str
    moved_at: float
    model: str = ""
    next_expert: str | None = None


class Tally(Struct):
    """Feed it all of a session's facts, in order. It can be stored between any two."""

    shares: dict[str, Share] = {}
    has_failed: bool = False  # its last turn that ran
    runs: dict[str, _Run] = {}

    @property
    def total(self) -> Share:
        shares = self.shares.values()
        usage = sum((share.usage for share in shares), Usage())
        return Share(usage, sum((share.spent for share in shares), Decimal(0)))

    def add(self, fact: f.Fact) -> tuple[Bucket, Sums] | None:
        """Returns what the fact adds to the sums over sessions."""
        if isinstance(fact, f.RunQueued):
            self.runs[fact.run_id] = _Run(fact.expert_id, fact.at)
        run, sums = self.runs.get(fact.run_id) or _Run("", fact.at), None
        match fact:
            case f.RunStarted(speaker=str(expert)) | f.HandedOff(to=expert):
                run.next_expert = expert
            case f.RunEnded():
                self.runs.pop(fact.run_id, None)
                if fact.run_id == fact.turn_id and fact.status is not Status.CANCELLED:
                    self.has_failed = fact.status is Status.FAILED
                    sums = Sums(turns=1, failures=int(self.has_failed))
            case _ if isinstance(fact, f.Spending):
                sums = self._spend(run, fact)
        if isinstance(fact, _MAKES_DUE):
            run.moved_at = fact.at
        return (Bucket(int(fact.at // 3600), run.expert, run.model), sums) if sums else None

    def _spend(self, run: _Run, fact: f.Spending) -> Sums | None:
        usage, asked = fact.usage, fact.request.model if fact.request else None
        run.expert, run.next_expert = run.next_expert or run.expert, None
        run.model = getattr(fact, "model", None) or asked or run.model
        if usage == Usage():
            return None
        share = self.shares.setdefault(run.expert, Share())
        share.usage, share.spent = share.usage + usage, share.spent + (usage.cost or 0)
        share.models = sorted({*share.models, run.model} - {""})
        replied = isinstance(fact, f.ModelReplied)
        return Sums(
            requests=usage.requests,
            replies=int(replied),
            seconds=max(fact.at - run.moved_at, 0.0) if replied else 0.0,
            tokens=usage.total_tokens,
            cost=float(usage.cost or 0),
            unpriced=int(usage.cost is None),
        )
