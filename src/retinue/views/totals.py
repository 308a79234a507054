"""What a thread's facts add up to."""

from msgspec import Struct
from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.status import Status
from retinue.core.usage import Usage


class ThreadTotals(Struct, frozen=True):
    usage: Usage = Usage()
    created_at: float = 0.0
    updated_at: float = 0.0
    archived_at: float | None = None
    active_seconds: float = 0.0  # for which it has had a running run, until `updated_at`
    running: str | None = None  # that run

    def add(self, fact: f.Fact) -> "ThreadTotals":
        return replace(
            self,
            usage=self.usage + fact.usage if isinstance(fact, f.Spending) else self.usage,
            created_at=self.created_at or fact.at,
            updated_at=fact.at,
            archived_at=fact.at if isinstance(fact, f.ThreadArchived) else self.archived_at,
            active_seconds=self.active_for(fact.at),
            running=self._running_after(fact),
        )

    def active_for(self, now: float) -> float:
        return self.active_seconds + (max(now - self.updated_at, 0) if self.running else 0)

    def _running_after(self, fact: f.Fact) -> str | None:
        match fact:
            case f.RunStarted() | f.RunMoved(status=Status.RUNNING):
                return fact.run_id
            case f.RunMoved() | f.RunEnded() if fact.run_id == self.running:
                return None
        return self.running
