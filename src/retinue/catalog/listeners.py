"""Listeners, as the database knows them. From when one has a record, commits are owed to it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

import msgspec
from msgspec import Struct

from retinue.catalog.records import Also, Record, RecordStore, TenantScope, extras
from retinue.catalog.secrets import Secrets, erasure
from retinue.core.errors import LimitExceeded
from retinue.definitions.listeners import Webhook
from retinue.store import deliveries
from retinue.store.database import Conflict, Database, Statement
from retinue.store.ids import new_id

MOST_WEBHOOKS = 20  # of one tenant. Every commit writes a row for each.
_MANAGED = "wep"  # begins the id of a webhook that takes notices, so that SQL can tell


class Endpoint(Struct, frozen=True):
    url: str
    types: tuple[str, ...] | None
    content: bool
    managed: bool = False  # It takes the events of the Managed Agents API, and not facts.


class Notice(Struct, frozen=True):
    """An event of the Managed Agents API. `ids` name what it is about, the subject first."""

    id: str
    type: str
    at: float
    ids: dict[str, str]

    cursor: ClassVar[int] = 1


class StoredListener(Record, frozen=True, kw_only=True):
    """`holder` is the one process that delivers to it, until `expires_at`.

    A webhook that a tenant registered has an `endpoint`. Any other is defined in code.
    """

    name: str
    holder: str | None = None
    endpoint: Endpoint | None = None

    kind = "listener"


class ListenerCatalog:
    def __init__(self, scope: TenantScope) -> None:
        self._scope = scope
        self._secrets = Secrets(scope)
        self.records = RecordStore(scope, StoredListener)

    async def get(self, name: str) -> StoredListener:
        return await self.records.by_name(name)

    async def all(self) -> list[StoredListener]:
        return (await self.records.page(limit=1000)).items

    async def named(self, name: str) -> StoredListener:
        """The one of that name, which is added if need be."""
        while (found := await self.records.by_handle(name)) is None:
            with suppress(Conflict):
                return await self.records.add(self._new(name, None), handle=name)
        return found

    async def register(
        self, webhook: Webhook, also: Also[StoredListener] = (), notices: Sequence[str] = ()
    ) -> StoredListener:
        """Its id is its name, so that it can never be taken for one that code defines.

        Given the types of some `notices`, it takes those and no facts.
        """
        if sum(each.endpoint is not None for each in await self.all()) >= MOST_WEBHOOKS:
            raise LimitExceeded(f"A tenant may have {MOST_WEBHOOKS} webhooks. Delete one first.")
        types = None if webhook.types is None else tuple(webhook.types)
        to = Endpoint(webhook.url, tuple(notices) or types, webhook.content, bool(notices))
        new = self._new(None, to)
        secret = await self._secrets.insertion(new.id, webhook.secret)
        return await self.records.add(new, handle=new.id, also=[secret, *extras(also, new)])

    async def webhook_of(self, stored: StoredListener) -> Webhook:
        assert stored.endpoint is not None
        if (secret := await self._secrets.get(stored.id, stored.id)) is None:
            raise self.records.not_found(stored.id)
        to = stored.endpoint
        types = None if to.managed else to.types
        return Webhook(stored.id, to.url, secret=secret, types=types, content=to.content)

    def announcing(self, type: str, **ids: str) -> Statement:
        """For the transaction of the change that it tells of."""
        notice = Notice(new_id("whe", 24), type, self._scope.now(), ids)
        body = msgspec.msgpack.encode(notice)
        return deliveries.announcing(self._scope.tenant, _MANAGED, notice.id, body, notice.at)

    async def announce(self, type: str, **ids: str) -> None:
        await self._scope.db.write([self.announcing(type, **ids)])

    async def delete(self, id: str) -> None:
        await self.records.delete(id, also=[erasure(id), deliveries.removal(id)])

    def _new(self, name: str | None, endpoint: Endpoint | None) -> StoredListener:
        prefix = "lsn" if endpoint is None else _MANAGED if endpoint.managed else "whk"
        id, now = new_id(prefix, 24), self._scope.now()
        return StoredListener(
            id=id,
            name=name or id,
            created_at=now,
            updated_at=now,
            expires_at=0.0,
            endpoint=endpoint,
        )


async def behind(db: Database) -> list[tuple[str, StoredListener, float]]:
    """Every tenant's that have a backlog, each with its tenant and when that is due."""
    sql = """SELECT tenant, body, due_at FROM (SELECT tenant, body, (
            SELECT due_at FROM deliveries WHERE listener = records.id AND due_at IS NOT NULL
            ORDER BY due_at LIMIT 1
        ) AS due_at FROM records WHERE kind = 'listener' AND expires_at IS NOT NULL) AS listeners
        WHERE due_at IS NOT NULL"""
    return [
        (tenant, msgspec.msgpack.decode(body, type=StoredListener), due_at)
        for tenant, body, due_at in await db.read(sql)
    ]
