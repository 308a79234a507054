"""A tenant's work as an operator sees it: what needs attention, and what has been used."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from retinue.core.facts import RunEnded, Thread, Ticket
from retinue.core.rules.tickets import overdue
from retinue.service.directory import Listed
from retinue.service.indexing import Indexers, tally_from
from retinue.service.reading import SessionReader
from retinue.service.tenancy import Tenancy
from retinue.store import attention, listing
from retinue.views.tally import Sums, Tally

LATE_TICKETS = 500
SELF_HOSTED_TICKETS = 500
UNINDEXED_FACTS = 500
"""A session's usage reads this many at most. One with no more needs no index."""


class FailingDelivery(NamedTuple):
    session_id: str
    due_at: float
    error: str


class Overview:
    def __init__(self, tenancy: Tenancy, indexers: Indexers) -> None:
        self._store, self._tenancy = tenancy.wiring.store, tenancy
        self._indexers, self.now = indexers, tenancy.wiring.options.clock.now

    async def count_tickets(self, most: int) -> int:
        """Of those that can be answered."""
        now, reach = self.now(), (self._tenancy.owner, self._tenancy.subset)
        count = await attention.count_tickets(self._store, *reach, most)
        if count in (0, most):
            return count
        late = await attention.tickets_of_late_sessions(self._store, *reach, now, LATE_TICKETS)
        return max(count - sum(overdue(ticket, now) for ticket in late), 0)

    async def self_hosted_tickets(self) -> list[Ticket]:
        """The oldest that can be answered, of sessions that workers serve."""
        keyed = await self._store.index.open_tickets(
            self._tenancy.owner, 0, SELF_HOSTED_TICKETS, self._tenancy.subset, self_hosted=True
        )
        return [ticket for _, ticket in keyed if not overdue(ticket, self.now())]

    async def last_endings(self, sessions: Sequence[Listed]) -> dict[int, RunEnded]:
        """By the key of each that is idle, how the last turn ended that ran."""
        idle = (x.record for x in sessions if x.record.phase == "idle" and not x.record.is_too_new)
        ids = {record.key: record.checkpoint.session_id for record in idle}
        return await attention.last_endings(self._store, ids)

    async def failing_deliveries(self, listener_id: str, limit: int) -> list[FailingDelivery]:
        """Of a listener that is known to be the tenant's."""
        rows = await attention.failing_deliveries(self._store, listener_id, limit)
        return [FailingDelivery(*row) for row in rows]

    async def members(
        self, session: SessionReader, before: int | None, limit: int
    ) -> tuple[list[tuple[Thread, str]], int | None]:
        """Newest first, each with its latest task, and the `before` of the next page."""
        rows = await listing.member_threads(self._store.db, session.id, before, limit + 1)
        return [row[1:] for row in rows[:limit]], rows[limit - 1][0] if rows[limit:] else None

    async def tally(self, session: SessionReader, head: int) -> tuple[Tally, bool]:
        """Up to `head` at least, unless the second is False: then it is still being counted."""
        key, tallies = (await self._store.sessions.get(session.id)).key, self._store.tallies
        reached, fold = await tallies.fold_of(key)
        if head - reached > UNINDEXED_FACTS:
            await self._indexers.tallies.catch_up(key)
            reached, fold = await tallies.fold_of(key)
        tally, end = tally_from(fold), min(head, reached + UNINDEXED_FACTS)
        async for fact in session.facts(reached, end):
            tally.add(fact)
        return tally, end == head

    async def sums(
        self, first_hour: int, hours: int, by: Literal["expert", "model"]
    ) -> tuple[list[tuple[int, str, Sums]], bool]:
        """By periods of so many hours, and whether every session has been counted.

        They are of a whole tenant, so a confined caller has none.
        """
        is_whole = await self._indexers.tallies.catch_up()
        return await self._store.tallies.sums(self._tenancy.tenant, first_hour, hours, by), is_whole
