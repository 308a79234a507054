"""The store fences; a dispatcher decides who drives, and when."""

from collections.abc import Collection, Sequence
from typing import Protocol

from retinue.core.binding import Hold
from retinue.dispatch.notices import Notice
from retinue.store.database import Statement


class Host(Protocol):
    """The engine, as its dispatcher sees it."""

    def may_drive(self, session_id: str, expert_id: str) -> bool: ...

    def experts(self) -> tuple[Collection[str], Collection[str]]:
        """Those of which it may drive every session, and those of which it may drive some."""

    def is_holding(self, session_id: str) -> bool: ...

    async def hold_of(self, session_id: str) -> Hold:
        """As the store has it now."""

    async def take(self, session_id: str, seen: Hold) -> None:
        """Recover a session and start to drive it, unless its hold is no longer the one seen."""

    async def free(self, session_id: str, seen: Hold) -> None:
        """Clear a session's holder and fire its deadlines, on the same condition."""

    async def driven(self, session_id: str) -> Hold:
        """Wait until this process is not driving a session. Returns the hold that it last saw."""

    def hear(self, notice: Notice) -> None: ...

    def nudge(self) -> None:
        """Reconcile soon: something may have changed, and no notice says what."""


class Dispatcher(Protocol):
    async def start(self, host: Host, *, drives: bool) -> None: ...

    async def run(self) -> None:
        """Until cancelled, pass on to the host what other processes do."""

    async def close(self) -> None:
        """From now on, others may take what this process still holds."""

    def holder_for(self, session_id: str, held: Hold) -> str | None:
        """The name under which this process would take the session, if it is its to take."""

    def hand_on(
        self, session_id: str, expert_id: str, held: Hold, *, runnable: bool
    ) -> tuple[str | None, Sequence[Statement]]:
        """For a commit that would leave no holder: whom to name instead, and what else to write."""

    async def is_alive(self, session_id: str, holder: str) -> bool:
        """Whether another process is driving under that name."""

    async def dispatch(self, session_id: str) -> None:
        """Have the host take a session now, if it needs a driver and has none."""

    async def reconcile(self, now: float) -> None:
        """See that every session that is due gets a driver."""

    def tell(self, notice: Notice) -> None: ...
