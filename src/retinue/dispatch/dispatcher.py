"""The store fences; a dispatcher decides who drives, and when."""

from collections.abc import Collection, Sequence
from typing import Literal, Protocol

from retinue.core.binding import Lease
from retinue.dispatch.notices import Notice
from retinue.store.database import Statement

Claim = Literal["take", "free"]
"""What to do with an abandoned session: recover it and drive it, or only clear its holder and
fire its deadlines."""


class DispatchHost(Protocol):
    """The engine, as its dispatcher sees it."""

    def may_drive(self, session_id: str, route: str) -> bool: ...

    def routes(self) -> tuple[Collection[str], Collection[str]]:
        """Those on which it may drive every session, and those on which it may drive some."""

    def is_holding(self, session_id: str) -> bool: ...

    def is_damaged(self, session_id: str) -> bool:
        """Whether it has found that it cannot load the session, and has logged that."""

    def is_using_slot(self, session_id: str) -> bool:
        """Whether it holds the session, or has a commit under way that may take it."""

    def is_needed(self, session_id: str) -> bool:
        """Whether a session that it drives is waiting for this one, which must then not queue."""

    def calls_of(self, session_id: str) -> Collection[str]:
        """The ids of the tool calls that it is running."""

    async def lease_of(self, session_id: str) -> Lease:
        """As the store has it now."""

    async def claim(self, session_id: str, claim: Claim, abandoned: Lease) -> None:
        """Does nothing if the session's lease is no longer the one that was seen abandoned."""

    async def driven(self, session_id: str) -> Lease:
        """Wait until this process is not driving a session. Returns the lease that it last saw."""

    def hear(self, notice: Notice) -> None: ...

    def nudge(self) -> None:
        """Reconcile soon: something may have changed, and no notice says what."""


class Dispatcher(Protocol):
    async def start(self, host: DispatchHost, *, drives: bool) -> None: ...

    async def run(self) -> None:
        """Until cancelled, pass on to the host what other processes do."""

    async def close(self) -> None:
        """From now on, others may take what this process still holds."""

    def holder_for(self, held: Lease) -> str | None:
        """The name under which this process would take a session, if it is its to take."""

    def reserve(self, session_id: str, tenant: str, *, at_once: bool) -> bool:
        """Says whether there is room to take a session. If not, it is dispatched in its turn."""

    def release(self, session_id: str) -> None:
        """The host may no longer be using the room that it reserved."""

    def is_full(self) -> bool:
        """Whether a session that became runnable now would have to wait."""

    async def is_crowded(self) -> bool:
        """Whether sessions that the host may drive are waiting because it has no room."""

    def hand_on(
        self, session_id: str, tenant: str, route: str, reader: int, held: Lease, *, runnable: bool
    ) -> tuple[str | None, Sequence[Statement]]:
        """For a commit that would leave no holder: whom to name instead, and what else to write."""

    async def is_alive(self, session_id: str, holder: str) -> bool:
        """Whether another process is driving under that name."""

    async def dispatch(self, session_id: str) -> None:
        """Have the host take a session now, if it needs a driver and there is room."""

    def look_for_work(self) -> None:
        """The host may drive more than it could."""

    def expect_work(self, session_id: str, tenant: str) -> None:
        """A session that the host may drive is runnable, and the host has not taken it."""

    async def reconcile(self, now: float) -> None:
        """See that every session that is due gets a driver."""

    def tell(self, notice: Notice) -> None: ...
