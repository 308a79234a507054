"""One tenant's listeners: how far behind each is, what it gave up, and sending that again."""

from msgspec import Struct

from retinue.catalog.listeners import StoredListener
from retinue.core.acceptance import accept_name, is_name
from retinue.core.errors import InvalidInput
from retinue.core.serialisable import Serialisable
from retinue.service.listing import Page, accept_cursor, accept_limit
from retinue.service.session import Writes
from retinue.service.tenancy import Tenancy
from retinue.store import deliveries


class ListenerInfo(Struct, Serialisable, frozen=True):
    """`behind` and `failing` count sessions, and `given_up` counts events."""

    name: str
    behind: int
    failing: int
    given_up: int


class Undelivered(Struct, Serialisable, frozen=True):
    """An event that a listener gave up, with the last attempt's error."""

    session_id: str
    cursor: int
    error: str


class ListenerService:
    def __init__(self, tenancy: Tenancy) -> None:
        self.catalog = tenancy.inputs.catalog.listeners
        self._wiring = tenancy.wiring
        self._db = tenancy.wiring.store.db

    async def info(self, listener: StoredListener) -> ListenerInfo:
        return ListenerInfo(listener.name, *await deliveries.counts(self._db, listener.id))

    async def undelivered(
        self, listener: StoredListener, after: str | None, limit: int
    ) -> Page[Undelivered]:
        cursor, _, session_id = ("0:" if after is None else str(after)).partition(":")
        if after is not None and not is_name(session_id):
            raise InvalidInput(f"{after!r:.80} is not a cursor. Pass one that you were given.")
        start = session_id, accept_cursor(cursor)
        found = await deliveries.given_up(self._db, listener.id, start, accept_limit(limit) + 1)
        items = [Undelivered(x.session_id, x.given_up, x.error or "") for x in found[:limit]]
        return Page(items, f"{items[-1].cursor}:{items[-1].session_id}" if found[limit:] else None)

    async def resend(
        self, listener: StoredListener, session_id: str | None, also: Writes = ()
    ) -> None:
        if session_id is not None:
            accept_name(session_id, "session id")
        now = self._wiring.options.clock.now()
        await self._db.write([deliveries.resending(listener.id, session_id, now), *also])
        self._wiring.notifier.nudge()
