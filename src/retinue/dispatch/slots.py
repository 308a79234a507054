"""Which sessions one process has room for, and whose turn it is when there is none."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator

LONG_CALL = 5.0  # seconds


class Slots:
    """Tenants take turns, and each tenant's sessions go in the order in which they came.

    A session does not count while it is in a long tool call. The tool may be hung, or be waiting
    for a session that is behind it in the queue, and there is no other worker to take that one.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._taken: set[str] = set()
        self._uncounted: set[str] = set()
        self._first_seen: dict[tuple[str, str], float] = {}  # by session and call
        self._queues: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()  # by tenant
        self._tenants: dict[str, str] = {}  # of the sessions in the queues

    @property
    def full(self) -> bool:
        return len(self._taken) - len(self._uncounted) >= self._limit

    @property
    def waiting(self) -> Collection[str]:
        return self._tenants.keys()

    def take(self, session_id: str, tenant: str, *, at_once: bool = False) -> bool:
        """Says whether the session has a slot. If not, it now has a place in the queue."""
        if session_id in self._taken:
            return True
        if at_once or not (self.full or self._queues):
            self._give(session_id)
            return True
        self.enqueue(session_id, tenant)
        return False

    def enqueue(self, session_id: str, tenant: str) -> None:
        self._queues.setdefault(tenant, OrderedDict())[session_id] = None
        self._tenants[session_id] = tenant

    def release(self, session_id: str) -> None:
        self._taken.discard(session_id)
        self._uncounted.discard(session_id)

    def fill(self) -> Iterator[str]:
        """Give the free slots to those whose turn it is."""
        while self._queues and not self.full:
            tenant, queue = next(iter(self._queues.items()))
            self._queues.move_to_end(tenant)
            self._give(session_id := next(iter(queue)))
            yield session_id

    def time_calls(self, calls_of: Callable[[str], Collection[str]], now: float) -> None:
        calls = ((id, call) for id in self._taken for call in calls_of(id))
        self._first_seen = {call: self._first_seen.get(call, now) for call in calls}
        self._uncounted = {id for (id, _), at in self._first_seen.items() if now - at >= LONG_CALL}

    def _give(self, session_id: str) -> None:
        self._taken.add(session_id)
        if (tenant := self._tenants.pop(session_id, None)) is not None:
            del self._queues[tenant][session_id]
            if not self._queues[tenant]:
                del self._queues[tenant]
