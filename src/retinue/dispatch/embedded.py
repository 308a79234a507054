"""On one machine, whoever makes a session runnable drives it if it can, and otherwise whoever
looks next."""

from collections.abc import Awaitable, Callable, Sequence

from retinue.core.binding import Hold
from retinue.dispatch.dispatcher import Host
from retinue.dispatch.notices import Notice
from retinue.dispatch.presence import Presence
from retinue.dispatch.sweeping import sweep
from retinue.store.database import Statement
from retinue.store.store import Store

Watch = Callable[[Callable[[], None]], Awaitable[None]]
"""Until cancelled, calls back soon after another process has written."""


class Embedded:
    def __init__(self, store: Store, watch: Watch) -> None:
        self._store = store
        self._watch = watch
        self._presence = Presence(store.folder)

    async def start(self, host: Host, *, drives: bool) -> None:
        self._host = host
        if drives:
            await self._presence.enter()

    async def run(self) -> None:
        await self._watch(self._host.nudge)

    async def close(self) -> None:
        await self._presence.leave()

    def holder_for(self, held: Hold) -> str | None:
        return self._presence.holder

    def hand_on(
        self, session_id: str, route: str, held: Hold, *, runnable: bool
    ) -> tuple[str | None, Sequence[Statement]]:
        return None, ()

    async def is_alive(self, session_id: str, holder: str) -> bool:
        return await self._is_another_live_process(holder)

    async def dispatch(self, session_id: str) -> None:
        hold = await self._host.hold_of(session_id)
        if self._host.is_holding(session_id) or await self._is_another_live_process(hold.holder):
            return
        await self._host.claim(session_id, "take", hold)

    def expect_work(self) -> None:
        self._host.nudge()

    async def reconcile(self, now: float) -> None:
        due = [
            entry
            for entry in await self._store.sessions.due(now)
            if self._host.may_drive(entry.session_id, entry.route)
            if not self._host.is_holding(entry.session_id)
        ]
        holders = dict.fromkeys(entry.holder for entry in due)
        alive = {holder: await self._is_another_live_process(holder) for holder in holders}
        await sweep(self.dispatch(entry.session_id) for entry in due if not alive[entry.holder])

    def tell(self, notice: Notice) -> None:
        """Other processes learn of facts by watching the file, and get no deltas."""

    async def _is_another_live_process(self, holder: str | None) -> bool:
        if holder is None or holder == self._presence.holder:
            return False
        return await self._presence.is_alive(holder)
