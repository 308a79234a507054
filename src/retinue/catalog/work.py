"""The queue of a self-hosted environment: which sessions need a worker, and who holds each.

An item belongs to its session, and has an `expires_at` until it stops: when its present state
lapses. Nothing runs at that time. Whoever next reads the queue moves it on.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import field
from msgspec.structs import replace

from retinue.catalog.keys import Key, digest
from retinue.catalog.records import Also, Record, RecordStore, TenantScope
from retinue.core.errors import NotFound, Refused
from retinue.store.database import Conflict, Database, Statement
from retinue.store.ids import new_id

WORK_TOKEN = "rtn-work_"  # how an item's token begins
FORMER_TOKENS = 8
POLLING_FOR = 30  # seconds that a worker counts as polling
MOST_POLLERS = 1000

WorkState = Literal["queued", "starting", "active", "stopping", "stopped"]


class WorkItem(Record, frozen=True, kw_only=True):
    """`head` is where its session's log ended when it was queued.

    `tokens` are the digests of those that polls have been given, latest last. `key` made that poll.
    """

    environment_id: str
    head: int
    state: WorkState = "queued"
    metadata: dict[str, str] = field(default_factory=dict)
    ttl: int
    tokens: tuple[bytes, ...] = ()
    key: Key | None = None
    polled_at: float | None = None
    acknowledged_at: float | None = None
    started_at: float | None = None
    heartbeat: str | None = None
    stop_requested_at: float | None = None
    stopped_at: float | None = None

    kind = "work"


class _Pollers(Record, frozen=True, kw_only=True):
    seen: dict[str, float]

    kind = "pollers"


class LeaseMoved(Exception):
    def __init__(self, item: WorkItem) -> None:
        self.item = item


class WorkQueue:
    def __init__(self, scope: TenantScope, environment_id: str, ttl: int) -> None:
        self.records = RecordStore(scope, WorkItem, environment_id)
        self._pollers = RecordStore(scope, _Pollers)
        self._db, self._now = scope.db, scope.now
        self._place = scope.tenant, f"{WorkItem.kind} {environment_id}"
        self._environment_id, self._ttl = environment_id, ttl

    def insertion(self, session_id: str, head: int, earlier: int = 0) -> Statement:
        """It conflicts if another process has queued the session's next item."""
        now = self._now()
        item = WorkItem(
            id=new_id("work", 24),
            parent=session_id,
            created_at=now,
            updated_at=now,
            expires_at=now,
            environment_id=self._environment_id,
            head=head,
            ttl=self._ttl,
        )
        return self.records.insertion(item, f"{session_id}/{earlier}")

    async def enqueue(self, session_id: str, head: int, *, needed_at: float = float("inf")) -> None:
        """Unless it has an item that is not stopped, or one that was queued after `needed_at`."""
        items = await self.records.children(session_id)
        if not items or (items[-1].state == "stopped" and items[-1].head < needed_at):
            with suppress(Conflict):
                await self._db.write([self.insertion(session_id, head, len(items))])

    async def enqueue_waiting(self) -> None:
        """Queue the sessions whose worker left while a call was on its way.

        Each call queues its session once, so a worker that gives up at once is not asked for ever.
        """
        sql = """SELECT s.id, s.head, max(t.opened) FROM tickets AS t
            JOIN sessions AS s ON s.key = t.session WHERE t.closed IS NULL AND s.tenant = ?
            AND (SELECT count(*) > 0 AND count(expires_at) = 0 FROM records
                WHERE parent = s.id AND kind = ?)
            GROUP BY s.id, s.head"""
        for session_id, head, opened in await self._db.read(sql, *self._place):
            await self.enqueue(session_id, head, needed_at=opened)

    async def unfinished(self) -> list[WorkItem]:
        """Oldest first, each as time has left it."""
        sql = "SELECT body FROM records WHERE kind = ? AND expires_at IS NOT NULL ORDER BY key + 0"
        rows = await self._db.read(sql, self._place[1])  # No two tenants share an environment's id.
        return [await self._current(_decode(body)) for (body,) in rows]

    async def get(self, id: str) -> WorkItem:
        return await self._current(await self.records.get(id))

    async def poll(self, key: Key, reclaim_after: float) -> tuple[WorkItem, str] | None:
        """The oldest item that no worker has been given lately, and its new token."""
        for old in await self.unfinished():
            now = self._now()
            if old.state == "queued" and (not old.polled_at or old.polled_at + reclaim_after < now):
                token = f"{WORK_TOKEN}{old.id}.{secrets.token_urlsafe(32)}"
                tokens = (*old.tokens[-FORMER_TOKENS:], digest(token))
                new = replace(old, revision=old.revision + 1, polled_at=now, tokens=tokens, key=key)
                with suppress(Conflict):
                    await self._db.write([await self.records.swap(old, new)])
                    return new, token
        return None

    async def acknowledge(self, id: str, also: Also[WorkItem]) -> WorkItem:
        def edit(old: WorkItem, now: float) -> WorkItem:
            if old.state != "queued":
                return old
            return replace(old, state="starting", acknowledged_at=now, expires_at=now + old.ttl)

        return await self._change(id, edit, also)

    async def beat(
        self, id: str, expected: str | None, ttl: int | None, also: Also[WorkItem]
    ) -> WorkItem:
        """Raises `LeaseMoved` unless the last heartbeat is the `expected` one."""

        def edit(old: WorkItem, now: float) -> WorkItem:
            if old.state in ("stopping", "stopped"):
                return old
            if expected not in (None, old.heartbeat or "NO_HEARTBEAT"):
                raise LeaseMoved(old)
            return replace(
                old,
                state="active",
                ttl=ttl or old.ttl,
                started_at=old.started_at or now,
                heartbeat=datetime.fromtimestamp(now, UTC).isoformat(timespec="microseconds"),
                expires_at=now + (ttl or old.ttl),
            )

        return await self._change(id, edit, also)

    async def stop(self, id: str, also: Also[WorkItem], *, force: bool) -> WorkItem:
        """Without `force`, a worker that holds it learns of this from its next heartbeat."""

        def edit(old: WorkItem, now: float) -> WorkItem:
            if old.state == "stopped":
                raise Refused(f"The work item {id} has stopped already.", code="work_stopped")
            asked = replace(old, state="stopping", stop_requested_at=old.stop_requested_at or now)
            return _stopped(asked, now) if force or old.state == "queued" else asked

        return await self._change(id, edit, also)

    async def note_poller(self, worker_id: str) -> None:
        """It writes at most every ten seconds for each worker."""
        now, name = self._now(), digest(worker_id).hex()[:16]

        def edit(old: _Pollers) -> _Pollers:
            recent = [(n, at) for n, at in old.seen.items() if at > now - POLLING_FOR]
            return replace(old, seen=dict([*recent[-MOST_POLLERS:], (name, now)]))

        with suppress(Conflict, NotFound):
            if (found := await self._pollers.by_handle(self._environment_id)) is None:
                id, parent = new_id("poll", 24), self._environment_id
                new = _Pollers(id=id, parent=parent, created_at=now, updated_at=now, seen={})
                await self._pollers.add(edit(new), handle=parent)
            elif found.seen.get(name, 0) < now - POLLING_FOR / 3:
                await self._pollers.change(found.id, edit)

    async def count_pollers(self) -> int:
        found = await self._pollers.by_handle(self._environment_id)
        return sum(at > self._now() - POLLING_FOR for at in found.seen.values()) if found else 0

    async def _change(
        self, id: str, edit: Callable[[WorkItem, float], WorkItem], also: Also[WorkItem] = ()
    ) -> WorkItem:
        return await self.records.change(id, lambda old: edit(old, self._now()), also=also)

    async def _current(self, item: WorkItem) -> WorkItem:
        if self._lapsed(item, self._now()) is not item:
            with suppress(NotFound):  # Its session has just been deleted.
                return await self._change(item.id, self._lapsed)
        return item

    def _lapsed(self, item: WorkItem, now: float) -> WorkItem:
        """A worker that has fallen silent loses the item."""
        if item.state == "queued" or item.expires_at is None or item.expires_at > now:
            return item
        if item.state == "stopping":
            return _stopped(item, now)
        return replace(
            item,
            state="queued",
            ttl=self._ttl,
            polled_at=None,
            acknowledged_at=None,
            heartbeat=None,
        )


async def branching(scope: TenantScope, source_id: str, branch_id: str) -> list[Statement]:
    """A branch joins its source's queue, if that is in one."""
    sql = "SELECT body FROM records WHERE parent = ? AND substr(kind, 1, 5) = 'work ' LIMIT 1"
    items = (_decode(body) for (body,) in await scope.db.read(sql, source_id))
    return [WorkQueue(scope, x.environment_id, x.ttl).insertion(branch_id, 0) for x in items]


async def item_of(db: Database, token: str) -> WorkItem | None:
    """The item, of whichever tenant, that a token has been given out for."""
    id = token.removeprefix(WORK_TOKEN).partition(".")[0]
    if not (id.isascii() and id.isidentifier()):
        return None
    sql = "SELECT body FROM records WHERE id = ? AND substr(kind, 1, 5) = 'work '"
    items = (_decode(body) for (body,) in await db.read(sql, id))
    return next((item for item in items if digest(token) in item.tokens), None)


def _stopped(item: WorkItem, now: float) -> WorkItem:
    return replace(item, state="stopped", stopped_at=now, expires_at=None)


_decode = msgspec.msgpack.Decoder(WorkItem).decode
