"""What a thread's facts add up to."""

from msgspec import Struct
from msgspec.structs import replace

from retinue.core import facts as f
from retinue.core.usage import Usage


class ThreadTotals(Struct, frozen=True):
    usage: Usage = Usage()
    created_at: float = 0.0
    updated_at: float = 0.0
    archived_at: float | None = None

    def add(self, fact: f.Fact) -> "ThreadTotals":
        return replace(
            self,
            usage=self.usage + fact.usage if isinstance(fact, f.Spending) else self.usage,
            created_at=self.created_at or fact.at,
            updated_at=fact.at,
            archived_at=fact.at if isinstance(fact, f.ThreadArchived) else self.archived_at,
        )
